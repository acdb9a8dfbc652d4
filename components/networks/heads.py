"""Policy heads: the map from network outputs to a distribution, for each type of action space."""

import math
from abc import ABC, abstractmethod
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from components import distributions
from components.preprocessors import ActionScaling
from components.spaces.checks import MAX_BOUND
from components.spaces.values import get_range, get_tensor_dtype
from components.trees import Tree

ContinuousFamily = Literal["squashed_normal", "normal", "multivariate_normal", "beta", "mixture"]
UNBOUNDED_FAMILIES = ("normal", "multivariate_normal", "mixture")
_MAX_CLASS_COUNT = 10_000


class Head(nn.Module, ABC):
    """Maps `size` network outputs to a distribution, and converts between that distribution's samples and actions."""

    size: int

    @abstractmethod
    def forward(self, outputs: Tensor) -> distributions.Distribution:
        """Return the distribution that `outputs`, `[..., size]`, parameterize."""

    @abstractmethod
    def to_action(self, sample: Tree) -> Tensor:
        """Convert `sample`, a value of the distribution, to an action with the shape and dtype of the space."""

    @abstractmethod
    def to_sample(self, action: Tensor) -> Tree:
        """Convert `action` to a value of the distribution. This is the inverse of `to_action`."""


def _replace_infinite_bounds(space: spaces.Box) -> spaces.Box:
    """Return `space`, with the finite bounds of `get_range` where it is unbounded."""
    is_unbounded = np.maximum(np.abs(space.low), np.abs(space.high)).astype(float) > MAX_BOUND
    if not is_unbounded.any():
        return space
    low, high = get_range(space)
    return spaces.Box(np.float32(low), np.float32(high), space.shape)


class ContinuousHead(Head):
    """A distribution of the type `family` for a Box of floats. Samples are flat, and scale the Box to [-1, 1].

    Samples of an unbounded family are clipped only when they are sent to the env. `expert_count` is the number of
    components of a mixture. Unless `std_from_state` is set, the log standard deviation is a parameter, not an output.
    """

    def __init__(
        self,
        space: spaces.Box,
        family: ContinuousFamily,
        expert_count: int,
        log_std_range: tuple[float, float],
        std_from_state: bool,
    ) -> None:
        super().__init__()
        self.family = family
        self.expert_count = expert_count if family == "mixture" else 1
        self.log_std_range = log_std_range
        if family in UNBOUNDED_FAMILIES:
            # These use the bounds only as a scale, so they also suit an unbounded Box.
            space = _replace_infinite_bounds(space)
        self.scaling = ActionScaling(action=space)
        mean_size = self.scaling.size * self.expert_count
        has_std_outputs = std_from_state or family == "beta"
        self.log_std = None if has_std_outputs else nn.Parameter(torch.zeros(mean_size))
        std_size = mean_size if has_std_outputs else 0
        # The extra outputs are the Cholesky factor's off-diagonal entries, or the mixture logits.
        extra_size = {"multivariate_normal": mean_size**2, "mixture": expert_count}.get(family, 0)
        self._split_sizes = [mean_size, std_size, extra_size]
        self.size = sum(self._split_sizes)

    def forward(self, outputs: Tensor) -> distributions.Distribution:
        mean, log_std, extra_outputs = outputs.split_with_sizes(self._split_sizes, -1)
        if self.family == "beta":
            # The first two groups of outputs are the concentrations here. Above 1, the density is unimodal.
            alpha = 1 + functional.softplus(mean)
            beta = 1 + functional.softplus(log_std)
            return distributions.Beta(alpha, beta, -1.0, 1.0)
        if self.log_std is not None:
            log_std = self.log_std.expand_as(mean)
        std = log_std.clamp(*self.log_std_range).exp()
        if self.family == "multivariate_normal":
            action_size = mean.shape[-1]
            off_diagonal = extra_outputs.unflatten(-1, (action_size, action_size)).tril(-1)
            return distributions.MultivariateNormal(mean, off_diagonal + std.diag_embed())
        if self.family == "mixture":
            expert_means = mean.unflatten(-1, (self.expert_count, -1))
            expert_stds = std.unflatten(-1, (self.expert_count, -1))
            return distributions.Mixture(extra_outputs, distributions.Normal(expert_means, expert_stds))
        normal = distributions.Normal(mean, std)
        return normal if self.family == "normal" else distributions.SquashedNormal(normal)

    def to_action(self, sample: Tensor) -> Tensor:
        return self.scaling(sample)

    def to_sample(self, action: Tensor) -> Tensor:
        return self.scaling.to_unit(action)


class CategoricalHead(Head):
    """One categorical distribution for each element of a Discrete, MultiDiscrete or integer Box action."""

    def __init__(self, space: Any) -> None:
        super().__init__()
        self.shape = space.shape
        self.dtype = get_tensor_dtype(space)
        low, high = (space.low, space.high) if isinstance(space, spaces.Box) else get_range(space)
        self.starts = np.ravel(low).tolist()
        ends = np.ravel(high).tolist()
        self.class_counts = [end - start + 1 for start, end in zip(self.starts, ends, strict=True)]
        self.size = sum(self.class_counts)
        if self.size > _MAX_CLASS_COUNT and isinstance(space, spaces.Box):
            raise ValueError(f"{space} needs more than {_MAX_CLASS_COUNT:,} categorical classes; use a Box of floats")

    def forward(self, outputs: Tensor) -> distributions.Distribution:
        element_logits = outputs.split(self.class_counts, -1)
        return distributions.Joint(tuple(map(distributions.Categorical, element_logits)))

    def to_action(self, sample: tuple[Tensor, ...]) -> Tensor:
        flat_action = torch.stack([index + start for index, start in zip(sample, self.starts, strict=True)], -1)
        return flat_action.reshape((*flat_action.shape[:-1], *self.shape)).to(self.dtype)

    def to_sample(self, action: Tensor) -> tuple[Tensor, ...]:
        flat_action = action.reshape(*action.shape[: action.ndim - len(self.shape)], -1).long()
        return tuple(element - start for element, start in zip(flat_action.unbind(-1), self.starts, strict=True))


class BernoulliHead(Head):
    """One Bernoulli distribution for each element of a MultiBinary or boolean action."""

    def __init__(self, space: Any) -> None:
        super().__init__()
        self.shape = space.shape
        self.dtype = get_tensor_dtype(space)
        self.size = math.prod(space.shape)

    def forward(self, outputs: Tensor) -> distributions.Distribution:
        return distributions.Bernoulli(outputs)

    def to_action(self, sample: Tensor) -> Tensor:
        return sample.reshape((*sample.shape[:-1], *self.shape)).to(self.dtype)

    def to_sample(self, action: Tensor) -> Tensor:
        return action.reshape(*action.shape[: action.ndim - len(self.shape)], -1)
