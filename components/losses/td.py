"""The temporal-difference loss, and bounds on its targets."""

from collections.abc import Callable
from typing import Literal

import attrs
import torch
from torch import Tensor, nn
from torch.nn import functional

from components.base import Component, component, optional_positive
from components.preprocessors import RewardScaler
from components.spaces import ShapeMismatchError


@component
class TDLoss(Component):
    """The temporal-difference loss, which regresses `q` on the detached target `reward + discount * next_value`."""

    kind: Literal["squared", "huber"] = "squared"
    """Loss function: half the squared error, or the Huber loss."""
    bound: float | None = attrs.field(default=None, validator=optional_positive)
    """Clamp the targets to between `-bound` and 0, as for a bounded critic."""
    clip: Callable[[Tensor], Tensor] | None = None
    """A function that clamps the targets, such as a `ReturnRange`."""
    scaler: RewardScaler | None = None
    """The scaler that was applied to the rewards, so that `clip` receives targets in the env's units."""

    def forward(
        self, q: Tensor, reward: Tensor, discount: Tensor | float, next_value: Tensor, weight: Tensor | float = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Return the weighted loss, averaged over the batch and summed over the ensemble, and the absolute TD error.

        `q` is `[ensemble, batch]`; the other arguments and the error are `[batch]`. `discount` is 0 at termination.
        """
        # An extra axis would silently broadcast to a [batch, batch] loss.
        for argument in (reward, discount, next_value, weight):
            if isinstance(argument, Tensor) and argument.ndim and argument.shape != q.shape[1:]:
                raise ShapeMismatchError(argument, q.shape[1:])
        target = (reward + discount * next_value).detach()
        if self.clip is not None and self.scaler is not None:
            target = self.scaler(self.clip(self.scaler.restore(target)))
        elif self.clip is not None:
            target = self.clip(target)
        if self.bound is not None:
            target = target.clamp(-self.bound, 0)
        td_error = q - target
        if self.kind == "huber":
            losses = functional.huber_loss(td_error, torch.zeros_like(td_error), reduction="none")
        else:
            losses = 0.5 * td_error.square()
        if isinstance(weight, Tensor):
            weight = weight.detach()
        return (weight * losses).sum(0).mean(), td_error.detach().abs().mean(0)


@component
class ReturnRange(Component):
    """Clamps values to the range of discounted returns that the observed rewards allow.

    For rewards of -1 and 0 and a `gamma` of 0.98, the range is [-50, 0]. It always includes 0.
    """

    gamma: float = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.lt(1)])

    def __attrs_post_init__(self) -> None:
        self.lowest = nn.Buffer(torch.zeros(()))
        self.highest = nn.Buffer(torch.zeros(()))

    def observe(self, rewards: Tensor) -> None:
        """Update the minimum and maximum reward with `rewards`, of any shape."""
        self.lowest.copy_(torch.minimum(self.lowest, rewards.detach().min()))
        self.highest.copy_(torch.maximum(self.highest, rewards.detach().max()))

    def forward(self, values: Tensor) -> Tensor:
        """Clamp `values` to between the minimum and the maximum reward, both divided by 1 - `gamma`."""
        return values.clamp(self.lowest / (1 - self.gamma), self.highest / (1 - self.gamma))
