"""Triggers that count env steps or calls."""

from typing import ClassVar

import attrs
from torch import Tensor

from components.base import Component, component, optional_positive, positive
from components.protocols import StateDict


@component
class Timer(Component):
    """Triggers on an episode's first step and then every `period` steps. Keep its counter in an `int` of `state`."""

    period: int | None = attrs.field(default=None, validator=optional_positive)
    """Interval in env steps. If unset, the timer triggers once per episode."""

    def forward(self, age: Tensor) -> tuple[Tensor, Tensor]:
        """Return the step counter `age` plus 1, and the mask of envs that trigger, both `[num_envs]`."""
        next_age = age + 1
        steps_since_trigger = age if self.period is None else age % self.period
        return next_age, steps_since_trigger == 0


@component
class EveryFewCalls:
    """Returns true on every `period`-th call, as for TD3's delayed policy updates."""

    traceable: ClassVar[bool] = False
    state_attributes: ClassVar[tuple[str, ...]] = ("call_count",)

    period: int = attrs.field(validator=positive)

    def __attrs_post_init__(self) -> None:
        self.call_count = 0

    def state_dict(self) -> StateDict:
        """Return the call count, for a checkpoint."""
        return {"call_count": self.call_count}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the call count from `state`."""
        self.call_count = state["call_count"]

    def __call__(self) -> bool:
        self.call_count += 1
        return self.call_count % self.period == 0
