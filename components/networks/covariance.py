"""Covariance models for skill dynamics. They set the distance at which two outcomes become distinguishable."""

from abc import ABC, abstractmethod

import attrs
import torch
from torch import Tensor

from components.base import Component, component, positive
from components.schedules import Schedule, get_scheduled_value, validate_positive_setting


class Scale(Component, ABC):
    """A covariance model: the rule that sets the covariance that the experts of a `SkillDynamics` share."""

    @abstractmethod
    def whitening(self, std: Tensor, deviations: Tensor, step: Tensor | None) -> Tensor:
        """Return the whitening matrix `[size, size]`, the inverse square root of the covariance, at env step `step`.

        `std`, `[size]`, is the running standard deviation of observed outcomes. `deviations`, `[samples, size]`, are
        zero-mean samples of the variation of predicted outcomes under the skill prior.
        """


@component
class RunningScale(Scale):
    """The covariance of the DADS paper: the identity on standardized outcomes."""

    def whitening(self, std: Tensor, deviations: Tensor, step: Tensor | None) -> Tensor:
        """Return the whitening matrix `diag(1 / std)`, for the outcomes' running standard deviation `std`, `[size]`."""
        return torch.diag(1 / std)


@component
class FixedScale(Scale):
    """An isotropic covariance: the same standard deviation on every axis."""

    std: float | Schedule = attrs.field(validator=validate_positive_setting)
    """The standard deviation, in the units of the outcome."""

    def whitening(self, std: Tensor, deviations: Tensor, step: Tensor | None) -> Tensor:
        """Return the whitening matrix `[size, size]`: the identity divided by the option `std` at env step `step`."""
        return torch.eye(len(std)) / get_scheduled_value(self.std, step)


@component
class BalancedScale(Scale):
    """The covariance `length` * C^1/2, where C is the covariance of the predicted outcome under the skill prior.

    The reward's gradient then has the same magnitude along every axis, however small the skills' variance along it is.
    Skills therefore separate sooner and do not collapse onto one line. This is not in the DADS paper.
    """

    length: float | Schedule = attrs.field(validator=validate_positive_setting)
    """The length scale, in the units of the outcome. Skills separate until their outcomes differ by about this much."""
    min_std: float = attrs.field(default=1e-4, validator=positive)
    """A lower bound on the eigenvalues of C^1/2."""

    def whitening(self, std: Tensor, deviations: Tensor, step: Tensor | None) -> Tensor:
        """Return the whitening matrix `[size, size]`, with C estimated from `deviations`, `[samples, size]`."""
        samples = deviations.double()
        eigenvalues, eigenvectors = torch.linalg.eigh(samples.T @ samples / len(samples))
        principal_stds = eigenvalues.clamp(min=self.min_std**2).sqrt()
        model_variances = get_scheduled_value(self.length, step) * principal_stds
        return ((eigenvectors * model_variances.rsqrt()) @ eigenvectors.T).float()
