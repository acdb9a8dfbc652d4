"""The array operations that NumPy and torch spell differently, so that index arithmetic is written once.

On tensors, none of them synchronizes or has a data-dependent shape. On NumPy arrays, they avoid call overhead.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.trees import Tree, map_tree

Array = Any
"""A NumPy array, or a tensor on the storage's device."""
Step = Any
"""A time step: an integer, or a scalar tensor on the storage's device."""

_MIN_BULK_ROW_COUNT = 256

_FORCES_TENSORS = ContextVar("forces_tensors", default=False)


@contextlib.contextmanager
def force_tensor_storage() -> Iterator[None]:
    """Make the memories that are constructed in this context store tensors even on a CPU. This is for tests."""
    token = _FORCES_TENSORS.set(True)
    try:
        yield
    finally:
        _FORCES_TENSORS.reset(token)


def get_storage_device() -> torch.device | None:
    """Return torch's default device, or None if that is the CPU, where NumPy is faster."""
    device = torch.get_default_device()
    return device if device.type != "cpu" or _FORCES_TENSORS.get() else None


def get_namespace(array: Array) -> Any:
    """Return the module `numpy` or `torch`, whichever `array` belongs to."""
    return np if type(array) is np.ndarray or not isinstance(array, Tensor) else torch


def to_array(value: Any) -> np.ndarray:
    """Convert a tensor, array or scalar to a NumPy array, without copying where possible."""
    return value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)


def to_device(value: Any, device: torch.device) -> Tensor:
    """Convert a tensor, array or scalar to a tensor on `device`, without copying where possible."""
    if isinstance(value, Tensor):
        return value.detach().to(device)
    if isinstance(value, bool):  # A transfer from the host cannot be captured in a CUDA graph.
        return torch.full((), value, device=device)
    return torch.asarray(np.asarray(value, order="C"), device=device)


def to_tensors(arrays: Tree) -> Tree:
    """Return the NumPy arrays in `arrays` as tensors that share their memory. Tensors are returned unchanged."""
    if type(arrays) is np.ndarray:
        return torch.from_numpy(arrays)
    if type(arrays) is dict:
        return {
            key: torch.from_numpy(child) if type(child) is np.ndarray else to_tensors(child)
            for key, child in arrays.items()
        }
    return map_tree(lambda leaf: leaf if isinstance(leaf, Tensor) else torch.from_numpy(leaf), arrays)


def to_integers(values: Array) -> Array:
    """Truncate `values` to int64."""
    return values.astype(np.int64) if type(values) is np.ndarray else values.long()


def make_range(count: int, like: Array) -> Array:
    """Return `arange(count)` in the library and on the device of the array `like`."""
    return np.arange(count) if type(like) is np.ndarray else torch.arange(count, device=like.device)


def make_ones(like: Array, dtype_name: str) -> Array:
    """Return ones with the shape and device of the array `like`, and the dtype `dtype_name`."""
    if type(like) is not np.ndarray:
        return torch.ones_like(like, dtype=getattr(torch, dtype_name))
    ones = np.empty(like.shape, dtype_name)  # Filling this takes a third of the time of `np.ones`.
    ones.fill(1)
    return ones


def get_maximum(left: Step, right: Step) -> Step:
    """Return the elementwise maximum. `left` is an array, a tensor or, only if `right` is one too, an integer."""
    if isinstance(left, int):
        return max(left, right)
    return left.clamp(min=right) if isinstance(left, Tensor) else np.maximum(left, right)


def get_minimum(left: Step, right: Step) -> Step:
    """Return the elementwise minimum. The arguments are as in `get_maximum`."""
    if isinstance(left, int):
        return min(left, right)
    return left.clamp(max=right) if isinstance(left, Tensor) else np.minimum(left, right)


def gather_rows(arrays: Tree, rows: Array) -> Tree:
    """Copy `rows` from the first axis of every array in `arrays`. Each result is `[*rows.shape, ...]`."""
    if type(arrays) is np.ndarray:
        return arrays.take(rows, 0)
    if type(arrays) is dict:
        return {
            key: child.take(rows, 0) if type(child) is np.ndarray else gather_rows(child, rows)
            for key, child in arrays.items()
        }
    return map_tree(lambda array: array[rows] if isinstance(array, Tensor) else array.take(rows, 0), arrays)


def gather_tensors(arrays: Tree, rows: Array) -> Tree:
    """Return the result of `gather_rows` as tensors."""
    return to_tensors(gather_rows(arrays, rows))


