"""Goal spaces: how the action of one level becomes the goal of the level below.

The parent's action is a subgoal, or `offer`, in `space`. The level stores it as a `target`, in `target_space`, which
is constant while the level acts. So a relative goal needs no transition function, and a stored target is never stale.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, component
from components.preprocessors import Select
from components.preprocessors.encoding import make_unbounded_vector_space, make_vector_space
from components.spaces.checks import MAX_BOUND
from components.trees import Tree


def _make_constant_buffer(values: np.ndarray) -> Tensor:
    return nn.Buffer(torch.tensor(values, dtype=torch.float32), persistent=False)


class Goals(Component, ABC):
    """Base class of goal spaces. All methods accept any leading batch axes."""

    target_space: Space
    encoded_size: int
    """The size of the vector that `shown` returns."""

    @abstractmethod
    def target(self, obs: Tree, offer: Tensor) -> Tensor:
        """Convert the subgoal `offer`, issued at `obs`, to a target."""

    @abstractmethod
    def shown(self, obs: Tree, target: Tensor) -> Tensor:
        """Encode `target` at `obs` as a network input `[..., encoded_size]`."""

    @abstractmethod
    def reached(self, obs: Tree, target: Tensor) -> Tensor:
        """Return the boolean mask of where `obs` satisfies `target`."""


@component
class StateGoals(Goals):
    """Base class of goals that are values for some dimensions of the observation."""

    observation: Space
    key: str | None = None
    """The key of a Dict observation that contains the goal dimensions."""
    dimensions: list[int] | None = None
    """Indices of the goal dimensions; by default all."""
    threshold: float | list[float] = 0.5
    """Tolerance: a goal is reached when the absolute error is at most this in every dimension."""

    def __attrs_post_init__(self) -> None:
        self.select = self._make_selector()
        self.encoded_size = len(self.select.kept)
        if not self.encoded_size:
            raise ValueError("'dimensions' must not be empty")
        self.target_space = make_unbounded_vector_space(self.encoded_size)
        low, high = self._get_bounds()
        if (low >= high).any():
            raise ValueError(f"the range of the goals is empty: the lower bound {low} must be below the upper {high}")
        self.space = make_vector_space(low, high)
        self.center = _make_constant_buffer((high + low) / 2)
        self.half_range = _make_constant_buffer((high - low) / 2)
        self.tolerance = _make_constant_buffer(self._broadcast_option("threshold", self.threshold))

    def _make_selector(self) -> Select:
        """Create the component that selects `dimensions` from the observation, or from its entry `key`."""
        source_space = self.observation
        if isinstance(source_space, spaces.Dict) or self.key is not None:
            if not isinstance(source_space, spaces.Dict) or self.key not in source_space.spaces:
                raise ValueError(f"'key' must name a part of a Dict observation, got {self.key!r} for {source_space}")
            source_space = source_space[self.key]
        try:
            return Select(input=source_space, keep=None if self.dimensions is None else [*self.dimensions])
        except ValueError as error:
            raise ValueError(f"'dimensions' must be in the observation: {error}") from None

    @abstractmethod
    def _get_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper bounds of a subgoal, both `[encoded_size]`."""

    def _broadcast_option(
        self, name: str, value: float | list[float] | None, default: np.ndarray | None = None
    ) -> np.ndarray:
        """Validate the `value` of option `name`, or `default` if it is None, and broadcast it to `[encoded_size]`."""
        values = np.asarray(default if value is None else value, float)
        if values.shape not in ((), (self.encoded_size,)):
            raise ValueError(f"'{name}' must be a number or a list of {self.encoded_size}, one per goal dimension")
        if not (np.abs(values) < MAX_BOUND).all():
            raise ValueError(f"'{name}' must be set to finite numbers, because subgoals need a bounded range")
        return np.broadcast_to(values, self.encoded_size)

    def achieved(self, obs: Tree) -> Tensor:
        """Return the achieved goal `[..., size]`: the target that `obs` satisfies exactly."""
        return self.select(obs if self.key is None else obs[self.key])

    def offer(self, obs: Tree, target: Tensor) -> Tensor:
        """Convert `target` to the nearest subgoal within bounds, which does not depend on `obs`."""
        return self.clip(target)

    def clip(self, offer: Tensor) -> Tensor:
        """Clamp the subgoal `offer` `[..., size]` to its bounds."""
        return offer.clamp(self.center - self.half_range, self.center + self.half_range)

    def target(self, obs: Tree, offer: Tensor) -> Tensor:
        """Return the subgoal `offer` unchanged, as the target."""
        return offer

    def shown(self, obs: Tree, target: Tensor) -> Tensor:
        """Encode `target` as a network input, with its bounds mapped to [-1, 1]."""
        return (target - self.center) / self.half_range

    def reached(self, obs: Tree, target: Tensor) -> Tensor:
        """Return the mask of where `obs` is within `threshold` of `target` in every goal dimension."""
        return ((target - self.achieved(obs)).abs() <= self.tolerance).all(-1)


