"""The categorical and Bernoulli distributions, and the Gumbel-softmax relaxation."""

import math
from typing import Self

import attrs
import torch
from torch import Tensor

from components.distributions.base import Distribution, TorchDistribution, make_independent


def _add_gumbel_noise(logits: Tensor) -> Tensor:
    uniform_noise = torch.rand_like(logits).clamp(min=1e-20)
    return logits - (-uniform_noise.log()).log()


def to_one_hot(index: Tensor, class_count: int) -> Tensor:
    """Return the boolean one-hot mask `[..., class_count]` of `index`, `[...]`.

    Selecting with a mask has an elementwise gradient. That of `gather` is a scatter, which compiles to slow code.
    """
    return index[..., None] == torch.arange(class_count)


@attrs.frozen(eq=False)
class Categorical(TorchDistribution):
    """A distribution over class indices, with the unnormalized log-probabilities `logits`, `[..., classes]`."""

    logits: Tensor

    def _to_torch(self) -> torch.distributions.Categorical:
        return torch.distributions.Categorical(logits=self.logits, validate_args=False)

    def sample(self) -> Tensor:
        # The Gumbel-max trick can be compiled, unlike `multinomial`.
        return _add_gumbel_noise(self.logits).argmax(-1)

    def deterministic(self) -> Tensor:
        return self.logits.argmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        log_probs = self.logits.log_softmax(-1)
        return log_probs.where(to_one_hot(value, self.logits.shape[-1]), 0).sum(-1)

    def kl(self, other: Self) -> Tensor:
        # Torch's implementation indexes with a boolean mask, which cannot be compiled.
        log_probs = self.logits.log_softmax(-1)
        other_log_probs = other.logits.log_softmax(-1)
        return (log_probs.exp() * (log_probs - other_log_probs).where(log_probs > -math.inf, 0)).sum(-1)


@attrs.frozen(eq=False)
class Bernoulli(TorchDistribution):
    """Independent Bernoulli distributions over booleans, with the log-odds `logits`, `[..., size]`."""

    logits: Tensor

    def _to_torch(self) -> torch.distributions.Distribution:
        return make_independent(torch.distributions.Bernoulli(logits=self.logits, validate_args=False))

    def sample(self) -> Tensor:
        return torch.rand_like(self.logits) < self.logits.sigmoid()

    def deterministic(self) -> Tensor:
        return self.logits > 0

    def log_prob(self, value: Tensor) -> Tensor:
        return super().log_prob(value.float())

    def kl(self, other: Self) -> Tensor:
        return self._to_categorical().kl(other._to_categorical()).sum(-1)

    def _to_categorical(self) -> Categorical:
        return Categorical(torch.stack([self.logits, 0 * self.logits], -1))


@attrs.frozen(eq=False)
class GumbelSoftmax(Distribution):
    """A differentiable relaxation of a one-hot categorical with `logits`, `[..., classes]` (Jang et al. 2017).

    Samples approach one-hot vectors as `temperature` approaches 0.
    """

    logits: Tensor
    temperature: float = 1.0

    def sample(self) -> Tensor:
        return (_add_gumbel_noise(self.logits) / self.temperature).softmax(-1)

    def deterministic(self) -> Tensor:
        """Return the one-hot vector of the most probable class."""
        return to_one_hot(self.logits.argmax(-1), self.logits.shape[-1]).float()

    def log_prob(self, value: Tensor) -> Tensor:
        temperature = torch.tensor(self.temperature)
        positive_value = value.clamp(min=torch.finfo(value.dtype).tiny)
        relaxed = torch.distributions.RelaxedOneHotCategorical(temperature, logits=self.logits, validate_args=False)
        return relaxed.log_prob(positive_value)
