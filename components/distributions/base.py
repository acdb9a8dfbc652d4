"""The interface of a distribution, and its implementation on top of `torch.distributions`."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import Tensor

from components.trees import Tree


class Distribution(ABC):
    """A batch of distributions. Log-probabilities, entropies and divergences have the batch shape, `[...]`."""

    @abstractmethod
    def sample(self) -> Tree:
        """Return one sample. That of a continuous distribution is reparameterized, and so differentiable."""

    @abstractmethod
    def deterministic(self) -> Tree:
        """Return the value to use without exploration: the mode, unless a subclass documents another."""

    @abstractmethod
    def log_prob(self, value: Tree) -> Tensor:
        """Return the log-probability, or the log-density, of `value`."""

    def sample_with_log_prob(self) -> tuple[Tree, Tensor]:
        """Return one sample and its log-probability."""
        value = self.sample()
        return value, self.log_prob(value)

    def entropy(self) -> Tensor:
        """Return the entropy in nats. Raise `ValueError` if it has no closed form."""
        raise ValueError(
            f"{type(self).__name__} has no closed-form entropy; estimate it as the negative log-probability of a sample"
        )

    def kl(self, other: Self) -> Tensor:
        """Return KL(self || `other`), for the same class and support. Raise `ValueError` if it has no closed form."""
        raise ValueError(f"{type(self).__name__} has no closed-form KL divergence")


class TorchDistribution(Distribution):
    """A distribution that delegates to its counterpart in `torch.distributions`."""

    @abstractmethod
    def _to_torch(self) -> torch.distributions.Distribution:
        """Return the torch distribution whose event is one whole value."""

    def sample(self) -> Tensor:
        return self._to_torch().rsample()

    def log_prob(self, value: Tensor) -> Tensor:
        return self._to_torch().log_prob(value)

    def entropy(self) -> Tensor:
        return self._to_torch().entropy()

    def kl(self, other: Self) -> Tensor:
        return torch.distributions.kl_divergence(self._to_torch(), other._to_torch())


def make_independent(elementwise: torch.distributions.Distribution) -> torch.distributions.Distribution:
    """Reinterpret the last batch axis of `elementwise` as the event axis, so that log-probabilities sum over it."""
    return torch.distributions.Independent(elementwise, 1, validate_args=False)
