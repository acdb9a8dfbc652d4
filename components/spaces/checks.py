"""Validation of tensor shapes and of the bounds of spaces."""

from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

MAX_BOUND = 1e18
"""A bound of greater magnitude counts as infinite. Many envs write "unbounded" as the largest float32 or similar."""


class ShapeMismatchError(ValueError):
    """Raised for a tensor with an unexpected shape.

    `expected` and `found` are the formatted shapes. `value` is the tensor, by which the graph identifies the argument.
    """

    def __init__(self, value: Tensor, expected: Sequence[int | str]) -> None:
        actual: list[int | str] = list(value.shape)
        if actual and "batch" in expected:
            actual[0] = "batch"
        self.value = value
        self.expected = _format_shape(expected)
        self.actual = _format_shape(actual)
        super().__init__(f"expected a tensor of shape {self.expected}, got {self.actual}")


class UnboundedSpaceError(ValueError):
    """Raised when a component needs finite bounds and the Box `space` lacks them."""

    def __init__(self, space: spaces.Box) -> None:
        self.space = space
        super().__init__(f"{space} has no finite range to sample from")


def _format_shape(shape: Sequence[int | str]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"


def check_shape(value: Tensor, shape: Sequence[int]) -> None:
    """Raise `ShapeMismatchError` unless the trailing axes of `value` are `shape`, or `TypeError` for a non-tensor."""
    if not isinstance(value, Tensor):
        raise TypeError(f"expected a tensor, got {type(value).__name__}")
    if shape and tuple(value.shape)[-len(shape) :] != tuple(shape):
        raise ShapeMismatchError(value, ["batch", *shape])


def require_same_shape(first: Tensor, *others: Tensor) -> None:
    """Raise `ShapeMismatchError` unless all of `others` have the shape of `first`.

    Losses use this because an extra axis would silently broadcast `[batch]` and `[batch, 1]` to `[batch, batch]`.
    """
    for other in others:
        if other.shape != first.shape:
            raise ShapeMismatchError(other, first.shape)


def get_bounds(space: Space) -> tuple[Tensor, Tensor]:
    """Return the lower and upper bounds of `space` as float32 tensors. It must be a bounded Box of floats."""
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.low.dtype, np.floating):
        raise ValueError(f"only a Box of floats has a continuous range, and this is {space}")
    max_magnitude = max(float(np.abs(space.low).max()), float(np.abs(space.high).max()))
    if max_magnitude > MAX_BOUND:
        raise UnboundedSpaceError(space)
    return torch.tensor(space.low, dtype=torch.float32), torch.tensor(space.high, dtype=torch.float32)
