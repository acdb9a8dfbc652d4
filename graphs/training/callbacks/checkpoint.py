"""Saving checkpoints during training."""

import time
from typing import Any

from components.serialization import StateError
from components.serialization.state import UNSAVED_HINT
from graphs.assembly.spec_files import collect_spec_files
from graphs.checkpoints import layout
from graphs.checkpoints.env_state import serialize_envs
from graphs.checkpoints.graph_state import COMPONENTS_SECTION, GraphStateRecorder
from graphs.checkpoints.retention import CheckpointPruner
from graphs.checkpoints.training_state import ENVS_SECTION, TRAINER_SECTION, TrainerState
from graphs.checkpoints.wrapper_section import WRAPPERS_SECTION, serialize_wrapper_state
from graphs.checkpoints.writer import save_checkpoint
from graphs.envs.vector_env import VectorEnv
from graphs.errors import RunError
from graphs.training.callbacks.base import Callback, Record, RunContext
from graphs.training.collector import Collector, make_divergence_error

_DEFAULT_INTERVAL = 100_000
_MAX_TIME_FRACTION = 0.015


class CheckpointCallback(Callback):
    """Saves at the start, every `interval` steps, when a phase or the run stops, and when a record asks for it.

    If `interval` is None, it has a default, and a save is skipped while it would exceed a fraction of the run's time.
    """

    def __init__(self, interval: int | None, state_recorder: GraphStateRecorder) -> None:
        self.interval = _DEFAULT_INTERVAL if interval is None else interval
        self._is_rate_limited = interval is None
        self._earliest_save_time = 0.0
        self._state_recorder = state_recorder

    def on_start(self, run: RunContext, state: TrainerState) -> None:
        self._spec_files = collect_spec_files(run.graph.spec, run.graph.code)
        self._pruner = CheckpointPruner(run.directory, run.graph.spec.run.keep_checkpoints)
        if run.checkpoint_directory is None:
            self._save(run, state, None, step=0, phase=run.graph.spec.phases[0].name, evaluation=None)

    def on_record(self, run: RunContext, record: Record) -> None:
        is_due = record.has_interval_elapsed(self.interval) and time.monotonic() >= self._earliest_save_time
        if record.needs_checkpoint or record.reason != "interval" or is_due:
            state = record.trainer_state
            vector_env = None if state.is_mid_step else record.vector_env
            self._save(run, state, vector_env, step=record.step, phase=record.phase, evaluation=record.evaluation)

    def save_without_record(self, run: RunContext, collector: Collector, state: TrainerState) -> None:
        """Save between two loop iterations. No meter is flushed, so no row of metrics changes."""
        phase = collector.phase.name
        self._save(run, state, collector.vector_env, step=collector.step_count, phase=phase, evaluation=None)

    def _save(
        self,
        run: RunContext,
        state: TrainerState,
        vector_env: VectorEnv | None,
        *,
        step: int,
        phase: str,
        evaluation: dict[str, Any] | None,
    ) -> None:
        start_time = time.monotonic()
        for name, tensor in run.graph.tensors.items():
            if tensor.isnan().any() or (tensor.requires_grad and tensor.isinf().any()):
                raise make_divergence_error(name, step)
        for callback in run.callbacks:
            callback.on_before_checkpoint()
        state.statistics.seconds = run.elapsed_seconds
        try:
            acting_state = self._state_recorder.serialize_acting_state()
            training_state = self._state_recorder.serialize_training_state()
        except StateError as error:
            raise RunError(f"cannot save a checkpoint at step {step:,}: {error}. {UNSAVED_HINT}") from error
        training_sections = {
            COMPONENTS_SECTION: training_state,
            ENVS_SECTION: serialize_envs(vector_env),
            TRAINER_SECTION: state.serialize(),
        }
        state_files = {layout.TRAINING_STATE: training_sections}
        if acting_state.objects or acting_state.values or acting_state.constant_tensors:
            state_files[layout.ACTING_STATE] = {COMPONENTS_SECTION: acting_state}
        if run.wrapper_state:
            acting_sections = state_files.setdefault(layout.ACTING_STATE, {COMPONENTS_SECTION: acting_state})
            acting_sections[WRAPPERS_SECTION] = serialize_wrapper_state(run.wrapper_state)
        run.checkpoint_directory = save_checkpoint(
            run.directory, run.graph, self._spec_files, state_files, step=step, phase=phase, evaluation=evaluation
        )
        for failure in self._pruner.add_and_prune(run.checkpoint_directory):
            run.progress.log_once(f"warning: cannot delete the old checkpoint {failure.filename}: {failure.strerror}")
        if self._is_rate_limited:
            self._earliest_save_time = start_time + (time.monotonic() - start_time) / _MAX_TIME_FRACTION
        for callback in run.callbacks:
            callback.on_checkpoint(run.checkpoint_directory)
