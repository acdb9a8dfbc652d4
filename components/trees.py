"""Nested values: dicts and tuples with arrays or tensors as leaves.

These functions run several times in every loop iteration. Torch's general pytree functions cost ten times as much.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Tree = Any
_CONTAINER_TYPES = (dict, tuple, list)


def map_tree(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    """Apply `function` to the corresponding leaves of `tree` and of `others`, which have its structure."""
    if not issubclass(type(tree), _CONTAINER_TYPES):  # `isinstance` takes twice as long when the answer is no.
        return function(tree, *others)
    if not isinstance(tree, dict):
        children = [map_tree(function, *group) for group in zip(tree, *others, strict=True)]
        return tree._make(children) if hasattr(tree, "_make") else tuple(children)
    if others:
        return {key: map_tree(function, child, *[other[key] for other in others]) for key, child in tree.items()}
    return {key: map_tree(function, child) for key, child in tree.items()}


def list_leaves(tree: Tree) -> list[Any]:
    """Return the leaves of `tree`, in the order in which `map_tree` visits them."""
    if not issubclass(type(tree), _CONTAINER_TYPES):
        return [tree]
    children = tree.values() if isinstance(tree, dict) else tree
    leaves = []
    for child in children:
        if issubclass(type(child), _CONTAINER_TYPES):
            leaves += list_leaves(child)
        else:
            leaves.append(child)
    return leaves


def zip_leaves(tree: Tree, other: Tree) -> list[tuple[Any, Any]]:
    """Return each leaf of `tree` paired with the value at the same position in `other`."""
    if not issubclass(type(tree), _CONTAINER_TYPES):
        return [(tree, other)]
    pairs: list[tuple[Any, Any]] = []
    map_tree(lambda *pair: pairs.append(pair), tree, other)
    return pairs


def tree_where(mask: Tensor, if_true: Tree, if_false: Tree) -> Tree:
    """Return `if_true` where the `[batch]` mask is set and `if_false` elsewhere. Leaves are `[batch, ...]`."""

    def select_leaf(true_leaf: Any, false_leaf: Any) -> Tensor:
        true_leaf = torch.as_tensor(true_leaf)
        false_leaf = torch.as_tensor(false_leaf)
        trailing_ndim = max(true_leaf.ndim, false_leaf.ndim) - mask.ndim
        return torch.where(mask.reshape(mask.shape + (1,) * trailing_ndim), true_leaf, false_leaf)

    return map_tree(select_leaf, if_true, if_false)
