"""Schedules: scalar hyperparameters that are functions of the env step count."""

from abc import ABC, abstractmethod

import attrs
import torch
from torch import Tensor

from components.base import Component, component, non_negative, positive


class Schedule(Component):
    """A function from the env step count, a scalar tensor, to a scalar. Options typed `float | Schedule` accept one."""

    @property
    def extreme_values(self) -> tuple[float, ...]:
        """Values that bound the schedule's output, for validating an option's range. Empty if they are unknown."""
        return ()


@component
class ConstantSchedule(Schedule):
    """A schedule that always returns `value`. It equals a plain number wherever a schedule is optional."""

    value: float

    @property
    def extreme_values(self) -> tuple[float, ...]:
        return (self.value,)

    def forward(self, step: Tensor) -> Tensor:
        """Return `value`, with the shape of `step`."""
        return torch.full(step.shape, self.value)


@component
class InterpolatingSchedule(Schedule, ABC):
    """Base class of the schedules that change monotonically from `start` to `end`."""

    start: float
    """The value until env step `after`."""
    end: float
    """The value from env step `after + steps` on."""
    steps: int = attrs.field(validator=positive)
    """The duration of the transition, in env steps."""
    after: int = attrs.field(default=0, validator=non_negative)
    """The env step at which the transition begins."""

    @property
    def extreme_values(self) -> tuple[float, ...]:
        return (self.start, self.end)

    @abstractmethod
    def _interpolate(self, progress: Tensor) -> Tensor:
        """Return the value at `progress`, the elapsed fraction of the transition."""

    def forward(self, step: Tensor) -> Tensor:
        """Return the value at env step `step`."""
        progress = ((step - self.after) / self.steps).clamp(0, 1)
        return self._interpolate(progress)


@component
class LinearSchedule(InterpolatingSchedule):
    """Interpolates linearly from `start` to `end`, then stays at `end`."""

    def _interpolate(self, progress: Tensor) -> Tensor:
        return self.start + (self.end - self.start) * progress


@component
class PolynomialSchedule(InterpolatingSchedule):
    """Polynomial decay: `end + (start - end) * (1 - progress) ** power`, as progress goes from 0 to 1."""

    power: float = attrs.field(default=2.0, validator=positive)
    """The exponent. A value of 1 gives a linear schedule."""

    def _interpolate(self, progress: Tensor) -> Tensor:
        return self.end + (self.start - self.end) * (1 - progress) ** self.power


@component
class ExponentialSchedule(InterpolatingSchedule):
    """Interpolates from `start` to `end` by a constant factor per env step, then stays at `end`."""

    def __attrs_post_init__(self) -> None:
        if self.start * self.end <= 0:
            raise ValueError(f"'end' and 'start' must be nonzero and have the same sign: {self.end} and {self.start}")

    def _interpolate(self, progress: Tensor) -> Tensor:
        return self.start * (self.end / self.start) ** progress


def get_scheduled_value(setting: float | Schedule, step: Tensor | None) -> Tensor | float:
    """Return the value of the schedule `setting` at env step `step`, or `setting` itself if it is a number."""
    if not isinstance(setting, Schedule):
        return setting
    if step is None:
        raise ValueError("a scheduled option needs the env step count: pass step=")
    return setting(step)


def _get_extreme_values(setting: float | Schedule) -> tuple[float, ...]:
    return setting.extreme_values if isinstance(setting, Schedule) else (setting,)


def validate_non_negative_setting(_: object, option: attrs.Attribute, setting: float | Schedule) -> None:
    """Require `setting`, a number or a schedule, to be at least 0. This is an attrs validator."""
    minimum = min(_get_extreme_values(setting), default=0)
    if minimum < 0:
        raise ValueError(f"'{option.name}' must be >= 0: {minimum}")


def validate_positive_setting(_: object, option: attrs.Attribute, setting: float | Schedule) -> None:
    """Require `setting`, a number or a schedule, to be above 0. This is an attrs validator."""
    minimum = min(_get_extreme_values(setting), default=1)
    if minimum <= 0:
        raise ValueError(f"'{option.name}' must be > 0: {minimum}")


def validate_fraction_setting(owner: object, option: attrs.Attribute, setting: float | Schedule) -> None:
    """Require `setting`, a number or a schedule, to lie in [0, 1]. This is an attrs validator."""
    validate_non_negative_setting(owner, option, setting)
    maximum = max(_get_extreme_values(setting), default=0)
    if maximum > 1:
        raise ValueError(f"'{option.name}' must be <= 1: {maximum}")
