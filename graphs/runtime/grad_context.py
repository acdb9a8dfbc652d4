"""The autograd and autocast settings under which learning events run."""

from collections.abc import Callable
from typing import Any

import attrs
import torch


@attrs.frozen
class GradContext:
    """A decorator that enables gradients, and bfloat16 autocasting unless `precision` is `float32`."""

    precision: str = "float32"

    def __call__(self, function: Callable[..., None]) -> Callable[..., None]:
        def run_with_gradients(*args: Any) -> None:
            with torch.enable_grad():
                function(*args)

        if self.precision == "float32":
            return run_with_gradients

        def run_with_autocast(*args: Any) -> None:
            # Cached casts of the parameters would be stale after an optimizer step.
            with torch.autocast(torch.get_default_device().type, torch.bfloat16, cache_enabled=False):
                run_with_gradients(*args)

        return run_with_autocast