def read_rows_if_different(storage: np.ndarray, rows: slice, values: np.ndarray) -> np.ndarray | None:
    """Return `storage[rows]` as one axis, or None if a quick comparison shows that it has the bytes of `values`."""
    if _is_bulk_copy(values):  # Among many envs one usually differs, and each large temporary costs page faults.
        return _view_rows_as_items(storage)[rows].copy().view(storage.dtype)
    stored_bytes = storage[rows].tobytes()
    return None if stored_bytes == values.tobytes() else np.frombuffer(stored_bytes, storage.dtype)


def write_rows(storage: np.ndarray, rows: slice, values: np.ndarray) -> None:
    """Assign `values`, which has the shape of `storage[rows]`, to those rows."""
    if _is_bulk_copy(values):
        _view_rows_as_items(storage)[rows] = _view_rows_as_items(np.ascontiguousarray(values, storage.dtype))
    else:
        storage[rows] = values


def _is_bulk_copy(values: np.ndarray) -> bool:
    return len(values) >= _MIN_BULK_ROW_COUNT and values.size > len(values) and not values.dtype.hasobject


def _view_rows_as_items(array: np.ndarray) -> np.ndarray:
    """View each row of the contiguous `array` as one item. Short strided rows then copy four times as fast."""
    return array.reshape(len(array), -1).view(f"V{array[0].nbytes}")[:, 0]


def keep_true_prefix(mask: Array) -> Array:
    """Return `mask`, of shape `[batch, length]`, with every element after a false one set to false."""
    return np.logical_and.accumulate(mask, 1) if type(mask) is np.ndarray else (~mask).cumsum(1) == 0


def reverse_sequences(values: Array) -> Array:
    """Return a copy of `values`, of shape `[batch, length]`, with each sequence reversed."""
    return values[:, ::-1].copy() if type(values) is np.ndarray else values.flip(1)


def pad_with_last_valid(values: Array, valid: Array) -> Array:
    """Replace the invalid elements of `values` with the last valid element of the same sequence.

    Both arguments are `[batch, length]`. Each sequence of `valid` must be true for a nonempty prefix only.
    """
    # Where all are valid, `argmin` gives 0, and so the index -1. It takes a sixth of the time of `sum`.
    valid_counts = valid.argmin(1) if type(valid) is np.ndarray else valid.sum(1)
    last_valid_values = values[make_range(len(values), values), valid_counts - 1]
    return get_namespace(values).where(valid, values, last_valid_values[:, None])


def find_true_indices(mask: Array, ranks: Array) -> Array:
    """Return `flatnonzero(mask)[ranks]`. For a tensor, a rank that is out of range gives some index of `mask`."""
    if type(mask) is np.ndarray:
        return np.flatnonzero(mask)[ranks]
    return torch.searchsorted(mask.flatten().cumsum(0), ranks, right=True).clamp(max=mask.numel() - 1)


def may_have_true(mask: Array) -> bool:
    """Return whether any element of the array `mask` is true. For a tensor, return True without reading it."""
    return type(mask) is not np.ndarray or bool(np.count_nonzero(mask))


def assign_where(target: Tensor, mask: Array, values: Array) -> None:
    """Copy `values`, broadcast to the shape of `target`, into the samples that the `[batch]` `mask` selects."""
    mask = mask.reshape(-1, *[1] * (target.ndim - 1))
    if type(mask) is np.ndarray:
        np.copyto(target.numpy(), values, "unsafe", mask)
    else:
        target.copy_(torch.where(mask, values.to(target.dtype), target))


def create_rng() -> np.random.Generator:
    """Create a NumPy generator seeded from torch's global CPU generator, so that the run's seed determines it."""
    return np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))


class TensorRng:
    """The methods of a NumPy generator that samplers use, on torch's global generator of `device`."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def random(self, count: int) -> Tensor:
        """Sample `count` float64 values uniformly from [0, 1)."""
        return torch.rand(count, dtype=torch.float64, device=self.device)

    def integers(self, stops: Tensor) -> Tensor:
        """Sample one integer uniformly from `range(stop)` for each element of `stops`, which is `[batch]`."""
        return (self.random(len(stops)) * stops).long()


def sample_uniform_where(rng: np.random.Generator | TensorRng, mask: Array) -> Array:
    """Return uniform samples from [0, 1) where the `[batch]` `mask` is true, and 0 elsewhere."""
    if type(mask) is not np.ndarray:
        return rng.random(len(mask)) * mask
    samples = np.zeros(len(mask))
    samples[mask] = rng.random(int(np.count_nonzero(mask)))
    return samples
