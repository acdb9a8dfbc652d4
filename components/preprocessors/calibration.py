"""Scaling of a learner's observations and rewards, which is exactly the identity at ordinary magnitudes."""

from collections.abc import Mapping
from typing import Any

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, component, non_negative, positive
from components.introspection import walk_components
from components.preprocessors.images import is_image
from components.spaces import check_shape, map_space
from components.trees import Tree, list_leaves

_CALIBRATION_BATCH_COUNT = 100
_MAX_SCALED_REWARD = 10
_MIN_SCALE = 1e-20


def _make_identity_statistics(shape: tuple[int, ...], batch_count: int) -> Tensor:
    """Return `[3, *shape]`: each element's center, its scale, and the number of batches in which it was nonzero."""
    return torch.stack([torch.zeros(shape), torch.ones(shape), torch.full(shape, float(batch_count))])


class _AffineScale(nn.Module):
    """Computes `(value - center) / scale`, with statistics of the shape `shape`.

    It is the identity while the largest absolute value lies between `min_magnitude` and `max_magnitude`.
    """

    def __init__(self, shape: tuple[int, ...], min_magnitude: float, max_magnitude: float) -> None:
        super().__init__()
        self.min_magnitude = min_magnitude
        self.max_magnitude = max_magnitude
        # A single buffer, because each one is a separate argument of a compiled kernel.
        self.statistics = nn.Buffer(_make_identity_statistics(shape, 0))

    def forward(self, value: Tensor) -> Tensor:
        # The reciprocal is a new tensor, so a later `update` does not invalidate the autograd graph.
        return (value - self.statistics[0]) * self.statistics[1].reciprocal()

    def update(self, low: Tensor, high: Tensor, new_center: Tensor, new_scale: Tensor) -> None:
        """Adopt `new_center` and `new_scale` where a batch's range, from `low` to `high`, requires it."""
        center, scale, batch_count = self.statistics.unbind()
        magnitude = torch.maximum(-low, high)
        is_tiny = magnitude.max() < self.min_magnitude
        is_first = (batch_count.max() == 0) & (magnitude > 0)
        overflows = torch.maximum(center - low, high - center) > self.max_magnitude * scale
        # An amplification stays revocable: values that start tiny may grow later.
        is_adjustable = (batch_count < _CALIBRATION_BATCH_COUNT) | (scale < 1)
        should_update = (is_first & is_tiny) | (overflows & is_adjustable)
        is_extreme = (is_tiny & (magnitude > 0)) | (magnitude > self.max_magnitude)
        center = torch.where(should_update, new_center.where(is_extreme, 0), center)
        scale = torch.where(should_update, new_scale.clamp(min=_MIN_SCALE).where(is_extreme, 1), scale)
        batch_count = (batch_count + (magnitude > 0)).clamp(max=_CALIBRATION_BATCH_COUNT)
        self.statistics.copy_(torch.stack([center, scale, batch_count]))


def get_identity_statistics(roots: Mapping[str, object]) -> dict[str, Tensor]:
    """Return, by tensor path, the statistics that fix each scaler under `roots` at the identity.

    They suit networks that were trained without a scaler.
    """
    return {
        f"{path}.statistics": _make_identity_statistics(scale.statistics.shape[1:], _CALIBRATION_BATCH_COUNT)
        for path, scale in walk_components(roots)
        if isinstance(scale, _AffineScale)
    }


def _is_scalable(leaf_space: Space) -> bool:
    """Return whether `leaf_space` is a numeric Box and no image, which an encoder scales from its bounds."""
    if not isinstance(leaf_space, spaces.Box) or is_image(leaf_space):
        return False
    return leaf_space.dtype != bool and leaf_space.low.size > 0


@component
class ObservationScaler(Component):
    """Maps observation elements of extreme magnitude to about [-1, 1], and leaves all others exactly unchanged.

    An element's map is set from the first 100 batches in which it is nonzero. After that it changes only if an
    amplified element exceeds `max_magnitude`. Networks share one instance through their option `scaler`.
    """

    input: Space
    min_magnitude: float = attrs.field(default=0.01, validator=non_negative)
    """Amplify a Box whose elements are all below this absolute value in the first batch. 0 disables that."""
    max_magnitude: float = attrs.field(default=100.0, validator=positive)
    """Scale an element that exceeds this absolute value."""

    def __attrs_post_init__(self) -> None:
        self._leaf_spaces: list[Any] = list_leaves(map_space(lambda leaf_space: leaf_space, self.input))
        self._leaf_scales = [
            _AffineScale(space.shape, self.min_magnitude, self.max_magnitude) if _is_scalable(space) else None
            for space in self._leaf_spaces
        ]
        self.scales = nn.ModuleList(scale for scale in self._leaf_scales if scale is not None)

    def forward(self, obs: Tree) -> Tree:
        """Return `obs`, which may have any leading axes, with its Box leaves scaled."""
        leaf_scales = iter(self._leaf_scales)

        def scale_leaf(leaf_space: Any, leaf: Tensor) -> Tensor:
            scale = next(leaf_scales)
            if scale is None:
                return leaf
            check_shape(leaf, leaf_space.shape)
            return scale(leaf)

        return map_space(scale_leaf, self.input, obs)

    @torch.no_grad()
    def calibrate(self, obs: Tree) -> None:
        """Update the scaling from the batch `obs`. All of its leading axes are batch axes."""
        leaves = list_leaves(map_space(lambda _, leaf: leaf, self.input, obs))
        for leaf_space, scale, leaf in zip(self._leaf_spaces, self._leaf_scales, leaves, strict=True):
            if scale is None:
                continue
            check_shape(leaf, leaf_space.shape)
            samples = leaf.float().reshape(-1, *leaf_space.shape)
            low = samples.amin(0)
            high = samples.amax(0)
            half_range = torch.where(high > low, (high - low) / 2, high.abs())
            scale.update(low, high, (high + low) / 2, half_range)


@component
class RewardScaler(Component):
    """Divides rewards of extreme magnitude by their typical size, and leaves all others exactly unchanged.

    The divisor is set from the first 100 batches with a nonzero reward. After that it changes only if an amplified
    reward exceeds `max_magnitude`.
    """

    min_magnitude: float = attrs.field(default=0.001, validator=non_negative)
    """Amplify rewards that are all below this absolute value in the first nonzero batch. 0 disables that."""
    max_magnitude: float = attrs.field(default=1000.0, validator=positive)
    """Scale rewards if one exceeds this absolute value."""
    bound: float | None = None
    """The critic's `bound`. If it is set, it fixes the scale of the values, and rewards are never scaled."""

    def __attrs_post_init__(self) -> None:
        self.scale = _AffineScale((), self.min_magnitude, self.max_magnitude)

    def forward(self, reward: Tensor) -> Tensor:
        """Convert `reward`, or a return, from the env's units to the critic's."""
        return self.scale(reward)

    def restore(self, value: Tensor) -> Tensor:
        """Convert `value` from the critic's units to the env's."""
        return value * self.scale.statistics[1].clone()

    @torch.no_grad()
    def calibrate(self, reward: Tensor) -> None:
        """Update the divisor from the batch `reward`."""
        if self.bound is not None:
            return
        magnitudes = reward.float().abs()
        largest = magnitudes.max()
        # The mean alone would be too small for sparse rewards.
        divisor = torch.maximum(magnitudes.mean(), largest / _MAX_SCALED_REWARD)
        self.scale.update(-largest, largest, torch.zeros(()), divisor)
