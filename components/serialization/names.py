"""Resolving the names of classes and functions in serialized data, without giving the data access to arbitrary code."""

import collections
import contextlib
import datetime
import decimal
import enum
import fractions
import functools
import importlib
import inspect
import pathlib
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from components.serialization import type_checks
from components.serialization.type_checks import get_qualified_name, is_user_defined

CONSTRUCTOR_ARGUMENTS: dict[type, Callable[[Any], Iterable[Any]]] = {
    range: lambda value: (value.start, value.stop, value.step),
    slice: lambda value: (value.start, value.stop, value.step),
    complex: lambda value: (value.real, value.imag),
    fractions.Fraction: lambda value: value.as_integer_ratio(),
    decimal.Decimal: lambda value: (str(value),),
    **dict.fromkeys(
        (datetime.date, datetime.time, datetime.datetime, datetime.timedelta, datetime.timezone),
        lambda value: value.__reduce_ex__(4)[1],
    ),
    type(pathlib.Path()): lambda value: (str(value),),
}
"""For each immutable type, the arguments that construct an equal value."""

_STANDARD_TYPES = (
    *(bool, int, float, str, list, tuple, set, frozenset, dict),
    *(collections.deque, collections.defaultdict, collections.OrderedDict, collections.Counter),
    *(collections.ChainMap, collections.UserDict, collections.UserList),
    *CONSTRUCTOR_ARGUMENTS,
    *type_checks.RNG_TYPES,
    *set(np.sctypeDict.values()) - {np.object_},
    types.SimpleNamespace,
    torch.Size,
)
_NUMERICAL_MODULES = (
    "components.distributions.",
    "components.envs.",
    "gymnasium.spaces.",
    "gymnasium.wrappers.utils.",
    "networkx.classes.",
    "numpy.polynomial.",
    "scipy.",
    "sklearn.",
    "torch.distributions.",
    "torch.nn.modules.",
    "torch.optim.",
)
"""Data may name the classes of these modules, and their methods, though no constructed object refers to them."""

FunctionCode = tuple[types.CodeType, dict[str, Any]]
"""The code of a function, and its globals."""


class NameResolver:
    """Resolves the names that data may use, given the values that the constructed objects refer to.

    Those are the standard containers, the classes and functions among those values, the classes of some numerical
    libraries, and all that is defined in the same user code as one of those values.
    """

    def __init__(self, values: Iterable[object]) -> None:
        self._values = values

    def find_definition(self, name: str) -> Any | None:
        """Return the class, function or enum member with this qualified name, or None."""
        if name in _STANDARD_DEFINITIONS:
            return _STANDARD_DEFINITIONS[name]
        if name in self._definitions:
            return self._definitions[name]
        return _import_numerical_definition(name)

    def find_code(self, name: str) -> list[FunctionCode]:
        """Return the user's nested functions and lambdas with this qualified name, in source order."""
        return sorted(self._code.get(name, {}).items(), key=lambda item: _get_source_position(item[0]))

    @functools.cached_property
    def _reachable_definitions(self) -> list[Any]:
        referenced: dict[int, Any] = {}
        for value in self._values:
            is_named = type_checks.is_definition(value) and not isinstance(value, enum.Enum)
            definition = value if is_named else type(value)
            referenced[id(definition)] = definition
        return [*_iterate_user_definitions(referenced.values()), *referenced.values()]

    @functools.cached_property
    def _definitions(self) -> dict[str, Any]:
        definitions: dict[str, Any] = {}
        for definition in self._reachable_definitions:
            members: Iterable[Any] = definition if isinstance(definition, enum.EnumType) else ()
            definitions |= {get_qualified_name(item): item for item in (definition, *members)}
        return definitions

    @functools.cached_property
    def _code(self) -> dict[str, dict[types.CodeType, dict[str, Any]]]:
        code_by_name: dict[str, dict[types.CodeType, dict[str, Any]]] = collections.defaultdict(dict)
        for function in filter(type_checks.is_user_function, self._reachable_definitions):
            for code in iterate_nested_code(function.__code__):
                code_by_name[get_code_name(function, code)][code] = function.__globals__
        return code_by_name


def get_code_name(function: types.FunctionType, code: types.CodeType) -> str:
    """Return the qualified name of `code`, which is that of `function` or is nested in it."""
    module = get_qualified_name(function).partition(":")[0]
    return f"{module}:{code.co_qualname}"


_STANDARD_DEFINITIONS = {get_qualified_name(cls): cls for cls in _STANDARD_TYPES}
# A path that was saved on one operating system is restored as a path of the current one.
_STANDARD_DEFINITIONS |= {
    get_qualified_name(cls): type(pathlib.Path()) for cls in (pathlib.PosixPath, pathlib.WindowsPath)
}


def _get_source_position(code: types.CodeType) -> tuple[int, int]:
    return code.co_firstlineno, max(column or 0 for *_, column in code.co_positions())


def iterate_nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code` and that of the functions and lambdas inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from iterate_nested_code(constant)


def _iterate_user_definitions(start: Iterable[Any]) -> Iterator[Any]:
    """Yield the classes and functions of the user's modules that define any of `start`, or that those import."""
    pending = [definition for definition in start if is_user_defined(definition)]
    packages = {type_checks.get_package(definition) for definition in pending}
    visited = set()

    def is_user_module(name: str) -> bool:
        # The modules that a user's file imports from its own directory are not kept in `sys.modules`.
        is_local = name.startswith(type_checks.USER_MODULE_PREFIX) or name not in sys.modules
        return is_local or name.partition(".")[0] in packages

    def add_namespace(namespace: Any) -> None:
        for member in list(namespace.values()):
            if isinstance(member, staticmethod | classmethod):
                member = member.__func__
            if isinstance(member, types.ModuleType):
                if is_user_module(member.__name__):
                    pending.append(member)
            elif isinstance(member, type | types.FunctionType) and is_user_module(str(member.__module__)):
                pending.append(member)

    while pending:
        definition = pending.pop()
        if id(definition) in visited:
            continue
        visited.add(id(definition))
        if isinstance(definition, dict):
            add_namespace(definition)
        elif isinstance(definition, types.ModuleType):
            pending.append(vars(definition))
        elif isinstance(definition, types.FunctionType):
            yield definition
            pending.append(definition.__globals__)
        elif isinstance(definition, type):
            yield definition
            add_namespace(vars(definition))
            pending += filter(is_user_defined, definition.__bases__)
            if definition.__module__ in sys.modules:
                pending.append(sys.modules[definition.__module__])


def _import_numerical_definition(name: str) -> Any | None:
    module_name, _, qualified_name = name.partition(":")
    class_name, _, method_name = qualified_name.partition(".")
    if not f"{module_name}.".startswith(_NUMERICAL_MODULES) or "__main__" in module_name:
        return None
    with contextlib.suppress(ImportError, AttributeError):
        cls = getattr(importlib.import_module(module_name), class_name)
        definition = inspect.getattr_static(cls, method_name) if method_name else cls
        if isinstance(cls, type) and get_qualified_name(definition) == name:
            return definition
    return None
