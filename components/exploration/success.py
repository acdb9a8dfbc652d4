"""Exploration that adapts to each goal's success rate (h-DQN, Kulkarni et al. 2016)."""

import attrs
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from components.base import Component, component, eager, non_negative, unit_interval, validate_range
from components.distributions.discrete import to_one_hot
from components.schedules import Schedule

_GATE_CLOSED = -1  # The value of `opened_at` until the gate opens.


@component
class GoalSuccess(Component):
    """Tracks the success rate of each discrete goal over its latest attempts (h-DQN, Kulkarni et al. 2016).

    The rates set a worker's epsilon per goal. They also control a gate, which opens permanently once every goal meets
    `gate_rate` and `gate_successes`. If both are 0, the gate is open from the start.
    """

    goals: spaces.Discrete
    window: int = attrs.field(default=1000, validator=validate_range(1_000_000))
    """Number of recent attempts per goal that the rate covers."""
    min_epsilon: float = attrs.field(default=0.01, validator=unit_interval)
    """Minimum probability of exploring."""
    gate_rate: float = attrs.field(default=0.0, validator=unit_interval)
    """Success rate that every goal must reach before the gate opens."""
    gate_successes: int = attrs.field(default=0, validator=non_negative)
    """Total number of successes that every goal must reach before the gate opens."""

    def __attrs_post_init__(self) -> None:
        self._first_goal = int(self.goals.start)
        goal_count = int(self.goals.n)
        self.outcomes = nn.Buffer(torch.zeros(goal_count, self.window, dtype=torch.bool))
        self.attempts = nn.Buffer(torch.zeros(goal_count, dtype=torch.int64))
        self.successes = nn.Buffer(torch.zeros(goal_count, dtype=torch.int64))
        self.rates = nn.Buffer(torch.zeros(goal_count))
        has_gate = self.gate_rate or self.gate_successes
        self.opened_at = nn.Buffer(torch.tensor(_GATE_CLOSED if has_gate else 0))
        self._was_open = not has_gate

    def record(self, goal: Tensor, reached: Tensor, finished: Tensor | bool = True, *, step: Tensor) -> None:
        """Record an attempt for each `goal` where the mask `finished` is set, and whether it was `reached`.

        All three are `[attempts]`.
        """
        goal_index = goal - self._first_goal
        is_finished = torch.as_tensor(finished).expand_as(goal)
        is_attempt = to_one_hot(goal_index, len(self.attempts)) & is_finished[:, None]
        attempt_numbers = (self.attempts + is_attempt.cumsum(0) - 1).where(is_attempt, 0).sum(1)
        self.attempts.add_(is_attempt.sum(0))
        self.successes.add_((is_attempt & reached.bool()[:, None]).sum(0))

        # An unfinished attempt, or one that a later attempt of this batch overwrites, goes to an extra element.
        is_stored = is_finished & (attempt_numbers >= self.attempts[goal_index] - self.window)
        indices = (goal_index * self.window + attempt_numbers % self.window).where(is_stored, self.outcomes.numel())
        outcomes = functional.pad(self.outcomes.flatten(), (0, 1)).scatter(0, indices, reached.bool())
        self.outcomes.copy_(outcomes[:-1].view_as(self.outcomes))
        self.rates.copy_(self.outcomes.sum(1).double() / self.attempts.clamp(1, self.window))

        meets_gate = ((self.rates >= self.gate_rate) & (self.successes >= self.gate_successes)).all()
        self.opened_at.copy_(torch.where(meets_gate & (self.opened_at == _GATE_CLOSED), step, self.opened_at))

    def greedy(self, goal: Tensor) -> Tensor:
        """Sample the mask `[num_envs]` of envs that act greedily.

        The probability is the success rate of the env's `goal`, and at most 1 - `min_epsilon`.
        """
        return torch.rand(goal.shape) < self.rates[goal - self._first_goal].clamp(max=1 - self.min_epsilon)

    @eager
    def is_open(self) -> bool:
        """Return whether the gate has opened. Until it has, this waits for a GPU."""
        self._was_open = self._was_open or self.opened_at.item() >= 0
        return self._was_open


@component
class GatedSchedule(Schedule):
    """Delays `schedule`: it stays at its initial value until `gate` opens, and counts steps from then."""

    schedule: Schedule
    gate: GoalSuccess

    @property
    def extreme_values(self) -> tuple[float, ...]:
        return self.schedule.extreme_values

    def forward(self, step: Tensor) -> Tensor:
        """Return the scheduled value at the env step `step`."""
        opened_at = self.gate.opened_at
        steps_since_opening = torch.where(opened_at < 0, 0, step - opened_at)
        return self.schedule(steps_since_opening)
