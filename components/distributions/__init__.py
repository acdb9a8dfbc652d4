"""Probability distributions over vectors or classes, with any leading axes. Log-probabilities sum over a vector."""

from components.distributions.base import Distribution
from components.distributions.beta import Beta
from components.distributions.discrete import Bernoulli, Categorical, GumbelSoftmax
from components.distributions.joint import Joint
from components.distributions.mixture import Mixture
from components.distributions.normal import MultivariateNormal, Normal, SquashedNormal

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Distribution",
    "GumbelSoftmax",
    "Joint",
    "Mixture",
    "MultivariateNormal",
    "Normal",
    "SquashedNormal",
]
