"""The maximum-entropy objective of Soft Actor-Critic (Haarnoja et al. 2018)."""

import math

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, component, non_negative


def _compute_soft_value(q: Tensor, log_prob: Tensor, temperature: Tensor | float) -> Tensor:
    min_q = q.amin(0)
    if isinstance(temperature, Tensor):
        temperature = temperature.detach()
    return min_q - temperature * log_prob


@component
class EntropyTemperature(Component):
    """SAC's entropy coefficient alpha: fixed, or learned so that the policy's entropy tracks a target."""

    action: Space
    initial: float = attrs.field(default=1.0, validator=non_negative)
    learned: bool = True
    target_entropy: float | None = None
    """The target; by default minus the number of action dimensions, or half the maximum entropy if discrete."""

    def __attrs_post_init__(self) -> None:
        if self.learned and self.initial == 0:
            raise ValueError("a learned temperature cannot start at 0; set 'learned' to false for no entropy bonus")
        # Learning the logarithm keeps the temperature positive.
        self.log_value = nn.Parameter(torch.tensor(float(self.initial)).log()) if self.learned else None
        action_size = spaces.flatdim(self.action)
        default_target = 0.5 * math.log(action_size) if isinstance(self.action, spaces.Discrete) else -action_size
        self.target = default_target if self.target_entropy is None else self.target_entropy

    def forward(self) -> Tensor:
        """Return the temperature as a detached scalar."""
        if self.log_value is None:
            return torch.full((), self.initial)
        return self.log_value.detach().exp()

    def loss(self, log_prob: Tensor) -> tuple[Tensor, Tensor]:
        """Return the temperature's loss and the mean entropy, from the `log_prob` `[batch]` of sampled actions."""
        entropy = -log_prob.detach().mean()
        if self.log_value is None:
            return torch.zeros(()), entropy
        return self.log_value * (entropy - self.target), entropy


@component
class SoftValue(Component):
    """The soft state value, estimated from one sampled action: the ensemble's minimum Q plus the entropy bonus."""

    def forward(self, q: Tensor, log_prob: Tensor, temperature: Tensor | float) -> Tensor:
        """Return `min(q) - temperature * log_prob` `[batch]`, from `q` `[ensemble, batch]` and `log_prob` `[batch]`."""
        return _compute_soft_value(q, log_prob, temperature)


@component
class SoftPolicyLoss(Component):
    """SAC's actor loss: minus the mean soft value of the policy's reparameterized actions."""

    def forward(self, q: Tensor, log_prob: Tensor, temperature: Tensor | float) -> Tensor:
        """Compute the scalar loss from `q` `[ensemble, batch]`, `log_prob` `[batch]` and the detached `temperature`."""
        return -_compute_soft_value(q, log_prob, temperature).mean()


@component
class OverActions(Component):
    """The exact expectation over a discrete policy's actions, instead of a sample (Christodoulou 2019)."""

    def forward(self, q: Tensor, log_probs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the expected minimum Q `[1, batch]` and the expected log-probability `[batch]`.

        `q` is `[ensemble, batch, actions]`, and `log_probs` is `[batch, actions]`.
        """
        probabilities = log_probs.exp()
        expected_q = (probabilities * q.amin(0)).sum(-1)[None]
        expected_log_prob = (probabilities * log_probs).sum(-1)
        return expected_q, expected_log_prob
