"""The constructors of the spaces that a spec can define. Their parameters are the spec's keys."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.spaces import Dict, Tuple

from components.spaces.boolean import Boolean

_MAX_SIZE = 2**24
# Bounds are clipped as floats, and the largest int64 would round up to a float outside the range of int64.
_MAX_INTEGER_BOUND = 2**62


def _validate_size(size: float) -> None:
    if size > _MAX_SIZE:
        raise ValueError(f"a space may have at most {_MAX_SIZE:,} elements or categories, not {size:,.0f}")


def _clip_to_dtype(bound: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Clip the float array `bound` to the range of an integer or boolean `dtype`."""
    if dtype.kind == "b":
        return np.clip(bound, 0, 1)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.clip(bound, limits.min, min(limits.max, _MAX_INTEGER_BOUND))
    return bound


def _make_box(low: Any = -np.inf, high: Any = np.inf, shape: list[int] | None = None, dtype: str = "float32") -> Space:
    low = np.asarray(low, float)
    high = np.asarray(high, float)
    box_shape = np.broadcast_shapes(low.shape, high.shape) if shape is None else tuple(shape)
    _validate_size(math.prod(box_shape))
    box_dtype = np.dtype(dtype)
    low = np.broadcast_to(_clip_to_dtype(low, box_dtype), box_shape).astype(box_dtype)
    high = np.broadcast_to(_clip_to_dtype(high, box_dtype), box_shape).astype(box_dtype)
    return spaces.Box(low, high, box_shape, box_dtype.type)


def _make_discrete(n: int, start: int = 0) -> Space:
    if n < 1:
        raise ValueError(f"'n' must be at least 1: {n}")
    _validate_size(n)
    return spaces.Discrete(n, start=start)


def _make_multi_discrete(nvec: list[Any], start: list[Any] | None = None) -> Space:
    _validate_size(np.sum(nvec, dtype=float))
    return spaces.MultiDiscrete(nvec, start=start)


def _make_multi_binary(shape: list[int]) -> Space:
    _validate_size(math.prod(shape))
    return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)


def _make_boolean() -> Space:
    return Boolean()


def _make_dict(spaces: dict[str, Space]) -> Space:
    return Dict(list(spaces.items()))  # Gymnasium sorts the keys of a mapping, but keeps the order of pairs.


def _make_tuple(spaces: list[Space]) -> Space:
    return Tuple(spaces)


SPACE_TYPES: dict[str, Callable[..., Space]] = {
    "Box": _make_box,
    "Discrete": _make_discrete,
    "MultiDiscrete": _make_multi_discrete,
    "MultiBinary": _make_multi_binary,
    "Boolean": _make_boolean,
    "Dict": _make_dict,
    "Tuple": _make_tuple,
}
"""The constructor for each `type` of space in a spec."""


def get_scalar_space(name: str) -> Space | None:
    """Return a new scalar space for the shorthand `bool`, `int` or `float`, or None for any other `name`."""
    match name:
        case "bool":
            return Boolean()
        case "int":
            return _make_box(shape=[], dtype="int64")
        case "float":
            return _make_box(shape=[])
    return None
