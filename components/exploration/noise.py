"""Exploration noise for deterministic and greedy policies."""

from abc import ABC, abstractmethod

import attrs
import torch
from gymnasium import Space
from torch import Tensor

from components.base import Component, component, optional_positive, unit_interval
from components.preprocessors import ActionScaling
from components.schedules import Schedule, get_scheduled_value, validate_fraction_setting, validate_non_negative_setting
from components.spaces import sample
from components.trees import tree_where


@component
class ActionNoise(Component, ABC):
    """Base class of additive noise on continuous actions. Noise is in units of half the action range."""

    action: Space
    std: float | Schedule = attrs.field(default=0.1, validator=validate_non_negative_setting)
    """Standard deviation of each step's Gaussian sample, as a fraction of half the action range."""
    uniform_share: float | Schedule = attrs.field(default=0.0, validator=validate_fraction_setting)
    """Probability that the action is replaced by a uniform sample instead."""

    def __attrs_post_init__(self) -> None:
        self.scaling = ActionScaling(action=self.action)

    @abstractmethod
    def _compute_next_noise(self, noise: Tensor, increment: Tensor) -> Tensor:
        """Compute this step's noise from the previous `noise` and the Gaussian sample `increment`."""

    def forward(
        self,
        action: Tensor,
        noise: Tensor,
        greedy: Tensor | bool = False,
        *,
        step: Tensor | None = None,
        explore: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """Return `action` `[num_envs, ...]` with noise, clamped to its bounds, and the next value of the state `noise`.

        The action is unchanged where the mask `greedy` is set, and when exploration is off.
        """
        if not explore:
            return action, noise
        num_envs = len(action)
        increment = get_scheduled_value(self.std, step) * torch.randn_like(action)
        noise = self._compute_next_noise(noise, increment)
        unit_action = self.scaling.to_unit(action) + noise.reshape(num_envs, -1)
        noisy_action = self.scaling(unit_action.clamp(-1, 1))
        if self.uniform_share:
            is_uniform = torch.rand(num_envs) < get_scheduled_value(self.uniform_share, step)
            noisy_action = tree_where(is_uniform, sample(self.action, num_envs), noisy_action)
        return tree_where(torch.as_tensor(greedy), action, noisy_action), noise


@component
class GaussianNoise(ActionNoise):
    """Gaussian action noise, sampled independently at each step."""

    clip: float | None = attrs.field(default=None, validator=optional_positive)
    """Maximum absolute noise, as a fraction of half the action range."""

    def _compute_next_noise(self, noise: Tensor, increment: Tensor) -> Tensor:
        return increment if self.clip is None else increment.clamp(-self.clip, self.clip)

    def perturb(self, action: Tensor, *, step: Tensor | None = None) -> Tensor:
        """Return a noisy copy of `action` `[batch, ...]`, as in TD3's target policy smoothing."""
        # This noise is stateless, so `action` can serve as the unused state argument.
        noisy_action, _ = self(action, action, step=step)
        return noisy_action


@component
class OrnsteinUhlenbeckNoise(ActionNoise):
    """Temporally correlated action noise: each step decays the previous noise, and adds a Gaussian increment."""

    theta: float = attrs.field(default=0.15, validator=unit_interval)
    """Mean-reversion rate: the fraction of the noise that decays per step."""

    def _compute_next_noise(self, noise: Tensor, increment: Tensor) -> Tensor:
        return (1 - self.theta) * noise + increment


@component
class EpsilonGreedy(Component):
    """Replaces the action by a uniform sample with probability `epsilon`, independently for each env."""

    action: Space
    epsilon: float | Schedule = attrs.field(default=0.1, validator=validate_fraction_setting)

    def forward(
        self, action: Tensor, greedy: Tensor | bool = False, *, step: Tensor | None = None, explore: bool = True
    ) -> Tensor:
        """Return `action` `[num_envs, ...]` with random replacements, except where the mask `greedy` is set."""
        if not explore:
            return action
        num_envs = len(action)
        is_random = torch.rand(num_envs) < get_scheduled_value(self.epsilon, step)
        exploratory_action = tree_where(is_random, sample(self.action, num_envs), action)
        return tree_where(torch.as_tensor(greedy), action, exploratory_action)
