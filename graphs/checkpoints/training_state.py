"""The state of the training loop itself: everything that a run needs to resume, besides its components and envs."""

from typing import Any

import attrs
from numpy.typing import ArrayLike

from components.protocols import StateDict
from components.serialization import Deserializer, SerializedState, Serializer
from components.trees import Tree
from graphs.backends.protocol import EngineRecord
from graphs.seeding import GlobalRngState

TRAINER_SECTION = "trainer"
ENVS_SECTION = "envs"


@attrs.define
class RunStatistics:
    """What a run has recorded so far. summary.json is made from it."""

    name: str
    engine: EngineRecord
    log_every: int
    steps: int = 0
    """The step of the latest row of metrics."""
    updates: int = 0
    discarded_steps: int = 0
    seconds: float = 0.0
    phases: dict[str, dict[str, Any]] = attrs.field(factory=dict)
    """For each phase so far, its `start` and `end` steps and its latest `evaluation`."""
    evaluation: dict[str, Any] = attrs.field(factory=dict)
    best_scores: dict[str, list[float]] = attrs.field(factory=dict)
    """The highest result of `compute_score` in each phase."""
    reports_task_reward: bool = True
    """Whether returns are from before the reward wrappers. A resumed run keeps the units of its earlier metrics."""


@attrs.frozen
class CollectorState:
    """The position of the loop within one phase."""

    start_step: int
    step: int
    update_count: int
    schedulers: dict[str, tuple[int, int]]
    """For each scheduled event, its `fired_count` and `last_fired_step`."""
    graph_state: dict[str, Tree]
    """The spec's `state` values, by path."""
    episode_returns: ArrayLike
    episode_start_steps: ArrayLike
    episode_totals: dict[str, float]
    """Sums over the episodes that have ended since the latest row of metrics."""
    episode_count: int
    is_finished: bool
    vector_env: StateDict


@attrs.frozen
class TrainerState:
    """The trainer as it was just before the checkpoint's step was logged and evaluated.

    A resumed run logs and evaluates that step again if an uninterrupted run would have, so their metrics are equal.
    """

    statistics: RunStatistics
    meters: dict[str, StateDict]
    collector: CollectorState | None
    """None before the first step."""
    rng: GlobalRngState
    is_mid_step: bool = False
    """Whether an error interrupted a step, in which case the envs were not saved."""

    def serialize(self) -> SerializedState:
        """Return the state as plain values, which name no class of Skillwire."""
        fields = attrs.asdict(self, recurse=False)
        fields["statistics"] = attrs.asdict(self.statistics, recurse=False)
        fields["collector"] = self.collector and attrs.asdict(self.collector, recurse=False)
        serializer = Serializer()
        serializer.add_value("trainer_state", fields)
        return serializer.state

    @classmethod
    def deserialize(cls, state: SerializedState) -> TrainerState:
        """Return the `TrainerState` that `serialize` stored."""
        fields = Deserializer(state).read_value("trainer_state")
        fields["statistics"] = RunStatistics(**fields["statistics"])
        fields["statistics"].best_scores = {
            phase: list(score) for phase, score in fields["statistics"].best_scores.items()
        }
        fields["collector"] = fields["collector"] and CollectorState(**fields["collector"])
        return cls(**fields)
