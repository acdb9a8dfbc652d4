"""The skill discriminator q(skill | state) of DIAYN (Eysenbach et al. 2019)."""

import math

import torch
from gymnasium import Space, spaces
from torch import Tensor

from components.base import component
from components.networks.mlp import MLPBase
from components.networks.policies import StochasticPolicy
from components.preprocessors import RunningNormalizer
from components.trees import Tree, map_tree


@component
class SkillDiscriminator(MLPBase):
    """Predicts the skill from a state: q(skill | state) of DIAYN (Eysenbach et al. 2019).

    The distribution is categorical for discrete skills, and normal for continuous skills, which are scaled to [-1, 1].
    Methods take windows of `states`, `[batch, time, ...]`, and the `skill`, `[batch, ...]`, that produced them.
    """

    state: Space
    skill: Space

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.skill, spaces.Box | spaces.Discrete):
            raise ValueError(f"'skill' must be a Box or Discrete, not {self.skill}")
        self.inputs = RunningNormalizer(input=self.state)
        self.classifier = StochasticPolicy(
            input=self.inputs.output_space,
            output=self.skill,
            hidden=self.hidden,
            activation=self.activation,
            layer_norm=self.layer_norm,
            output_gain=self.output_gain,
            continuous="normal",
            log_std_range=(-3.0, 2.0),
        )
        # The prior is uniform: over the discrete skills, or over [-1, 1] in every dimension.
        skill_size = spaces.flatdim(self.skill)
        if isinstance(self.skill, spaces.Discrete):
            self.prior_log_prob = -math.log(skill_size)
        else:
            self.prior_log_prob = -skill_size * math.log(2)

    def log_prob(self, states: Tree, skill: Tensor) -> Tensor:
        """Return log q(`skill` | state) for every state in `states`: `[batch, time]`."""
        return self.classifier.log_prob(self.inputs(states), skill[:, None])

    def accuracy(self, states: Tree, skill: Tensor) -> Tensor:
        """Return the fraction of `states` whose most probable skill is `skill`.

        A continuous prediction is correct if it lies in the same half of the range as `skill` in every dimension.
        """
        predicted_skill = self.classifier.mode(self.inputs(states))
        true_skill = skill[:, None]
        if not isinstance(self.skill, spaces.Box):
            return (predicted_skill == true_skill).float().mean()
        midpoint = torch.tensor((self.skill.low + self.skill.high) / 2)
        is_same_half = (predicted_skill > midpoint) == (true_skill > midpoint)
        return is_same_half.reshape(*predicted_skill.shape[:2], -1).all(-1).float().mean()

    def observe(self, states: Tree) -> None:
        """Update the input normalizer with the first state of each window in `states`."""
        self.inputs.update(map_tree(lambda leaf: leaf[:, 0], states))
