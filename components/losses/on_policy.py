"""Advantage estimation and the losses of PPO."""

from typing import ClassVar

import attrs
import torch
from torch import Tensor

from components.base import Component, component, non_negative, unit_interval
from components.schedules import Schedule, get_scheduled_value, validate_non_negative_setting
from components.spaces import require_same_shape
from components.trees import Tree


@component
class GeneralizedAdvantage(Component):
    """Generalized advantage estimation (Schulman et al. 2016). It bootstraps at time limits and the rollout's end."""

    traceable: ClassVar[bool] = False  # Compilation would unroll the loop over time steps.

    gamma: float = attrs.field(default=0.99, validator=unit_interval)
    trace_decay: float = attrs.field(default=0.95, validator=unit_interval)
    """GAE lambda: 0 gives the one-step TD error, and 1 the Monte Carlo advantage."""

    def forward(
        self, steps: dict[str, Tree], reward: Tensor, value: Tensor, next_value: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the advantages and the value targets of a rollout.

        `steps` contains the masks `last` and `terminated`. All tensors are `[num_envs, time]`.
        """
        require_same_shape(steps["last"], reward, value, next_value)
        td_errors = (reward + self.gamma * next_value * ~steps["terminated"] - value).detach()
        decay = self.gamma * self.trace_decay * ~steps["last"]
        advantage = _accumulate_backward(td_errors, decay)
        return advantage, advantage + value.detach()


def _accumulate_backward(terms: Tensor, decay: Tensor) -> Tensor:
    """Return the sums `s[t] = terms[t] + decay[t] * s[t + 1]` along the second axis. All are `[num_envs, time]`."""
    sums = terms.T.clone(memory_format=torch.contiguous_format)
    # On the CPU, the loop runs on NumPy views, whose operations have less overhead.
    sum_rows, decay_rows = (tensor.numpy() if tensor.is_cpu else tensor for tensor in (sums, decay.T))
    for time in reversed(range(len(sums) - 1)):
        sum_rows[time] += decay_rows[time] * sum_rows[time + 1]
    return sums.T.contiguous()


@component
class ClippedPolicyLoss(Component):
    """PPO's clipped surrogate loss, with an entropy bonus (Schulman et al. 2017)."""

    clip: float | Schedule = attrs.field(default=0.2, validator=validate_non_negative_setting)
    """The probability ratio is clipped to between 1 - `clip` and 1 + `clip`."""
    entropy_bonus: float | Schedule = attrs.field(default=0.0, validator=validate_non_negative_setting)
    """Entropy coefficient."""
    standardize: bool = True
    """Normalize the advantages of each batch to mean 0 and standard deviation 1."""

    def forward(
        self, log_prob: Tensor, old_log_prob: Tensor, advantage: Tensor, entropy: Tensor, *, step: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the loss, the approximate KL divergence from the old policy, and the fraction of clipped ratios.

        All arguments are `[batch]`, and the results are scalars.
        """
        require_same_shape(log_prob, old_log_prob, advantage, entropy)
        advantage = advantage.detach()
        clip = torch.as_tensor(get_scheduled_value(self.clip, step))
        if self.standardize and len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        log_ratio = log_prob - old_log_prob.detach()
        ratio = log_ratio.exp()
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
        loss = -(surrogate + get_scheduled_value(self.entropy_bonus, step) * entropy).mean()
        approximate_kl = (ratio - 1 - log_ratio).mean().detach()
        clip_fraction = ((ratio - 1).abs() > clip).float().mean()
        return loss, approximate_kl, clip_fraction


@component
class ValueLoss(Component):
    """The mean squared error of state values, times `weight`."""

    weight: float = attrs.field(default=0.5, validator=non_negative)

    def forward(self, value: Tensor, target: Tensor) -> Tensor:
        """Compute the scalar loss from `value` and `target`, both `[batch]`. No gradient flows into `target`."""
        require_same_shape(value, target)
        return self.weight * (value - target.detach()).square().mean()
