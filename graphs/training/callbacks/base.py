"""The interface between the trainer and its callbacks."""

import time
from pathlib import Path
from typing import Any, Literal

import attrs
from torch import Tensor

from graphs.assembly.graph import Graph
from graphs.checkpoints.training_state import RunStatistics, TrainerState
from graphs.envs.vector_env import VectorEnv
from graphs.envs.wrapper_state import WrapperState
from graphs.training.progress import Progress
from graphs.validation.validate import ValidatedSpec

RecordReason = Literal["interval", "phase_end", "interrupt", "error"]


@attrs.define(eq=False)
class RunContext:
    """The run that a trainer and its callbacks work on."""

    validated: ValidatedSpec
    graph: Graph
    directory: Path
    progress: Progress
    statistics: RunStatistics
    start_time: float
    """The `time.monotonic()` at which the run would have started, had it never been stopped."""
    checkpoint_directory: Path | None = None
    """That of the latest checkpoint."""
    callbacks: list[Callback] = attrs.field(factory=list)
    wrapper_state: WrapperState = attrs.field(factory=dict)
    """What the wrappers of the first env had learned at the latest record, and those of earlier phases at their end."""

    @property
    def elapsed_seconds(self) -> float:
        return round(time.monotonic() - self.start_time, 3)


@attrs.define(eq=False)
class Record:
    """A pause between two loop iterations. The callbacks see it in turn, and each may add to it."""

    reason: RecordReason
    phase: str
    previous_step: int
    """The step of the record before this one."""
    step: int
    trainer_state: TrainerState
    vector_env: VectorEnv
    metrics: dict[str, float]
    """Means since the previous record."""
    histograms: dict[str, Tensor]
    evaluation: dict[str, Any] | None = None
    needs_checkpoint: bool = False

    def has_interval_elapsed(self, interval: int) -> bool:
        """Return whether a multiple of `interval` has been passed since the previous record. 0 never elapses."""
        return interval > 0 and self.step // interval > self.previous_step // interval


class Callback:
    """Observes a run. Every hook does nothing by default."""

    interval: int = 0
    """The trainer makes a record after every multiple of this many env steps. 0 asks for none."""

    def on_start(self, run: RunContext, state: TrainerState) -> None:
        """Called before the first loop iteration, of a new run or a resumed one."""

    def on_record(self, run: RunContext, record: Record) -> None:
        """Called for each record, even if an earlier callback has raised."""

    def on_metrics(self, row: dict[str, Any]) -> None:
        """Called with each row of metrics.jsonl."""

    def on_evaluation(self, result: dict[str, Any]) -> None:
        """Called with the metrics of each evaluation."""

    def on_before_checkpoint(self) -> None:
        """Called before a checkpoint is written."""

    def on_checkpoint(self, path: Path) -> None:
        """Called with the directory of each checkpoint, once it is complete."""

    def on_finish(self) -> None:
        """Called when training ends, for any reason."""
