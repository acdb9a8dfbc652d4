"""Normal distributions: diagonal, full-covariance and tanh-squashed."""

import math
from typing import Self

import attrs
import torch
from torch import Tensor
from torch.nn import functional

from components.distributions.base import Distribution, TorchDistribution, make_independent

_MAX_ATANH_INPUT = 1 - 1e-6  # atanh is infinite at -1 and 1.


@attrs.frozen(eq=False)
class Normal(TorchDistribution):
    """A normal distribution with diagonal covariance. `mean` is `[..., size]`, and `std` broadcasts to it."""

    mean: Tensor
    std: Tensor

    def _to_torch(self) -> torch.distributions.Distribution:
        return make_independent(torch.distributions.Normal(self.mean, self.std, validate_args=False))

    def deterministic(self) -> Tensor:
        return self.mean

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        # The density uses the noise directly: `(value - mean) / std` loses it to rounding when `std` is tiny.
        noise = torch.randn_like(self.mean)
        log_prob = -0.5 * noise.square() - self.std.log() - 0.5 * math.log(2 * math.pi)
        return self.mean + self.std * noise, log_prob.sum(-1)


@attrs.frozen(eq=False)
class MultivariateNormal(TorchDistribution):
    """A normal distribution with `mean`, `[..., size]`, and the covariance `scale_tril @ scale_tril.T`.

    `scale_tril`, `[..., size, size]`, is lower triangular with a positive diagonal.
    """

    mean: Tensor
    scale_tril: Tensor

    def _to_torch(self) -> torch.distributions.Distribution:
        return torch.distributions.MultivariateNormal(self.mean, scale_tril=self.scale_tril, validate_args=False)

    def deterministic(self) -> Tensor:
        return self.mean


@attrs.frozen(eq=False)
class SquashedNormal(Distribution):
    """The distribution of tanh of a sample of `normal`, scaled to `[low, high]` (Haarnoja et al. 2018, appendix C)."""

    normal: Normal
    low: Tensor | float = -1.0
    high: Tensor | float = 1.0

    def sample(self) -> Tensor:
        return self._apply_tanh_transform(self.normal.sample())

    def deterministic(self) -> Tensor:
        """Return the squashed mean of `normal`."""
        return self._apply_tanh_transform(self.normal.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        unit_value = (2 * value - self.high - self.low) / (self.high - self.low)
        pre_tanh = unit_value.clamp(-_MAX_ATANH_INPUT, _MAX_ATANH_INPUT).atanh()
        return self.normal.log_prob(pre_tanh) - self._compute_log_det_jacobian(pre_tanh)

    def sample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        pre_tanh, log_prob = self.normal.sample_with_log_prob()
        return self._apply_tanh_transform(pre_tanh), log_prob - self._compute_log_det_jacobian(pre_tanh)

    def kl(self, other: Self) -> Tensor:
        # The KL divergence is invariant under a bijection that is applied to both distributions.
        return self.normal.kl(other.normal)

    def _apply_tanh_transform(self, pre_tanh: Tensor) -> Tensor:
        # Policies use the range [-1, 1], which needs no affine map.
        if type(self.low) is type(self.high) is float and self.low == -1 and self.high == 1:
            return pre_tanh.tanh()
        return (self.high + self.low) / 2 + (self.high - self.low) / 2 * pre_tanh.tanh()

    def _compute_log_det_jacobian(self, pre_tanh: Tensor) -> Tensor:
        # This equals log(1 - tanh(x) ** 2), and stays finite where tanh saturates.
        log_tanh_derivative = 2 * (math.log(2) - pre_tanh - functional.softplus(-2 * pre_tanh))
        half_range = (self.high - self.low) / 2
        log_half_range = half_range.log() if isinstance(half_range, Tensor) else math.log(half_range)
        return (log_tanh_derivative + log_half_range).sum(-1)
