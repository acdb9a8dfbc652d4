"""The operations that lowering inserts between the calls of a spec."""

from typing import Any

import attrs
import torch
from gymnasium import Space
from torch import Tensor

from components.spaces import ShapeMismatchError, map_space, zeros
from components.trees import Tree, map_tree


@attrs.frozen
class CastToSpace:
    """Converts a value to a batch of elements of `space`."""

    space: Space
    template: Tree = attrs.field(default=attrs.Factory(lambda self: zeros(self.space), takes_self=True))
    """One element of `space`, which provides the shape and dtype of each leaf."""

    def __call__(self, value: Tree, num_envs: int) -> Tree:
        """Return a detached copy of `value` whose leaves are `[num_envs, *shape]`. Scalars are broadcast."""

        def cast_leaf(_: Space, template: Tensor, leaf: Any) -> Tensor:
            leaf = torch.as_tensor(leaf)
            shape = (num_envs, *template.shape)
            if leaf.ndim and leaf.shape != shape:
                batch_label = "batch" if leaf.shape[0] == num_envs else f"{num_envs} envs"
                raise ShapeMismatchError(leaf, [batch_label, *template.shape])
            if leaf.is_floating_point() and not template.is_floating_point():
                raise ValueError(f"the value has a floating-point dtype, but {self.space} does not")
            return leaf.detach().to(template.dtype).expand(shape).clone()

        return map_space(cast_leaf, self.space, self.template, value)


def select_masked_rows(value: Tree, *conditions: Any) -> Tree:
    """Index each `[num_envs, ...]` leaf of `value` by the envs where all `conditions` are true.

    A condition is a `[num_envs]` mask. Scalar conditions are ignored, and other leaves are returned unchanged.
    """
    masks = [condition.bool() for condition in conditions if isinstance(condition, Tensor) and condition.ndim]
    if not masks:
        return value
    mask = torch.stack(masks).all(0)

    def select_rows(leaf: Any) -> Any:
        is_per_env = isinstance(leaf, Tensor) and leaf.shape[:1] == mask.shape
        return leaf[mask] if is_per_env else leaf

    return map_tree(select_rows, value)
