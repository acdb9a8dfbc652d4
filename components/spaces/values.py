"""Creating batches of values for a space, and converting them between an env's format and tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from components.spaces.boolean import Boolean
from components.spaces.checks import MAX_BOUND
from components.trees import Tree

LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, Boolean)
_MAX_LIST_SIZE = 64


def map_space(function: Callable[..., Any], space: Space, *values: Tree) -> Tree:
    """Call `function(leaf_space, *leaf_values)` for each leaf of `space`, and return the results as a tree.

    Each of `values` has the structure of `space`. Leaves are visited in the order of the space's keys.
    """
    space_type = type(space)
    # Comparing the exact type is much faster than `isinstance` on abstract classes.
    if space_type in LEAF_SPACES or isinstance(space, LEAF_SPACES):
        return function(space, *values)
    if isinstance(space, spaces.Dict):
        return {
            key: map_space(function, subspace, *[value[key] for value in values]) for key, subspace in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(map_space(function, *arguments) for arguments in zip(space.spaces, *values, strict=True))
    raise ValueError(
        f"{space_type.__name__} spaces cannot be converted to tensors; use Box, Discrete, MultiDiscrete, Dict or Tuple"
    )


def get_array_dtype(space: Space) -> type:
    """Return the NumPy dtype in which the graph stores values of the leaf `space`.

    Floats become float32 and integers int64. Booleans, uint8 (images) and the int8 of MultiBinary are unchanged.
    """
    if isinstance(space, spaces.MultiBinary):
        return np.int8
    dtype = np.dtype(space.dtype)
    if dtype.kind == "f":
        return np.float32
    is_bool_or_uint8 = dtype.char in "?B"
    return dtype.type if is_bool_or_uint8 else np.int64


def get_tensor_dtype(space: Space) -> torch.dtype:
    """Return the torch equivalent of `get_array_dtype(space)`."""
    return getattr(torch, np.dtype(get_array_dtype(space)).name)


def zeros(space: Space, *axes: int) -> Tree:
    """Create a tensor of zeros with the shape `[*axes, *leaf.shape]` for each leaf of `space`."""
    return map_space(lambda leaf: torch.from_numpy(np.zeros((*axes, *leaf.shape), get_array_dtype(leaf))), space)


def sample(space: Space, *axes: int) -> Tree:
    """Sample a `[*axes, *leaf.shape]` tensor for each leaf of `space`, uniformly over its `get_range`.

    The samples come from torch's global generator, not from the space's own.
    """

    def sample_leaf(leaf: Any) -> Tensor:
        low, high = (torch.tensor(np.asarray(bound, np.float32)) for bound in get_range(leaf))
        uniform = torch.rand((*axes, *leaf.shape))
        if get_array_dtype(leaf) is np.float32:
            return low + uniform * (high - low)
        # Rounding can reach `high + 1`, so clamp.
        integers = torch.minimum((low + uniform * (high - low + 1)).floor(), high)
        return integers.to(get_tensor_dtype(leaf))

    return map_space(sample_leaf, space)


def get_range(leaf: Any) -> tuple[Any, Any]:
    """Return the inclusive lower and upper bounds of the space `leaf`.

    An infinite bound becomes -1 or 1, or lies further out if that is needed to make the range at least 2 wide.
    """
    if isinstance(leaf, spaces.Discrete):
        return leaf.start, leaf.start + leaf.n - 1
    if isinstance(leaf, spaces.MultiDiscrete):
        return leaf.start, leaf.start + leaf.nvec - 1
    if not isinstance(leaf, spaces.Box):
        return 0, 1
    low = leaf.low.astype(float)
    high = leaf.high.astype(float)
    low = np.where(low < -MAX_BOUND, np.minimum(high, 1) - 2, low)
    high = np.where(high > MAX_BOUND, np.maximum(low, -1) + 2, high)
    return low, high


def stack(space: Space, values: Sequence[Tree]) -> Tree:
    """Copy `values`, each in an env's format, into a `[len(values), *leaf.shape]` tensor for each leaf of `space`.

    Raise a `ValueError` for a value that an integer dtype cannot represent, or that is not one of its space's
    categories. A value may lie outside the bounds of a Box.
    """
    return map_space(_stack_leaf_tensor, space, *values)


def stack_arrays(space: Space, values: Sequence[Tree]) -> Tree:
    """Return the result of `stack` as NumPy arrays."""
    return map_space(_stack_leaf, space, *values)


def _stack_leaf_tensor(leaf: Any, *leaf_values: Any) -> Tensor:
    return torch.from_numpy(convert_leaf_batch(leaf, leaf_values))


def _stack_leaf(leaf: Any, *leaf_values: Any) -> np.ndarray:
    return convert_leaf_batch(leaf, leaf_values)


def convert_leaf_batch(leaf: Any, batch: Any) -> np.ndarray:
    """Copy `batch`, a sequence of values of the space `leaf`, into an array. It is validated as in `stack`."""
    dtype = get_array_dtype(leaf)
    is_float = dtype is np.float32
    array: np.ndarray = np.array(batch, dtype if is_float else None, order="C")
    if array.shape[1:] != leaf.shape:
        raise ValueError(f"expected a value of shape {list(leaf.shape)}, got {list(array.shape[1:])}")
    if not is_float:
        if array.dtype.type is not dtype:
            array = _cast_exactly(array, dtype)
        if type(leaf) is not spaces.Box:
            _require_categories(leaf, array)
    return array


def _cast_exactly(array: np.ndarray, dtype: type) -> np.ndarray:
    if np.can_cast(array.dtype, dtype):
        return array.astype(dtype)
    with np.errstate(invalid="ignore"):
        converted: np.ndarray = array.astype(dtype)
    is_changed = converted != array
    if is_changed.any():
        raise ValueError(
            f"the value {array[is_changed][0]} would become {converted[is_changed][0]} as {converted.dtype}; "
            "declare a space whose dtype can represent it, such as a Box of float32"
        )
    return converted


def _require_categories(leaf: Any, array: np.ndarray) -> None:
    """A one-hot encoding has no element for a value outside the range of its space."""
    if type(leaf) is spaces.Discrete and len(array) <= _MAX_LIST_SIZE:  # Much faster than NumPy for a few values.
        values = array.tolist()
        is_valid = not values or leaf.start <= min(values) <= max(values) < leaf.start + leaf.n
    elif isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        low, high = get_range(leaf)
        is_valid = not np.count_nonzero((array < low) | (array > high))
    else:
        return
    if not is_valid:
        raise ValueError(f"expected values in {leaf}, got {np.unique(array, axis=0).tolist()}")


def unstack(space: Space, batch: Tree, count: int) -> list[Tree]:
    """Split `batch`, whose tensors are `[count, ...]`, into `count` NumPy copies with the dtypes of `space`.

    Floats are clipped to the bounds of the space.
    """
    if type(space) in LEAF_SPACES:
        return _unstack_leaf(space, batch, count)
    leaf_lists = map_space(lambda leaf, tensor: _unstack_leaf(leaf, tensor, count), space, batch)
    return [map_space(lambda _, values, index=index: values[index], space, leaf_lists) for index in range(count)]


def to_space_array(leaf: Any, tensor: Tensor) -> np.ndarray:
    """Copy `tensor` into an array with the dtype of the space `leaf`. Floats are clipped to its bounds."""
    array: np.ndarray = tensor.numpy().astype(leaf.dtype)
    if array.dtype.kind == "f":
        # Rounding to float32 can move a value just outside the bounds. Two ufuncs are faster than `np.clip`.
        np.maximum(array, leaf.low, out=array)
        np.minimum(array, leaf.high, out=array)
    return array


def _unstack_leaf(leaf: Any, tensor: Tensor, count: int) -> list[Any]:
    array = to_space_array(leaf, tensor)
    if type(leaf) is spaces.Box:
        # The ellipsis keeps the values of a Box of shape () as arrays. The other spaces contain scalars.
        return [array[index, ...] for index in range(count)]
    return [array[index] for index in range(count)]
