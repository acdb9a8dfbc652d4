"""Uniform sampling of skills and actions."""

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor
from torch.nn import functional

from components.base import Component, component, non_negative
from components.spaces import get_bounds, map_space, sample
from components.trees import Tree, tree_where


def _require_bounded(space: Space) -> None:
    """Raise ValueError unless every Box in `space` has a finite floating-point range."""

    def validate_leaf(leaf: Space) -> None:
        if isinstance(leaf, spaces.Box):
            get_bounds(leaf)

    map_space(validate_leaf, space)


@component
class SkillPrior(Component):
    """The uniform distribution over a Box or Discrete space of skills."""

    space: Space
    unit: bool = False
    """Sample continuous skills uniformly on the unit sphere, so that they are directions."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.space, spaces.Box | spaces.Discrete):
            raise ValueError(f"the skill space must be a Box or Discrete, not {self.space}")
        _require_bounded(self.space)
        self._is_spherical = self.unit and isinstance(self.space, spaces.Box)
        if self._is_spherical:
            low, high = get_bounds(self.space)
            if low.ndim != 1 or (low > -1).any() or (high < 1).any():
                raise ValueError(f"'unit' skills need a vector that ranges from -1 to 1, not {self.space}")

    def sample(self, *, slots: int) -> Tensor:
        """Sample one skill per env, `[num_envs, ...]`."""
        if self._is_spherical:
            return self.project(torch.randn(slots, spaces.flatdim(self.space)))
        return sample(self.space, slots)

    def project(self, skills: Tensor) -> Tensor:
        """Normalize continuous `skills` `[..., size]` to length 1 if `unit` is set, or else return them unchanged."""
        return functional.normalize(skills, dim=-1) if self._is_spherical else skills

    def held(self, skills: Tensor, relabel_share: float = 0) -> Tensor:
        """Return each window's first skill from `skills` `[batch, time, ...]`, after `relabel` with `relabel_share`."""
        return self.relabel(skills[:, 0], relabel_share)

    def relabel(self, skills: Tensor, share: float) -> Tensor:
        """Replace each of `skills` `[batch, ...]` by a sample from the prior, with probability `share`.

        The env's dynamics do not depend on the skill, so a stored transition is valid for the critic under any skill.
        """
        if not 0 <= share <= 1:
            raise ValueError(f"the relabeling probability must be between 0 and 1, not {share}")
        if not share:
            return skills
        batch_size = len(skills)
        is_relabeled = torch.rand(batch_size) < share
        return tree_where(is_relabeled, self.sample(slots=batch_size), skills)


@component
class RandomWarmup(Component):
    """Replaces actions by uniform samples for the first `steps` env steps of training."""

    action: Space
    steps: int = attrs.field(default=0, validator=non_negative)

    def __attrs_post_init__(self) -> None:
        _require_bounded(self.action)

    def on_load(self) -> None:
        """Disable the warm-up, because the learner was initialized from an earlier run."""
        self.steps = 0

    def forward(self, action: Tree, *, step: Tensor, slots: int, training: bool = True) -> Tree:
        """Return uniform actions `[num_envs, ...]` during the warm-up, and `action` otherwise."""
        if not training or not self.steps:
            return action
        return tree_where(step < self.steps, sample(self.action, slots), action)
