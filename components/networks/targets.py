"""Target networks: copies of a network that follow it by Polyak averaging or by periodic hard updates."""

import copy
from typing import Any, Self

import attrs
import torch
from torch import Tensor, nn

from components.base import Component, component, positive
from components.preprocessors import ObservationScaler
from components.schedules import Schedule, get_scheduled_value, validate_fraction_setting


@component
class TargetNetwork(Component):
    """A non-trainable copy of a network, which `update` moves toward the original."""

    of: nn.Module
    """The online network."""
    tau: float | Schedule = attrs.field(default=0.005, validator=validate_fraction_setting)
    """The Polyak averaging coefficient: the weight of the online parameters in an update. At 1, it is a hard update."""
    every: int = attrs.field(default=1, validator=positive)
    """The update interval, in calls of `update`."""

    def __attrs_post_init__(self) -> None:
        # A scaler is shared: a copy would lag behind its calibration, and give targets of the raw input's magnitude.
        shared_scalers = {id(module): module for module in self.of.modules() if isinstance(module, ObservationScaler)}
        self.copy = copy.deepcopy(self.of, shared_scalers).requires_grad_(False).eval()
        self.calls = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def train(self, mode: bool = True) -> Self:
        """Set the mode as any module does, but keep the copy in eval mode, since it is never trained."""
        super().train(mode)
        self.copy.eval()
        return self

    def forward(self, *inputs: Any) -> Any:
        """Call the target copy with `inputs`."""
        return self.copy(*inputs)

    @torch.no_grad()
    def update(self, *, step: Tensor | None = None) -> None:
        """Once per `every` calls, interpolate the target parameters toward `of` by `tau`, and copy its buffers."""
        self.calls.add_(1)
        # A coefficient of 0 between updates avoids a data-dependent branch, which could not be compiled.
        coefficient = get_scheduled_value(self.tau, step) * (self.calls % self.every == 0)
        for target_parameter, online_parameter in zip(self.copy.parameters(), self.of.parameters(), strict=True):
            target_parameter.lerp_(online_parameter, coefficient)
        # Buffers hold statistics, which are not learned by gradient descent and need no averaging.
        for target_buffer, online_buffer in zip(self.copy.buffers(), self.of.buffers(), strict=True):
            if target_buffer is not online_buffer:
                target_buffer.copy_(torch.where(coefficient > 0, online_buffer, target_buffer))
