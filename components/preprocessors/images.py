"""Transforms of images: grayscale or color, channels first or last, single or stacked. All preserve the dtype."""

import math
from typing import Any

import attrs
import torch
from gymnasium import Space, spaces
from gymnasium.vector.utils import batch_space
from torch import Tensor
from torch.nn import functional

from components.base import Component, all_positive, component, non_negative, validate_range
from components.spaces import check_shape
from components.trees import Tree, map_tree, tree_where

_MIN_IMAGE_SIDE = 16
_LUMA_WEIGHTS = (0.299, 0.587, 0.114)


class ImageLayout:
    """The height, width and channel axes of an image space, inferred from its shape.

    Height and width are the pair of adjacent axes whose smaller size is largest; the last pair wins a tie. All other
    axes are channels. `height_axis` and `width_axis` are negative, so that they also index a batch of images.
    """

    def __init__(self, space: spaces.Box) -> None:
        shape = space.shape
        if len(shape) < 2:
            raise ValueError(f"'input' must be an image, with a height and a width, not {space}")
        self.shape = shape
        self.height_axis = max(range(-len(shape), -1), key=lambda axis: (min(shape[axis], shape[axis + 1]), axis))
        self.width_axis = self.height_axis + 1
        self.height = shape[self.height_axis]
        self.width = shape[self.width_axis]
        self.channel_count = math.prod(shape) // (self.height * self.width)

    def get_batch_shape(self, image: Tensor) -> torch.Size:
        """Return the leading axes of `image`, `[..., *shape]`."""
        return image.shape[: -len(self.shape)]

    def to_nchw(self, image: Tensor) -> Tensor:
        """Rearrange `image`, `[..., *shape]`, to `[batch, channels, height, width]`, merging its leading axes."""
        check_shape(image, self.shape)
        channels_first = image.movedim((self.height_axis, self.width_axis), (-2, -1))
        return channels_first.reshape(-1, self.channel_count, self.height, self.width)

    def get_resized_shape(self, height: int, width: int) -> list[int]:
        """Return the shape of an image that has this layout and the size `height` by `width`."""
        shape = list(self.shape)
        shape[self.height_axis] = height
        shape[self.width_axis] = width
        return shape


def is_image(space: Space) -> bool:
    """Return whether `space` is a Box with a height and a width of at least 16, and bounds within [0, 255]."""
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return False
    layout = ImageLayout(space)
    if min(layout.height, layout.width) < _MIN_IMAGE_SIDE:
        return False
    return bool(space.low.min() >= 0 and space.high.max() <= 255)


def _make_image_space(source_space: Any, shape: list[int]) -> spaces.Box:
    """Return a Box of `shape` with the pixel range and the dtype of `source_space`."""
    return spaces.Box(source_space.low.min(), source_space.high.max(), shape, source_space.dtype)


def _restore_dtype(pixels: Tensor, source_image: Tensor) -> Tensor:
    """Round the float `pixels` to the dtype of `source_image`, if that is an integer type."""
    return pixels if source_image.is_floating_point() else pixels.round().to(source_image.dtype)


def _find_color_axis(layout: ImageLayout) -> int | None:
    """Return the axis of size 3 that follows the width, or else precedes the height, if there is one."""
    for axis in (layout.width_axis + 1, layout.height_axis - 1):
        if -len(layout.shape) <= axis < 0 and layout.shape[axis] == 3:
            return axis
    return None


@component
class Grayscale(Component):
    """Converts an RGB image to luma, and removes its color axis. An image without a color axis is unchanged."""

    input: spaces.Box

    def __attrs_post_init__(self) -> None:
        self.color_axis = _find_color_axis(ImageLayout(self.input))
        output_shape = list(self.input.shape)
        if self.color_axis is not None:
            del output_shape[self.color_axis]
        self.output_space = _make_image_space(self.input, output_shape)

    def forward(self, image: Tensor) -> Tensor:
        """Return the luma of `image`, in the same dtype."""
        check_shape(image, self.input.shape)
        if self.color_axis is None:
            return image
        channels_last = image.movedim(self.color_axis, -1).float()
        luma = (channels_last * torch.tensor(_LUMA_WEIGHTS)).sum(-1)
        return _restore_dtype(luma, image)


@component
class Resize(Component):
    """Resizes an image by area averaging: each output pixel is the mean of the input pixels that it covers."""

    input: spaces.Box
    size: tuple[int, int] = attrs.field(validator=all_positive)
    """The output height and width, in pixels."""

    def __attrs_post_init__(self) -> None:
        self.layout = ImageLayout(self.input)
        self.output_space = _make_image_space(self.input, self.layout.get_resized_shape(*self.size))

    def forward(self, image: Tensor) -> Tensor:
        """Return `image` resized to `size`, with the same axis order and dtype."""
        pooled = functional.adaptive_avg_pool2d(self.layout.to_nchw(image).float(), self.size)
        spatial_axes = (self.layout.height_axis, self.layout.width_axis)
        non_spatial_shape = image.movedim(spatial_axes, (-2, -1)).shape[:-2]
        resized = pooled.reshape(*non_spatial_shape, *self.size).movedim((-2, -1), spatial_axes)
        return _restore_dtype(resized, image)


@component
class Crop(Component):
    """Removes `top`, `bottom`, `left` and `right` pixels from the edges of an image."""

    input: spaces.Box
    top: int = attrs.field(default=0, validator=non_negative)
    bottom: int = attrs.field(default=0, validator=non_negative)
    left: int = attrs.field(default=0, validator=non_negative)
    right: int = attrs.field(default=0, validator=non_negative)

    def __attrs_post_init__(self) -> None:
        self.layout = ImageLayout(self.input)
        self.height = self.layout.height - self.top - self.bottom
        self.width = self.layout.width - self.left - self.right
        if min(self.height, self.width) < 1:
            raise ValueError(
                f"the crop removes every pixel: 'top' + 'bottom' must be less than the height ({self.layout.height}), "
                f"and 'left' + 'right' less than the width ({self.layout.width})"
            )
        self.output_space = _make_image_space(self.input, self.layout.get_resized_shape(self.height, self.width))

    def forward(self, image: Tensor) -> Tensor:
        """Return a cropped view of `image`."""
        check_shape(image, self.input.shape)
        cropped_rows = image.narrow(self.layout.height_axis, self.top, self.height)
        return cropped_rows.narrow(self.layout.width_axis, self.left, self.width)


@component
class FrameStack(Component):
    """Stacks the latest values of any space along a new axis, oldest first.

    An episode starts with copies of its first frame. Keep the stack in `state`. Store single frames in the replay, and
    set the sampler's `frames` to stack them again.
    """

    input: Space
    frames: int = attrs.field(default=4, validator=validate_range(1000))
    """The number of frames in the stack."""

    def __attrs_post_init__(self) -> None:
        self.output_space = batch_space(self.input, self.frames)

    def forward(self, stack: Tree, frame: Tree, *, first: Tensor) -> Tree:
        """Append `frame`, `[num_envs, ...]`, to `stack`, `[num_envs, frames, ...]`, and drop the oldest frame."""

        def push_frame(stack_leaf: Tensor, frame_leaf: Tensor) -> Tensor:
            return tree_where(first, frame_leaf[:, None], torch.cat([stack_leaf[:, 1:], frame_leaf[:, None]], 1))

        return map_tree(push_frame, stack, frame)
