"""Discrete goals, defined by predicates on the observation."""

from collections.abc import Callable

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from components.base import Component, component
from components.hierarchy.goals import Goals
from components.preprocessors import Flatten
from components.preprocessors.selection import select_dimensions
from components.trees import Tree


@component
class PredicateGoals(Goals):
    """Subgoals that are indices into a list of predicates on the observation (h-DQN, Kulkarni et al. 2016)."""

    observation: Space
    predicates: list[int | Callable[[Tree], Tensor]] | None = None
    """States of a Discrete observation, or components such as `InRange`; by default every state."""

    def __attrs_post_init__(self) -> None:
        states = range(0)
        if isinstance(self.observation, spaces.Discrete):
            first_state = int(self.observation.start)
            states = range(first_state, first_state + int(self.observation.n))
        self.conditions = list(self.predicates or states)
        has_unknown_state = any(isinstance(condition, int) and condition not in states for condition in self.conditions)
        if not self.conditions or has_unknown_state:
            raise ValueError(
                f"'predicates' must be conditions on {self.observation}, or states of a Discrete observation"
            )
        self.encoded_size = len(self.conditions)
        self.space = self.target_space = spaces.Discrete(self.encoded_size)
        self.one_hot = Flatten(input=self.space)

    def target(self, obs: Tree, offer: Tensor) -> Tensor:
        """Return the predicate index `offer` unchanged, as the target."""
        return offer

    def shown(self, obs: Tree, target: Tensor) -> Tensor:
        """Encode the predicate index `target` as a one-hot vector `[..., predicates]`."""
        return self.one_hot(target)

    def reached(self, obs: Tree, target: Tensor) -> Tensor:
        """Return the mask of where `obs` satisfies the predicate with the index `target`."""
        masks = [obs == condition if isinstance(condition, int) else condition(obs) for condition in self.conditions]
        return (torch.stack(masks, -1) * self.one_hot(target)).sum(-1) > 0


@component
class InRange(Component):
    """A predicate that is true where all `dimensions` of a vector observation lie between `low` and `high`."""

    dimensions: list[int]
    low: float | list[float] = -np.inf
    high: float | list[float] = np.inf

    def forward(self, obs: Tensor) -> Tensor:
        """Map `obs` `[..., size]` to a boolean mask `[...]`. Both bounds are inclusive."""
        values = select_dimensions(obs, self.dimensions)
        if values.shape[-1] != len(self.dimensions):
            raise ValueError(f"dimensions {self.dimensions} are not all in an observation of size {obs.shape[-1]}")
        return ((values >= torch.tensor(self.low)) & (values <= torch.tensor(self.high))).all(-1)
