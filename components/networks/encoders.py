"""Encoders from an observation to the feature vector that a network's fully connected layers take."""

import math
from typing import Any

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, all_positive, component, validate_range
from components.preprocessors.encoding import Flatten, join_vectors, make_unbounded_vector_space
from components.preprocessors.images import ImageLayout, is_image
from components.spaces import map_space, zeros
from components.trees import Tree, list_leaves, map_tree

_MAX_PIXEL_RANGE = 1e6
"""An image space with a wider range is treated as unbounded, and its pixels are not scaled."""
_MAX_FEATURE_MAP_SIDE = 8

_optional_all_positive = attrs.validators.optional(all_positive)


@component
class ConvEncoder(Component):
    """A convolutional network over an image or a stack of images, followed by one fully connected layer.

    Pixels are scaled from the bounds of `input` to [0, 1]. By default, each convolution halves the height and the
    width, until neither is above 8.
    """

    input: spaces.Box
    channels: list[int] | None = attrs.field(default=None, validator=_optional_all_positive)
    """The number of output channels of each convolution. By default 16, 32, and then 64."""
    kernels: list[int] | None = attrs.field(default=None, validator=_optional_all_positive)
    """The kernel size of each convolution. By default 4."""
    strides: list[int] | None = attrs.field(default=None, validator=_optional_all_positive)
    """The stride of each convolution. By default 2."""
    size: int = attrs.field(default=128, validator=validate_range(1_000_000))
    """The number of output features."""

    def __attrs_post_init__(self) -> None:
        self.layout = ImageLayout(self.input)
        self.pixel_min = float(self.input.low.min())
        self.pixel_range = float(self.input.high.max()) - self.pixel_min
        if not 0 < self.pixel_range < _MAX_PIXEL_RANGE:
            self.pixel_min = 0.0
            self.pixel_range = 1.0
        self.layers = self._build_convolutions()
        example_image = torch.zeros(1, self.layout.channel_count, self.layout.height, self.layout.width)
        feature_count = self.layers(example_image).numel()
        self.layers.extend([nn.Flatten(), nn.Linear(feature_count, self.size), nn.LayerNorm(self.size), nn.ReLU()])
        self.output_space = make_unbounded_vector_space(self.size)

    def _build_convolutions(self) -> nn.Sequential:
        longer_side = max(self.layout.height, self.layout.width)
        default_layer_count = max(1, math.ceil(math.log2(longer_side / _MAX_FEATURE_MAP_SIDE)))
        channels = self.channels or [min(16 * 2**index, 64) for index in range(default_layer_count)]
        kernels = self.kernels or [4] * len(channels)
        strides = self.strides or [2] * len(channels)
        if not len(channels) == len(kernels) == len(strides):
            raise ValueError(
                f"'kernels' and 'strides' must have the same length as 'channels' ({len(channels)}), "
                f"not {len(kernels)} and {len(strides)}"
            )
        layers = nn.Sequential()
        in_channels = self.layout.channel_count
        for out_channels, kernel_size, stride in zip(channels, kernels, strides, strict=True):
            padding = max(kernel_size - stride + 1, 0) // 2
            layers.extend([nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding), nn.ReLU()])
            in_channels = out_channels
        return layers

    def forward(self, image: Tensor) -> Tensor:
        """Return the features `[..., size]` of `image`, which may have any leading axes."""
        scaled_pixels = (self.layout.to_nchw(image).float() - self.pixel_min) / self.pixel_range
        return self.layers(scaled_pixels).float().reshape(*self.layout.get_batch_shape(image), self.size)


@component
class Encoder(Component):
    """Encodes a value of any space as one vector. Images go through a `ConvEncoder`, and other leaves are flattened."""

    input: Space
    keys: dict[str, nn.Module] = attrs.field(factory=dict)
    """Encoders for individual keys of a Dict space."""
    body: nn.Module | None = None
    """An encoder for the whole value. Here and in `keys`, any torch module works: its input has one batch axis."""

    def __attrs_post_init__(self) -> None:
        subspaces = _get_subspaces(self.input)
        for key in self.keys:
            if not isinstance(self.input, spaces.Dict) or key not in subspaces:
                raise ValueError(f"'keys' contains {key!r}, which is not a key of {self.input}")
        if self.body is not None and self.keys:
            raise ValueError("set either 'keys' or 'body', not both")
        # Exactly one of `body`, `whole` (a built-in encoder) and `parts` (one encoder per subspace) is set.
        self.parts: nn.ModuleList | None = None
        self.whole: nn.Module | None = None
        if self.body is None:
            self._build_default_encoders(subspaces)
        self.size = self._measure_output_size()
        self.output_space = make_unbounded_vector_space(self.size)

    @torch.no_grad()
    def _measure_output_size(self) -> int:
        """Encode one value in eval mode, in which batch norm accepts it and keeps its statistics."""
        flags = [(module, module.training) for module in self.modules()]
        size = self.eval()(zeros(self.input, 1)).shape[-1]
        for module, flag in flags:
            module.training = flag
        return size

    def _build_default_encoders(self, subspaces: dict[Any, Space]) -> None:
        if isinstance(self.input, spaces.Box) and is_image(self.input):
            self.whole = ConvEncoder(input=self.input)
        elif self.keys or any(list_leaves(map_space(is_image, self.input))):
            self._part_keys = list(subspaces)
            self.parts = nn.ModuleList(
                Encoder(input=subspace, body=self.keys.get(key)) for key, subspace in subspaces.items()
            )
        else:
            self.whole = Flatten(input=self.input)

    def forward(self, value: Tree) -> Tensor:
        """Return the features `[..., size]` of `value`, which may have any leading axes."""
        whole = self.whole  # Looking up a submodule is slow, so it is done once.
        if whole is not None:
            return whole(value)
        if self.parts is not None:
            return join_vectors([part(value[key]) for key, part in zip(self._part_keys, self.parts, strict=True)])
        assert self.body is not None
        batch_ndims = list_leaves(map_space(lambda space, leaf: leaf.ndim - len(space.shape), self.input, value))
        first_leaf = list_leaves(map_space(lambda _, leaf: leaf, self.input, value))[0]
        batch_shape = first_leaf.shape[: batch_ndims[0]]
        batch_size = math.prod(batch_shape)  # It is symbolic during export, and `int` would make it a constant.
        flat_batch = map_tree(lambda leaf: leaf.reshape(batch_size, *leaf.shape[len(batch_shape) :]), value)
        return self.body(flat_batch).float().reshape(*batch_shape, -1)


def _get_subspaces(space: Space) -> dict[Any, Space]:
    """Return the subspaces of a Dict by key, or those of a Tuple by index. Other spaces have none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return {}
