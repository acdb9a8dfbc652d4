"""Encoding of the values of any space as flat float vectors."""

from typing import Any

import attrs
import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, all_positive, component
from components.spaces import check_shape, map_space
from components.trees import Tree, list_leaves


def make_vector_space(low: Any, high: Any) -> spaces.Box:
    """Return a float32 Box with the bounds `low` and `high`. Bounds outside the range of float32 become infinite."""
    with np.errstate(over="ignore"):
        return spaces.Box(np.asarray(low, np.float32), np.asarray(high, np.float32))


def make_unbounded_vector_space(size: int) -> spaces.Box:
    """Return a float32 Box of shape `[size]` with infinite bounds."""
    return make_vector_space(np.full(size, -np.inf), np.full(size, np.inf))


def _get_encoded_bounds(leaf_space: Any) -> np.ndarray:
    """Return the lower and upper bounds of the result of `_encode_leaf`, as `[2, size]`."""
    if isinstance(leaf_space, spaces.Box):
        return np.stack([leaf_space.low.ravel(), leaf_space.high.ravel()]).astype(float)
    if isinstance(leaf_space, spaces.Discrete | spaces.MultiDiscrete):
        size = int(spaces.flatdim(leaf_space))
    else:
        size = int(np.prod(leaf_space.shape))
    return np.stack([np.zeros(size), np.ones(size)])


def _encode_leaf(leaf_space: Any, value: Tensor) -> Tensor:
    """Encode `value`, `[..., *leaf_space.shape]`, as floats `[..., size]`. Discrete values become one-hot."""
    check_shape(value, leaf_space.shape)
    event_ndim = len(leaf_space.shape)
    flat_value = value if event_ndim == 1 else value.reshape(*value.shape[: value.ndim - event_ndim], -1)
    # The exact type test is a fast path: `isinstance` is slow on abstract classes.
    if type(leaf_space) is spaces.Box or not isinstance(leaf_space, spaces.Discrete | spaces.MultiDiscrete):
        return flat_value.float()
    class_counts = np.ravel(leaf_space.n if isinstance(leaf_space, spaces.Discrete) else leaf_space.nvec).tolist()
    starts = np.ravel(leaf_space.start).tolist()
    class_ranges = [torch.arange(start, start + count) for start, count in zip(starts, class_counts, strict=True)]
    one_hot_masks = [flat_value[..., index, None] == classes for index, classes in enumerate(class_ranges)]
    return torch.cat(one_hot_masks, -1).float()


def join_vectors(vectors: list[Tensor]) -> Tensor:
    """Concatenate `vectors` along the last axis, broadcasting their leading axes."""
    if len(vectors) == 1:
        return vectors[0]
    # `torch.broadcast_shapes` would import SymPy, which takes a second, and NumPy's would fix an export's batch size.
    batch_shape = torch.broadcast_tensors(*[vector[..., :0] for vector in vectors])[0].shape[:-1]
    return torch.cat([vector.expand(*batch_shape, -1) for vector in vectors], -1)


@component
class Flatten(Component):
    """Encodes a value of any space, nested or not, as one float vector. Discrete values become one-hot."""

    input: Space

    def __attrs_post_init__(self) -> None:
        leaf_bounds = list_leaves(map_space(_get_encoded_bounds, self.input))
        low, high = np.concatenate(leaf_bounds, axis=1)
        self.output_space = make_vector_space(low, high)
        self.size = len(low)

    def forward(self, value: Tree) -> Tensor:
        """Return the encoding `[..., size]` of `value`, with its leaves in the order of the space."""
        return join_vectors(list_leaves(map_space(_encode_leaf, self.input, value)))


@component
class OneHot(Flatten):
    """Encodes a Discrete value as a one-hot vector, or a MultiDiscrete value as concatenated one-hot vectors."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.input, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"'input' must be Discrete or MultiDiscrete, not {self.input}")
        super().__attrs_post_init__()


@component
class Concatenate(Component):
    """Flattens several values and concatenates them, broadcasting their leading axes."""

    inputs: list[Space]
    """The space of each value."""
    gains: list[float] | None = attrs.field(default=None, validator=attrs.validators.optional(all_positive))
    """Scale factor for each input.

    Values above 1 give a low-dimensional input, such as the skill, more influence early in training.
    """

    def __attrs_post_init__(self) -> None:
        gains = self.gains or [1.0] * len(self.inputs)
        if len(gains) != len(self.inputs):
            raise ValueError(f"'gains' must have the same length as 'inputs' ({len(self.inputs)}), not {len(gains)}")
        self.flatten = Flatten(input=spaces.Tuple(self.inputs))
        self.size = self.flatten.size
        input_sizes = [Flatten(input=space).size for space in self.inputs]
        element_gains = np.repeat(np.array(gains, np.float32), input_sizes)
        self.element_gains = nn.Buffer(torch.from_numpy(element_gains), persistent=False)
        unscaled_space = self.flatten.output_space
        low = unscaled_space.low.astype(float) * element_gains
        high = unscaled_space.high.astype(float) * element_gains
        self.output_space = make_vector_space(low, high)

    def forward(self, *values: Tree) -> Tensor:
        """Return the scaled concatenation `[..., size]` of `values`, which has one value per space in `inputs`."""
        if len(values) != len(self.inputs):
            raise ValueError(f"expected {len(self.inputs)} values, one for each of 'inputs', got {len(values)}")
        return self.flatten(values) * self.element_gains
