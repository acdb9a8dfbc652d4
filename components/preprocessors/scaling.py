"""Normalization and scaling of observations, rewards and actions."""

from typing import Any

import attrs
import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, component, optional_positive, positive, unit_interval
from components.preprocessors.encoding import Flatten, make_vector_space
from components.preprocessors.images import is_image
from components.spaces import check_shape, get_bounds, map_space, require_same_shape
from components.trees import Tree, list_leaves


@component
class RunningNormalizer(Component):
    """Flattens a value and standardizes it with a running mean and variance.

    Only `update` changes the statistics, so evaluation never does.
    """

    input: Space
    clip: float | None = attrs.field(default=10.0, validator=optional_positive)
    """The maximum absolute output, in standard deviations."""
    input_clip: float | None = attrs.field(default=None, validator=optional_positive)
    """The maximum absolute input, so that one outlier cannot dominate the statistics."""
    min_std: float = attrs.field(default=1e-2, validator=positive)
    """A lower bound on the standard deviation."""
    momentum: float = attrs.field(default=1.0, validator=unit_interval)
    """The maximum weight of the previous statistics in an update. At 1, all samples so far have equal weight."""

    def __attrs_post_init__(self) -> None:
        self.flatten = Flatten(input=self.input)
        size = self.flatten.size
        output_bound = np.full(size, self.clip or np.inf)
        self.output_space = make_vector_space(-output_bound, output_bound)
        # In float32, a new sample would no longer change the mean after a few million samples.
        self.mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.ones(size, dtype=torch.float64))
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))

    @property
    def std(self) -> Tensor:
        """The running standard deviation `[size]` in float32, at least `min_std`."""
        return self.variance.float().sqrt().clamp(min=self.min_std)

    def _flatten_and_clip(self, value: Tree) -> Tensor:
        flat_value = self.flatten(value)
        return flat_value if self.input_clip is None else flat_value.clamp(-self.input_clip, self.input_clip)

    def forward(self, value: Tree) -> Tensor:
        """Return `(value - mean) / std` as `[..., size]`, clipped to `clip`."""
        standardized = (self._flatten_and_clip(value) - self.mean.float()) / self.std
        return standardized if self.clip is None else standardized.clamp(-self.clip, self.clip)

    def restore(self, standard: Tensor) -> Tensor:
        """Denormalize the standardized vector `standard`, `[..., size]`: return `standard * std + mean`."""
        return standard * self.std + self.mean.float()

    def update(self, value: Tree, exclude: Tensor | None = None) -> None:
        """Update the running statistics with the batch `value`, except where the mask `exclude` is set.

        All leading axes of `value` are batch axes, and `exclude` has their shape.
        """
        flat_value = self._flatten_and_clip(value).detach().double()
        samples = flat_value.flatten(0, -2) if flat_value.ndim > 1 else flat_value[None]
        if exclude is None:
            self.count.add_(len(samples))
            batch_weight = (len(samples) / self.count).clamp(min=1 - self.momentum)
            batch_mean = samples.mean(0)
            batch_variance = (samples - batch_mean).square().mean(0)
        else:
            require_same_shape(exclude, flat_value[..., 0])
            is_included = ~exclude.reshape(-1, 1)
            sample_count = is_included.sum()
            self.count.add_(sample_count)
            batch_weight = (self.count.reciprocal() * sample_count).clamp(min=1 - self.momentum)
            batch_weight = batch_weight.where(sample_count > 0, 0)
            divisor = sample_count.clamp(min=1)
            batch_mean = samples.where(is_included, 0).sum(0) / divisor
            batch_variance = (samples - batch_mean).square().where(is_included, 0).sum(0) / divisor
        delta = batch_mean - self.mean
        previous_term = (1 - batch_weight) * (self.variance + batch_weight * delta.square())
        self.variance.copy_(previous_term + batch_weight * batch_variance)
        self.mean.add_(batch_weight * delta)


