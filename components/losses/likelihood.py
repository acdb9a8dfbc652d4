"""Maximum-likelihood training of a model, on-policy or with importance weights."""

import math

import attrs
from torch import Tensor

from components.base import Component, component


@component
class LikelihoodLoss(Component):
    """The weighted mean negative log-likelihood."""

    def forward(self, log_prob: Tensor, weight: Tensor | float = 1.0) -> Tensor:
        """Return `-mean(weight * log_prob)`. `weight` has the leading axes of `log_prob`, and is detached."""
        if isinstance(weight, Tensor):
            weight = weight.detach().reshape(weight.shape + (1,) * (log_prob.ndim - weight.ndim))
        return -(weight * log_prob).mean()


@component
class ImportanceWeight(Component):
    """The probability ratio of a window's actions, current policy to behavior policy (off-DADS, Sharma et al. 2020)."""

    clip: float = attrs.field(default=10.0, validator=attrs.validators.ge(1))
    """Weights are clamped to between 1 / `clip` and `clip`."""

    def forward(self, log_prob: Tensor, behaviour_log_prob: Tensor, valid: Tensor) -> Tensor:
        """Return the product `[batch]` of the ratios over the `valid` steps. All arguments are `[batch, time]`."""
        log_ratio = (log_prob.detach() - behaviour_log_prob).where(valid, 0).sum(-1)
        max_log_ratio = math.log(self.clip)
        return log_ratio.clamp(-max_log_ratio, max_log_ratio).exp()