@component
class AbsoluteGoals(StateGoals):
    """Subgoals that are absolute values for some dimensions of the observation."""

    low: float | list[float] | None = None
    """Lower bound of a subgoal; by default that of the observation."""
    high: float | list[float] | None = None
    """Upper bound of a subgoal; by default that of the observation."""

    def _get_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        achieved_space = self.select.output_space
        assert isinstance(achieved_space, spaces.Box)
        low = self._broadcast_option("low", self.low, achieved_space.low)
        high = self._broadcast_option("high", self.high, achieved_space.high)
        return low, high


@component
class RelativeGoals(StateGoals):
    """Subgoals that are displacements from the current observation. The level observes the remaining displacement."""

    bound: float | list[float] = np.inf
    """Maximum absolute displacement in each dimension. It must be set to a finite value."""

    def _get_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        bound = self._broadcast_option("bound", self.bound)
        return -bound, bound

    def target(self, obs: Tree, offer: Tensor) -> Tensor:
        """Convert the displacement `offer`, issued at `obs`, to an absolute target."""
        return self.achieved(obs) + offer

    def offer(self, obs: Tree, target: Tensor) -> Tensor:
        """Convert `target` to a subgoal: the displacement from `obs`, clamped to `bound`."""
        return self.clip(target - self.achieved(obs))

    def shown(self, obs: Tree, target: Tensor) -> Tensor:
        """Encode `target` as a network input: the displacement from `obs`, divided by `bound`."""
        return (target - self.achieved(obs)) / self.half_range


@component
class TaskGoals(AbsoluteGoals):
    """The env's goal, for the top level. It requires an observation with `achieved_goal` and `desired_goal`."""

    key: str | None = "achieved_goal"
    relative: bool = False
    """Encode the displacement to the goal instead of its absolute position."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.observation, spaces.Dict) or "desired_goal" not in self.observation.spaces:
            raise ValueError("the observation has no 'desired_goal'; for an env without goals, use NoGoals")
        super().__attrs_post_init__()

    def _get_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        # These bounds only scale the encoding, so an unbounded dimension can default to [-1, 1].
        assert isinstance(self.observation, spaces.Dict)
        goal_space = Select(input=self.observation["desired_goal"], keep=self.select.kept).output_space
        assert isinstance(goal_space, spaces.Box)
        is_finite = (np.abs([goal_space.low, goal_space.high]) < MAX_BOUND).all(0)
        is_bounded = is_finite & (goal_space.low < goal_space.high)
        low = self._broadcast_option("low", self.low, np.where(is_bounded, goal_space.low, -1))
        high = self._broadcast_option("high", self.high, np.where(is_bounded, goal_space.high, 1))
        return low, high

    def target(self, obs: Tree, offer: Tensor | None = None) -> Tensor:
        """Return the `desired_goal` of `obs` as the target. `offer` is ignored."""
        return self.select(obs["desired_goal"])

    def shown(self, obs: Tree, target: Tensor) -> Tensor:
        """Encode `target` as a network input in units of half its range, from `obs` if `relative` is set."""
        if self.relative:
            return (target - self.achieved(obs)) / self.half_range
        return super().shown(obs, target)


@component
class NoGoals(Goals):
    """The empty goal space, for a top level that only maximizes the env's reward."""

    def __attrs_post_init__(self) -> None:
        self.target_space = spaces.Discrete(1)
        self.encoded_size = 0

    def target(self, obs: Tree, offer: Tensor | None = None) -> Tensor:
        """Return the constant target 0."""
        return torch.zeros((), dtype=torch.int64)

    def shown(self, obs: Tree, target: Tensor) -> Tensor:
        """Encode `target` as an empty vector `[..., 0]`."""
        return torch.zeros(*target.shape, 0)

    def reached(self, obs: Tree, target: Tensor) -> Tensor:
        """Return a mask of the shape of `target` that is false everywhere."""
        return torch.zeros_like(target, dtype=torch.bool)
