"""Gymnasium's spaces, with tensors as their values and any number of leading batch and time axes."""

from components.spaces.boolean import Boolean
from components.spaces.checks import (
    ShapeMismatchError,
    UnboundedSpaceError,
    check_shape,
    get_bounds,
    require_same_shape,
)
from components.spaces.constructors import SPACE_TYPES, get_scalar_space
from components.spaces.serialization import deserialize_space, serialize_space
from components.spaces.values import get_array_dtype, map_space, sample, stack, unstack, zeros

__all__ = [
    "SPACE_TYPES",
    "Boolean",
    "ShapeMismatchError",
    "UnboundedSpaceError",
    "check_shape",
    "deserialize_space",
    "get_array_dtype",
    "get_bounds",
    "get_scalar_space",
    "map_space",
    "require_same_shape",
    "sample",
    "serialize_space",
    "stack",
    "unstack",
    "zeros",
]
