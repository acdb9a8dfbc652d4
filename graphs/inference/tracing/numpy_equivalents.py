"""NumPy equivalents of common torch functions, with the same signatures.

On a few hundred elements, the time of a call is its dispatch. NumPy's takes a third as long as torch's.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_ZERO = np.zeros((), np.float32)


def _apply_linear(inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return inputs @ weight.T + bias


def _clamp(array: np.ndarray, min: Any = None, max: Any = None) -> np.ndarray:
    # Two ufuncs are faster than `np.clip`.
    if min is not None:
        array = np.maximum(array, min)
    return array if max is None else np.minimum(array, max)


def _split(array: np.ndarray, sizes: Sequence[int], dim: int = 0) -> tuple[np.ndarray, ...]:
    leading_axes = (slice(None),) * (dim % array.ndim)
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple([array[*leading_axes, start:stop] for start, stop in bounds])


NUMPY_EQUIVALENTS: dict[Any, Callable[..., Any]] = {
    Tensor.add: operator.add,
    Tensor.sub: operator.sub,
    Tensor.mul: operator.mul,
    Tensor.div: operator.truediv,
    Tensor.remainder: operator.mod,
    Tensor.neg: operator.neg,
    Tensor.abs: operator.abs,
    Tensor.lt: operator.lt,
    Tensor.le: operator.le,
    Tensor.gt: operator.gt,
    Tensor.ge: operator.ge,
    Tensor.__eq__: operator.eq,
    Tensor.__and__: operator.and_,
    Tensor.__or__: operator.or_,
    Tensor.__invert__: operator.invert,
    Tensor.tanh: np.tanh,
    torch.tanh: np.tanh,
    Tensor.exp: np.exp,
    torch.logical_or: np.logical_or,
    torch.where: np.where,
    Tensor.__getitem__: operator.getitem,
    Tensor.clamp: _clamp,
    Tensor.split: _split,
    Tensor.split_with_sizes: _split,
    Tensor.reshape: np.ndarray.reshape,
    Tensor.float: lambda array: array.astype(np.float32),
    Tensor.all: lambda array, dim: np.logical_and.reduce(array, dim),
    Tensor.sum: lambda array, dim, keepdim=False: np.add.reduce(array, dim, keepdims=keepdim),
    Tensor.mean: lambda array, dim, keepdim=False: array.mean(dim, keepdims=keepdim),
    Tensor.argmax: lambda array, dim: array.argmax(dim),
    torch.cat: lambda arrays, dim=0: np.concatenate(arrays, dim),
    torch.stack: lambda arrays, dim=0: np.stack(arrays, dim),
    torch.addcmul: lambda base, left, right: base + left * right,
    functional.linear: _apply_linear,
    functional.relu: lambda array, inplace: np.maximum(array, _ZERO),
}
"""By torch function. An equivalent may reject a less common signature, or promote dtypes differently."""
