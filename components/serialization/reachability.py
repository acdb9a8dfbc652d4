"""Finding every value that some code can read: attributes, items, closures, class attributes and globals."""

import contextlib
import functools
import os
import site
import sysconfig
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from components.serialization import object_graph, type_checks
from components.serialization.names import iterate_nested_code

COLLECTION_TYPES = (dict, list, tuple, set, frozenset, deque)
_PLAIN_COLLECTION_TYPES = frozenset((*COLLECTION_TYPES, OrderedDict))
_LIBRARY_PREFIXES = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    *(f"{Path(__file__).parents[2] / package}{os.sep}" for package in ("components", "graphs")),
    "<attrs",
    "<frozen",
)
"""The prefixes of the filenames of code that is not a user's."""


class Reachable(NamedTuple):
    """A value, and the attribute through which it was reached."""

    value: Any
    owner_name: str
    """The name of the class or function to which the attribute belongs."""
    attribute: str | None
    """None if `value` is the `__dict__` of the owner, or the owner itself."""


class Binding(NamedTuple):
    """The accessors of one variable that is not an item of a collection."""

    get: Callable[[], Any]
    set: Callable[[Any], None]


def find_reachable(roots: Iterable[object]) -> dict[int, Reachable]:
    """Return `roots` and every non-scalar value that their code can read, by `id`, in breadth-first order."""
    reachable: dict[int, Reachable] = {}
    queue = deque(Reachable(root, type(root).__name__, None) for root in roots)
    while queue:
        item = queue.popleft()
        value = item.value
        if type(value) in type_checks.SCALAR_TYPES or id(value) in reachable:
            continue
        if type(value) in _PLAIN_COLLECTION_TYPES and not value:  # A shortcut for the many hook tables of a module.
            reachable[id(value)] = item
            continue
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            item = Reachable(value, value.__name__, None)
        elif object_graph.has_attributes(value) and not isinstance(value, types.CellType):
            item = Reachable(value, type(value).__name__, None)
        reachable[id(value)] = item
        for name, child in _iterate_children(value):
            queue.append(Reachable(child, item.owner_name, item.attribute or name))
    return reachable


def get_bindings(value: Any) -> dict[str, Binding]:
    """Return, by name, the slots of an instance, the content of a cell, or the variables of a definition in user code.

    The variables of a function are the globals that it names.
    """
    if type(value) in _PLAIN_COLLECTION_TYPES:
        return {}
    if isinstance(value, types.CellType):
        setter = functools.partial(setattr, value, "cell_contents")
        return {"cell_contents": Binding(functools.partial(_read_cell, value), setter)}
    if isinstance(value, types.FunctionType) and is_project_file(value.__code__.co_filename):
        variables = value.__globals__
        names = [name for code in iterate_nested_code(value.__code__) for name in code.co_names if name in variables]
        return {
            name: Binding(functools.partial(variables.get, name), functools.partial(variables.__setitem__, name))
            for name in names
        }
    if _is_project_namespace(value):
        return {
            name: Binding(functools.partial(vars(value).get, name), functools.partial(setattr, value, name))
            for name in vars(value)
            if not name.startswith("__")
        }
    if not object_graph.has_attributes(value):
        return {}
    return {name: _bind_attribute(value, name) for name in object_graph.list_slot_names(type(value))}


def _bind_attribute(instance: object, name: str) -> Binding:
    setter = functools.partial(object_graph.set_attribute, instance, name)
    return Binding(functools.partial(getattr, instance, name, None), setter)


def _read_cell(cell: types.CellType) -> Any:
    with contextlib.suppress(ValueError):  # The cell is empty.
        return cell.cell_contents


def is_project_file(filename: str | None) -> bool:
    """Return whether `filename` is a user's own. The globals of an installed library are caches and registries."""
    return filename is not None and not filename.startswith(_LIBRARY_PREFIXES)


def _is_project_namespace(value: object) -> bool:
    if isinstance(value, types.ModuleType):
        return is_project_file(vars(value).get("__file__"))
    return isinstance(value, type) and type_checks.is_user_defined(value)


def _iterate_children(value: Any) -> Iterator[tuple[str | None, Any]]:
    """Yield the values that `value` refers to directly, each with its name if it has one."""
    for name, binding in get_bindings(value).items():
        yield name, binding.get()
    if isinstance(value, dict):
        yield from ((str(key), item) for key, item in value.items())
    if isinstance(value, COLLECTION_TYPES):
        yield from ((None, item) for item in value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        yield from ((None, item) for item in value.flat)
    if isinstance(value, types.FunctionType) and type_checks.get_package(value) != "graphs":
        yield from zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    yield from ((None, child) for child in _list_unnamed_children(value))


def _list_unnamed_children(value: Any) -> Iterable[Any]:
    match value:
        case types.FunctionType():
            return value.__defaults__, value.__kwdefaults__, vars(value)
        case types.MethodType():
            return value.__self__, value.__func__
        case staticmethod() | classmethod():
            return (value.__func__,)
        case property():
            return value.fget, value.fset
        case type() if _is_project_namespace(value):
            return *value.__bases__, *_list_special_methods(vars(value))
        case types.CellType():
            return ()
    if isinstance(value, functools.partial) or type_checks.is_bound_method(value):
        return object_graph.get_children(value).values()
    if object_graph.has_attributes(value) or isinstance(value, COLLECTION_TYPES):
        return getattr(value, "__dict__", None), type(value)
    return ()


def _list_special_methods(namespace: Mapping[str, Any]) -> list[types.FunctionType]:
    """Return methods such as `__call__`, but not those that run only while a class or an instance is constructed."""
    return [
        member
        for name, member in namespace.items()
        if isinstance(member, types.FunctionType)
        and name.startswith("__")
        and not name.startswith(("__init", "__post_init", "__attrs", "__annotate"))
    ]
