"""Termination and testing of a level's goals."""

import functools

import attrs
import torch
from torch import Tensor

from components.base import Component, component, positive, unit_interval
from components.hierarchy.goals import Goals
from components.trees import Tree


@component
class Attempts(Component):
    """The timeout of a level's goal: it ends after the level has selected `limit` actions.

    The attribute `ticks` is the maximum duration of a goal in env steps, `limit * longest`.
    """

    goals: Goals
    """The goals that this level receives."""
    limit: int = attrs.field(validator=positive)
    """Maximum number of actions per goal, which is the period of the parent level."""
    longest: int = attrs.field(default=1, validator=positive)
    """Maximum duration of one action of this level, in env steps."""
    until_reached: bool = False
    """Also end a goal as soon as it is reached."""

    def __attrs_post_init__(self) -> None:
        self.ticks = self.limit * self.longest

    def forward(self, tries: Tensor, tried: Tensor | bool, obs: Tree, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Increment the attempt count `tries` where the mask `tried` is set, and test `obs` against `target`.

        Returns the new count, the mask of finished goals and the mask of reached goals, all `[num_envs]`.
        """
        attempt_count = tries + tried
        is_reached = self.goals.reached(obs, target)
        is_finished = (attempt_count >= self.limit) | (is_reached & self.until_reached)
        return attempt_count, is_finished, is_reached

    def restart(self) -> int:
        """Return the initial attempt count for a new goal."""
        return 0

    def ended(self, finished: Tensor, *, first: Tensor) -> Tensor:
        """Return the mask `finished` without the envs on an episode's first step, which had no goal."""
        return finished & ~first

    def has_outcome(self, finished: Tensor, *, terminated: Tensor, truncated: Tensor, discard: Tensor) -> Tensor:
        """Return the mask of envs whose goal is `finished` or ends with the episode, without the discarded steps."""
        return (finished | terminated | truncated) & ~discard

    def due(self, finished: Tensor, *, first: Tensor) -> Tensor:
        """Return the mask of envs that need a new goal: those in `finished`, and those on an episode's first step."""
        return finished | first


@component
class AnyOf(Component):
    """The elementwise logical OR of boolean masks."""

    def forward(self, *masks: Tensor | bool) -> Tensor:
        """Return the OR of `masks`, which are booleans or tensors `[num_envs]`."""
        return functools.reduce(torch.logical_or, map(torch.as_tensor, masks)).bool()


@component
class SubgoalTest(Component):
    """Subgoal testing: selects subgoals that all lower levels pursue without exploration noise (Levy et al. 2019)."""

    rate: float = attrs.field(default=0.0, validator=unit_interval)
    """Probability that a subgoal is tested."""

    def forward(self, calm: Tensor | bool, *, slots: int) -> Tensor:
        """Return the mask `[num_envs]` of tested subgoals. It includes `calm`: the envs that a higher level tests."""
        if not self.rate:
            return torch.as_tensor(calm).expand(slots)
        return (torch.rand(slots) < self.rate) | calm
