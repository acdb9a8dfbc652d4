"""The Beta distribution, on any finite interval."""

import attrs
import torch
from torch import Tensor

from components.distributions.base import TorchDistribution, make_independent

_BOUNDARY_MARGIN = 1e-6  # At the bounds of the interval, the density may be 0 or infinite.


@attrs.frozen(eq=False)
class Beta(TorchDistribution):
    """Independent Beta distributions with concentrations `alpha` and `beta`, `[..., size]`, scaled to `[low, high]`."""

    alpha: Tensor
    beta: Tensor
    low: Tensor | float = 0.0
    high: Tensor | float = 1.0

    def _to_torch(self) -> torch.distributions.Distribution:
        return make_independent(torch.distributions.Beta(self.alpha, self.beta, validate_args=False))

    def sample(self) -> Tensor:
        return self.low + (self.high - self.low) * super().sample()

    def deterministic(self) -> Tensor:
        """Return the mean."""
        return self.low + (self.high - self.low) * self.alpha / (self.alpha + self.beta)

    def log_prob(self, value: Tensor) -> Tensor:
        unit_value = ((value - self.low) / (self.high - self.low)).clamp(_BOUNDARY_MARGIN, 1 - _BOUNDARY_MARGIN)
        return super().log_prob(unit_value) - self._compute_log_det_jacobian()

    def entropy(self) -> Tensor:
        return super().entropy() + self._compute_log_det_jacobian()

    def _compute_log_det_jacobian(self) -> Tensor:
        """Return the log-determinant of the Jacobian of the map from `[0, 1]` to `[low, high]`."""
        widths = (self.high - self.low) * torch.ones(self.alpha.shape[-1])
        return widths.log().sum(-1)
