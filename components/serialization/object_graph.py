"""Traversing the objects that some components or envs refer to."""

import functools
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
from torch import nn

from components.introspection import get_attributes
from components.serialization import type_checks
from components.serialization.names import CONSTRUCTOR_ARGUMENTS
from components.serialization.state import StateError
from components.serialization.type_checks import SCALAR_TYPES

ObjectPath = tuple[str, ...]
"""The name of a root, and then the attribute names, keys and indices that lead from it to a value."""

_COMMON_NATIVE_TYPES = frozenset((dict, OrderedDict, list, tuple, set, types.FunctionType, type))


def has_attributes(value: object) -> bool:
    """Return whether the state of `value` is in attributes, or in a `state_dict`, that can be restored in place."""
    if type(value) in _COMMON_NATIVE_TYPES:  # Only a shortcut.
        return False
    if type_checks.is_definition(value) or type_checks.is_stateless(value) or type(value) in CONSTRUCTOR_ARGUMENTS:
        return False
    is_reflectable = isinstance(value, types.CellType) or type_checks.is_transparent(type(value))
    return is_reflectable or type_checks.has_declared_state(value)


def get_options(instance: object) -> dict[str, Any]:
    """Return the attrs fields of `instance`, or nothing if it is not an attrs instance."""
    cls = type(instance)
    return {field.name: getattr(instance, field.name) for field in attrs.fields(cls)} if attrs.has(cls) else {}


def get_module_members(instance: object) -> dict[str, Any]:
    """Return the public parameters, persistent buffers and submodules of a torch module."""
    if not isinstance(instance, nn.Module):
        return {}
    registered_names = {*instance._parameters, *instance._buffers, *instance._modules}
    return {
        name: value
        for name, value in get_attributes(instance).items()
        if name in registered_names and not name.startswith("_")
    }


def get_all_attributes(instance: object) -> dict[str, Any]:
    """Return every instance attribute, including slots, non-persistent buffers and a module's `training` flag."""
    if isinstance(instance, types.CellType):
        return {} if instance == types.CellType() else {"cell_contents": instance.cell_contents}
    attributes = get_attributes(instance)
    if isinstance(instance, nn.Module):
        attributes |= instance._buffers | {"training": instance.training}
    for name in list_slot_names(type(instance)):
        if hasattr(instance, name):
            attributes[name] = getattr(instance, name)
    return attributes


def list_slot_names(cls: type) -> list[str]:
    """Return the attributes that `cls` and its bases declare in `__slots__`."""
    namespaces = [vars(base) for base in cls.__mro__ if "__slots__" in vars(base)]
    return [
        name
        for namespace in namespaces
        for name, descriptor in namespace.items()
        if isinstance(descriptor, types.MemberDescriptorType)
    ]


def get_unsaved_names(cls: type) -> frozenset[str]:
    """Return the attributes that `cls` or one of its bases lists as `unsaved`."""
    return _get_declared_names(cls, "unsaved")


def _get_declared_names(cls: type, declaration: str) -> frozenset[str]:
    names: set[str] = set()
    for base in cls.__mro__:
        declared_names = vars(base).get(declaration, ())
        if isinstance(declared_names, str):  # `("log_file")` lacks its comma.
            names.add(declared_names)
        elif isinstance(declared_names, tuple | list | set | frozenset):
            names.update(declared_names)
    return frozenset(names)


def get_state_attributes(instance: object) -> dict[str, Any]:
    """Return the attributes of `instance` that serialization looks at, besides its `state_dict`.

    For a built-in component these are its options and torch's registered members, so the names of its other attributes
    never reach a checkpoint.
    """
    if type_checks.has_user_state_dict(instance):
        return {}
    if type_checks.is_built_in_component(instance):
        return get_options(instance) | get_module_members(instance)
    # A subclass of a built-in component inherits a `state_dict` that covers `state_attributes`.
    excluded_names = get_unsaved_names(type(instance)) | _get_declared_names(type(instance), "state_attributes")
    return {name: value for name, value in get_all_attributes(instance).items() if name not in excluded_names}


def set_attribute(instance: object, name: str, value: Any) -> None:
    """Assign an attribute, also on a frozen instance."""
    if isinstance(instance, nn.Module):
        nn.Module.__setattr__(instance, name, value)
    else:
        object.__setattr__(instance, name, value)


def delete_attribute(instance: object, name: str) -> None:
    """Delete an attribute, also from a frozen instance."""
    base = nn.Module if isinstance(instance, nn.Module) else object
    base.__delattr__(instance, name)


def get_children(value: Any) -> dict[str, Any]:
    """Return the values that `value` refers to directly, by attribute name, key or index."""
    if isinstance(value, dict):
        children = {str(key): item for key, item in value.items() if type(key) in SCALAR_TYPES}
        if isinstance(value, defaultdict):
            children["default_factory"] = value.default_factory
        return children
    if isinstance(value, list | tuple | deque):
        return {str(index): item for index, item in enumerate(value) if type(item) not in SCALAR_TYPES}
    if isinstance(value, functools.partial):
        return {"func": value.func, "args": value.args, "keywords": value.keywords}
    if type_checks.is_bound_method(value):
        return {"__self__": value.__self__}
    if type_checks.is_user_function(value):
        return dict(zip(value.__code__.co_freevars, value.__closure__ or (), strict=True))
    return get_state_attributes(value) if has_attributes(value) else {}


def iterate_values(
    roots: Mapping[str, object], list_children: Callable[[Any], dict[str, Any]] = get_children
) -> Iterator[tuple[ObjectPath, Any]]:
    """Yield the roots and every non-scalar value under them, once each, with a shortest path to it."""
    visited = {id(root): root for root in roots.values()}
    queue: deque[tuple[ObjectPath, Any]] = deque(((name,), root) for name, root in roots.items())
    while queue:
        path, value = queue.popleft()
        yield path, value
        for key, child in list_children(value).items():
            if type(child) not in SCALAR_TYPES and id(child) not in visited:
                visited[id(child)] = child
                queue.append(((*path, key), child))


class PathResolver:
    """Finds values by their `ObjectPath` under some roots."""

    def __init__(self, roots: Mapping[str, object]) -> None:
        self._children: dict[ObjectPath, Mapping[str, Any]] = {(): roots}

    def resolve(self, path: Sequence[str]) -> Any:
        """Return the value at `path`, or raise `StateError`."""
        parent_path = tuple(path[:-1])
        if parent_path not in self._children:
            self._children[parent_path] = get_children(self.resolve(parent_path))
        if path[-1] not in self._children[parent_path]:
            raise StateError(".".join(path), "is in the checkpoint, but does not exist here")
        return self._children[parent_path][path[-1]]
