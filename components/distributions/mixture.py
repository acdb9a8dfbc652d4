"""Weighted mixtures of distributions over vectors."""

import attrs
from torch import Tensor

from components.distributions.base import Distribution
from components.distributions.discrete import Categorical


@attrs.frozen(eq=False)
class Mixture(Distribution):
    """A mixture of `experts`, whose values are `[..., experts, size]`, weighted by `logits`, `[..., experts]`."""

    logits: Tensor
    experts: Distribution

    def sample(self) -> Tensor:
        expert_index = Categorical(self.logits).sample()
        return self.experts.sample().take_along_dim(expert_index[..., None, None], -2).squeeze(-2)

    def deterministic(self) -> Tensor:
        """Return the weighted average of the experts' deterministic values: for normals, the mixture's mean."""
        mixture_weights = self.logits.softmax(-1)
        return (mixture_weights[..., None] * self.experts.deterministic()).sum(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        log_weights = self.logits.log_softmax(-1)
        return (log_weights + self.experts.log_prob(value[..., None, :])).logsumexp(-1)