@component
class ObservationNormalizer(Component):
    """A `RunningNormalizer` for the non-image leaves of an observation. Images are unchanged, for a `ConvEncoder`."""

    input: Space
    clip: float | None = attrs.field(default=10.0, validator=optional_positive)
    """The maximum absolute output, in standard deviations."""
    input_clip: float | None = attrs.field(default=None, validator=optional_positive)
    """The maximum absolute input, so that one outlier cannot dominate the statistics."""

    def __attrs_post_init__(self) -> None:
        leaf_spaces = list_leaves(map_space(lambda leaf_space: leaf_space, self.input))
        self._image_mask = [is_image(leaf_space) for leaf_space in leaf_spaces]
        output_spaces, non_image_spaces = self._partition_leaves(leaf_spaces)
        self.others: RunningNormalizer | None = None
        if non_image_spaces:
            self.others = RunningNormalizer(
                input=spaces.Tuple(non_image_spaces), clip=self.clip, input_clip=self.input_clip
            )
            output_spaces.append(self.others.output_space)
        self.output_space = output_spaces[0] if len(output_spaces) == 1 else spaces.Tuple(output_spaces)

    def _partition_leaves(self, leaves: list[Any]) -> tuple[list[Any], list[Any]]:
        """Split `leaves`, which are in the order of the input space, into the images and the rest."""
        pairs = list(zip(leaves, self._image_mask, strict=True))
        images = [leaf for leaf, is_image_leaf in pairs if is_image_leaf]
        non_images = [leaf for leaf, is_image_leaf in pairs if not is_image_leaf]
        return images, non_images

    def _partition_observation(self, obs: Tree) -> tuple[list[Tensor], list[Tensor]]:
        return self._partition_leaves(list_leaves(map_space(lambda _, leaf: leaf, self.input, obs)))

    def forward(self, obs: Tree) -> Tree:
        """Return the images of `obs` and then one normalized vector, as a tuple if there is more than one result."""
        outputs, non_images = self._partition_observation(obs)
        if self.others is not None:
            outputs.append(self.others(non_images))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def update(self, obs: Tree, exclude: Tensor | None = None) -> None:
        """Update the statistics with the non-image leaves of the batch `obs`, except where `exclude` is set."""
        if self.others is not None:
            _, non_images = self._partition_observation(obs)
            self.others.update(non_images, exclude)


@component
class RewardScaling(Component):
    """Scales and clips rewards. Once `track` is called, it also divides them by the standard deviation of returns."""

    scale: float = attrs.field(default=1.0, validator=positive)
    """The factor that multiplies each reward."""
    clip: float | None = attrs.field(default=None, validator=optional_positive)
    """The maximum absolute reward, after scaling."""
    gamma: float = attrs.field(default=0.99, validator=unit_interval)
    """The discount factor of the tracked returns."""

    def __attrs_post_init__(self) -> None:
        self.returns = RunningNormalizer(input=spaces.Box(-np.inf, np.inf, ()), min_std=1e-8)

    def track(self, total: Tensor, reward: Tensor, *, discard: Tensor | None = None) -> Tensor:
        """Return `gamma * total + reward`, `[num_envs]`, and add it to the statistics. Keep `total` in `state`.

        The statistics exclude the envs whose step is discarded.
        """
        discounted_return = self.gamma * total + reward
        self.returns.update(discounted_return, discard)
        return discounted_return

    def forward(self, reward: Tensor) -> Tensor:
        """Return `scale * reward / std`, clipped to `clip`. While the returns have no variance, `std` is 1."""
        return_std = torch.where(self.returns.variance[0] > 1e-12, self.returns.std[0], 1)
        scaled_reward = self.scale * reward / return_std
        return scaled_reward if self.clip is None else scaled_reward.clamp(-self.clip, self.clip)


@component
class ActionScaling(Component):
    """An affine map, per dimension, from [-1, 1] to the bounds of a Box."""

    action: Space
    """The action space: a Box of floats with finite bounds."""

    def __attrs_post_init__(self) -> None:
        low, high = get_bounds(self.action)
        self.output_space = self.action
        self.size = low.numel()
        self.center = nn.Buffer((high + low) / 2, persistent=False)
        self.half_range = nn.Buffer((high - low) / 2, persistent=False)

    def forward(self, unit: Tensor) -> Tensor:
        """Map the flat vector `unit`, `[..., size]` in [-1, 1], to an action with the shape of the Box."""
        check_shape(unit, [self.size])
        center = self.center
        unflattened = unit if center.ndim == 1 else unit.reshape((*unit.shape[:-1], *center.shape))
        return torch.addcmul(center, self.half_range, unflattened)

    def to_unit(self, action: Tensor) -> Tensor:
        """Map `action` to a flat vector `[..., size]` in [-1, 1]. A dimension with equal bounds maps to 0."""
        check_shape(action, self.center.shape)
        unit = (action - self.center) / self.half_range.clamp(min=1e-12)
        return unit.reshape(*action.shape[: action.ndim - self.center.ndim], self.size)
