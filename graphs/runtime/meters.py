"""Meters, which accumulate logged values between two rows of metrics."""

from collections.abc import Callable

import attrs
import torch
from torch import Tensor

from components.protocols import StateDict
from components.trees import tree_where
from graphs.runtime.device_context import CPU


@attrs.define(eq=False)
class Meter:
    """Accumulates the mean of the logged elements."""

    totals: Tensor = attrs.field(factory=lambda: torch.zeros(2, dtype=torch.float64))
    """`[sum, count]`. It is a tensor so that compiled code can add to it."""

    def add(self, value: Tensor | float, mask: Tensor | bool | None = None) -> None:
        """Add the elements of `value`. With a scalar or `[num_envs]` `mask`, add only the rows where it is true."""
        value = torch.as_tensor(value).detach().float()
        counts = torch.ones_like(value)
        if mask is not None:
            value, counts = tree_where(torch.as_tensor(mask).bool(), (value, counts), (0.0, 0.0))
        self.totals.add_(torch.stack([value.sum(), counts.sum()]))

    def flush(self) -> float | None:
        """Return the mean since the previous flush, or None if nothing was added, and reset the meter."""
        total, count = self.totals.tolist()
        self.totals.zero_()
        return total / count if count else None

    def state_dict(self) -> StateDict:
        """Return a copy of the totals."""
        return {"totals": self.totals.clone()}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the totals in place, because compiled code captures the tensor."""
        self.totals.copy_(state["totals"])


@attrs.define(eq=False)
class Histogram:
    """Stores the most recently logged tensor, from which TensorBoard computes a histogram."""

    latest: Tensor | None = None

    def add(self, value: Tensor) -> None:
        """Replace the stored tensor with a float copy of `value`."""
        self.latest = torch.as_tensor(value).detach().float().clone()

    def flush(self) -> Tensor | None:
        """Return the stored tensor on the CPU, and clear it. Return None if nothing was added since the last flush."""
        latest = self.latest
        self.latest = None
        return None if latest is None else latest.cpu()

    def state_dict(self) -> StateDict:
        """Return the stored tensor."""
        return {"latest": self.latest}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the stored tensor."""
        self.latest = state["latest"]


@attrs.define(eq=False)
class MeterTable:
    """The meters of a graph, by metric path. Implements `graphs.ir.protocols.MeterRegistry`."""

    device: torch.device = CPU
    meters: dict[str, Meter | Histogram] = attrs.field(factory=dict)

    def register(self, path: str, *, is_histogram: bool) -> Callable[..., None] | None:
        """Return the `add` method of the meter at `path`, created if necessary, or None if it has the other type."""
        new_meter = Histogram() if is_histogram else Meter(torch.zeros(2, dtype=torch.float64, device=self.device))
        meter = self.meters.setdefault(path, new_meter)
        return meter.add if type(meter) is type(new_meter) else None
