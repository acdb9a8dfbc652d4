"""Finding the components and tensors inside a component."""

import copy
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from torch import Tensor, nn

from components.protocols import Stageable, is_built_in
from components.trees import list_leaves

_MODULE_INTERNALS = frozenset(vars(nn.Module()))
_COPYABLE_TYPES = (bool, int, float, str, type(None), np.generic, np.ndarray, list, dict, set, deque, Tensor)


def get_attributes(instance: Any) -> dict[str, Any]:
    """Return the attributes of `instance`, without a torch module's internals and non-persistent buffers."""
    attributes = dict(getattr(instance, "__dict__", {}))
    if isinstance(instance, nn.Module):
        non_persistent_names = instance._non_persistent_buffers_set
        buffers = {name: buffer for name, buffer in instance._buffers.items() if name not in non_persistent_names}
        attributes = {name: value for name, value in attributes.items() if name not in _MODULE_INTERNALS}
        attributes = instance._parameters | buffers | instance._modules | attributes
    if attrs.has(type(instance)):
        attributes |= {field.name: getattr(instance, field.name, None) for field in attrs.fields(type(instance))}
    return attributes


def is_component(value: object) -> bool:
    """Return whether `value` is an attrs instance or a torch module, either of which can be a component."""
    return isinstance(value, nn.Module) or attrs.has(type(value))


def walk_components(roots: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    """Yield every tensor and component under `roots` once, with its dotted path.

    A root keeps its own name as its path, even where another root refers to it.
    """
    for path, value in _walk_attributes(roots):
        if isinstance(value, Tensor) or is_component(value):
            yield path, value


def _walk_attributes(roots: Mapping[str, object]) -> Iterator[tuple[str, Any]]:
    visited_ids = {id(root) for root in roots.values()}

    def visit(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        yield path, value
        children: Any = ()
        if is_component(value):
            children = get_attributes(value).items()
            if _stores_experience(value):  # Its tensors are not weights: its `state_dict` has them on any device.
                children = [(name, child) for name, child in children if not _holds_tensors(child)]
        elif isinstance(value, dict):
            children = value.items()
        elif isinstance(value, list | tuple):
            children = enumerate(value)
        for key, child in children:
            if id(child) not in visited_ids:
                visited_ids.add(id(child))
                yield from visit(f"{path}.{key}", child)

    for name, root in roots.items():
        yield from visit(name, root)


def _stores_experience(component: object) -> bool:
    return not isinstance(component, nn.Module) and is_built_in(component) and isinstance(component, Stageable)


def _holds_tensors(value: object) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in list_leaves(value))


def collect_named_tensors(roots: Mapping[str, object]) -> dict[str, Tensor]:
    """Return every parameter, persistent buffer and tensor attribute under `roots`, by dotted path."""
    return {path: value for path, value in walk_components(roots) if isinstance(value, Tensor)}


def find_uncopyable(roots: Mapping[str, object]) -> dict[int, Any]:
    """Return the values under `roots` that cannot be copied, such as open files, by `id`.

    Passed as the memo of `copy.deepcopy`, the result makes the copy share them.
    """
    uncopyable = {}
    for _, value in _walk_attributes(roots):
        if not isinstance(value, _COPYABLE_TYPES) and not is_component(value):
            try:
                copy.copy(value)
            except TypeError:
                uncopyable[id(value)] = value
    return uncopyable
