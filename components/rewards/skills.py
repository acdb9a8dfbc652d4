"""Intrinsic rewards for unsupervised skill discovery."""

import math

import attrs
import torch
from gymnasium import spaces
from torch import Tensor

from components.base import Component, component, positive, validate_range
from components.networks import SkillDiscriminator, SkillDynamics, SkillEmbedding
from components.spaces import sample
from components.trees import Tree

_MAX_LOG_RATIO = 50  # Keeps the sum of exponentials finite in float32.


@component
class MeanMove(Component):
    """Reduces a window to a skill model's training sample: its first state, its skill and its mean change per step."""

    def forward(self, states: Tensor, skills: Tensor, next_states: Tensor, valid: Tensor) -> tuple[Tensor, ...]:
        """Map arguments `[batch, time, ...]` to the state, the skill and the mean change, all `[batch, ...]`."""
        first_state = states[:, 0]
        skill = skills[:, 0]
        mean_change = (next_states[:, -1] - first_state) / valid.sum(1, keepdim=True)
        return first_state, skill, mean_change


def compute_log_density_ratio(log_prob: Tensor, alternative_log_probs: Tensor) -> Tensor:
    """Compute log(p / mean(p, p_1, ..., p_L)) `[batch]`.

    `log_prob` `[batch]` is log p, and `alternative_log_probs` `[batch, L]` contains log p_1 to log p_L.
    """
    log_ratios = (alternative_log_probs - log_prob[:, None]).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    return math.log(alternative_log_probs.shape[1] + 1) - log_ratios.exp().sum(1).log1p()


@component
class PredictabilityReward(Component):
    """The DADS reward: the log-ratio of a transition's density under its skill to the mean over skills.

    It is 0 when all skills give the same density, and at most log(`rivals` + 1) (Sharma et al. 2020).
    """

    model: SkillDynamics
    rivals: int = attrs.field(default=100, validator=validate_range(10_000))
    """Number of alternative skills sampled from the prior. Discrete skills use all other skills instead."""
    shared: bool = True
    """Sample one set of alternative skills for the whole batch. The paper samples a set per batch element."""

    @torch.no_grad()
    def forward(self, state: Tensor, skill: Tensor, move: Tensor) -> Tensor:
        """Compute the reward `[batch]` for the state change `move` from `state` under `skill`, all `[batch, ...]`."""
        skill_space = self.model.skill
        if isinstance(skill_space, spaces.Discrete):
            first_skill = int(skill_space.start)
            skill_count = int(skill_space.n)
            alternatives = (skill[:, None] - first_skill + torch.arange(1, skill_count)) % skill_count + first_skill
        else:
            alternatives = sample(skill_space, 1 if self.shared else len(skill), self.rivals)
        log_prob = self.model.log_prob(state, skill, move)
        alternative_log_probs = self.model.log_prob(state[:, None], alternatives, move[:, None])
        return compute_log_density_ratio(log_prob, alternative_log_probs)


@component
class DiscriminabilityReward(Component):
    """The DIAYN reward, log q(skill | state) - log p(skill), for each step of a window (Eysenbach et al. 2019).

    It is 0 at chance level, and at most log K for K discrete skills.
    """

    model: SkillDiscriminator

    @torch.no_grad()
    def forward(self, next_states: Tree, skill: Tensor) -> Tensor:
        """Compute the rewards `[batch, time]` from `next_states` `[batch, time, ...]` and `skill` `[batch, ...]`."""
        return self.model.log_prob(next_states, skill) - self.model.prior_log_prob


@component
class DirectionReward(Component):
    """The METRA and LSD reward: the embedding's mean displacement per step, projected on the skill's direction."""

    model: SkillEmbedding
    scale: float = attrs.field(default=1.0, validator=positive)

    @torch.no_grad()
    def forward(self, states: Tree, skill: Tensor, next_states: Tree, valid: Tensor) -> Tensor:
        """Compute the reward `[batch]`. `skill` is `[batch, ...]`, and the other arguments are `[batch, time, ...]`."""
        projection = (self.model.move(states, next_states) * self.model.direction(skill)).sum(-1)
        return self.scale * projection / valid.sum(1)
