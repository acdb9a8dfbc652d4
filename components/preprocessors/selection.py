"""Selection of dimensions and keys from an observation, and the goal difference feature."""

from collections.abc import Sequence
from typing import Any

import torch
from gymnasium import Space, spaces

from components.base import Component, component
from components.preprocessors.encoding import Flatten, make_unbounded_vector_space, make_vector_space
from components.spaces import check_shape
from components.trees import Tree


def resolve_dimensions(dimensions: Sequence[Any], size: int) -> list[int]:
    """Validate `dimensions` as indices into a vector of length `size`, and convert negative indices to positive."""
    for dimension in dimensions:
        if not isinstance(dimension, int) or not -size <= dimension < size:
            raise ValueError(f"dimension {dimension!r} is outside the input, whose dimensions are 0 to {size - 1}")
    return [dimension % size for dimension in dimensions]


def select_dimensions(vector: torch.Tensor, dimensions: Sequence[int]) -> torch.Tensor:
    """Return `vector[..., dimensions]`, built from slices, which compile to contiguous loads instead of a gather."""
    intervals: list[list[int]] = []  # The start and stop of each run of consecutive dimensions.
    for dimension in dimensions:
        if intervals and intervals[-1][1] == dimension:
            intervals[-1][1] += 1
        else:
            intervals.append([dimension, dimension + 1])
    if not intervals:
        return vector[..., 0:0]
    slices = [vector[..., start:stop] for start, stop in intervals]
    return slices[0] if len(slices) == 1 else torch.cat(slices, -1)


@component
class Select(Component):
    """Keeps or drops dimensions of a vector, or keys of a Dict. Without `keep` or `drop`, it keeps all of them."""

    input: Space
    keep: list[int | str] | None = None
    """The dimensions or keys to keep, in output order."""
    drop: list[int | str] | None = None
    """The dimensions or keys to remove."""
    locate: list[int] | None = None
    """Input dimensions to look up. The attribute `located` lists the output indices of those that are kept."""

    def __attrs_post_init__(self) -> None:
        if self.keep is not None and self.drop is not None:
            raise ValueError("set either 'keep' or 'drop', not both")
        available, requested = self._resolve_selection()
        if self.keep is not None:
            self.kept = requested
        else:
            self.kept = [key for key in available if key not in requested]
        dimensions_to_locate = resolve_dimensions(self.locate or [], len(available))
        self.located = [self.kept.index(dimension) for dimension in dimensions_to_locate if dimension in self.kept]
        self.output_space = self._make_output_space()

    def _resolve_selection(self) -> tuple[list[Any], list[Any]]:
        """Return all keys or dimensions of the input, and those that `keep` or `drop` lists."""
        requested: list[Any] = self.keep or self.drop or []
        if isinstance(self.input, spaces.Dict):
            keys = list(self.input.keys())
            for key in requested:
                if key not in keys:
                    raise ValueError(f"the input has no key {key!r}; its keys are {', '.join(keys)}")
            return keys, requested
        if isinstance(self.input, spaces.Box) and len(self.input.shape) == 1:
            size = self.input.shape[0]
            return list(range(size)), resolve_dimensions(requested, size)
        raise ValueError(f"'input' must be a Dict or a Box with one axis, not {self.input}; flatten it first")

    def _make_output_space(self) -> Space:
        if isinstance(self.input, spaces.Dict):
            return spaces.Dict([(key, self.input[key]) for key in self.kept])
        assert isinstance(self.input, spaces.Box)
        return make_vector_space(self.input.low[self.kept], self.input.high[self.kept])

    def forward(self, value: Tree) -> Tree:
        """Return the kept keys of the dict `value`, or the kept dimensions of the vector `value` as floats."""
        if not isinstance(self.input, spaces.Box):
            return {key: value[key] for key in self.kept}
        check_shape(value, self.input.shape)
        return select_dimensions(value, self.kept).float()


@component
class GoalGap(Component):
    """Goal difference: adds the key `gap`, which is `desired_goal - achieved_goal`, to a goal observation."""

    input: spaces.Dict

    def __attrs_post_init__(self) -> None:
        if not {"achieved_goal", "desired_goal"} <= self.input.keys():
            keys = ", ".join(self.input)
            raise ValueError(f"'input' must have 'achieved_goal' and 'desired_goal', but its keys are {keys}")
        self.flatten = Flatten(input=self.input["desired_goal"])
        gap_space = make_unbounded_vector_space(self.flatten.size)
        self.output_space = spaces.Dict([*self.input.items(), ("gap", gap_space)])

    def forward(self, obs: dict[str, Tree]) -> dict[str, Tree]:
        """Return a copy of the dict `obs` with `gap`, the difference of the flattened goals, `[..., size]`."""
        return obs | {"gap": self.flatten(obs["desired_goal"]) - self.flatten(obs["achieved_goal"])}
