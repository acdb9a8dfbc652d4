"""Classifying values for serialization."""

import enum
import functools
import inspect
import io
import logging
import random
import re
import sys
import threading
import types
import typing
import weakref
from typing import Any

import numpy as np
import torch
from gymnasium.envs.registration import EnvSpec
from torch import nn

from components import BUILT_IN
from components.protocols import Stateful

USER_MODULE_PREFIX = "skillwire_user_"
"""The prefix of the module name of a user's file. The rest of the name changes when the file is moved or edited."""

SCALAR_TYPES = frozenset((bool, int, float, str, type(None)))
RNG_TYPES = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)

_STATELESS_TYPES = (
    types.ModuleType,
    types.GenericAlias,
    types.MappingProxyType,
    re.Pattern,
    logging.Logger,
    type(threading.Lock()),
    type(threading.RLock()),
    threading.Condition,
    weakref.ref,  # It owns nothing. torch's recurrent layers hold some to their own weights.
    np.ufunc,
    torch.device,
    EnvSpec,
)
_STATELESS_PACKAGES = ("mujoco", "graphs")
_LIBRARY_PACKAGES = ("components", "graphs", "gymnasium", "gymnasium_robotics", "networkx", "numpy", "scipy", "torch")
_HANDLE_PACKAGES = (
    "asyncio",
    "concurrent",
    "contextlib",
    "multiprocessing",
    "subprocess",
    "tarfile",
    "tempfile",
    "threading",
    "weakref",
)
"""Their classes are written in Python, but stand for resources of the operating system."""
_IMMUTABLE_TYPE_FLAG = 1 << 8


def get_package(definition: Any) -> str:
    """Return the top-level package of a class or a function."""
    return str(getattr(definition, "__module__", None) or "builtins").partition(".")[0]


def get_qualified_name(definition: Any) -> str:
    """Return `module:name` for a class, a function or an enum member."""
    if isinstance(definition, enum.Enum):
        return f"{get_qualified_name(type(definition))}.{definition.name}"
    module = str(getattr(definition, "__module__", ""))
    if module.startswith(USER_MODULE_PREFIX):
        module = USER_MODULE_PREFIX
    return f"{module}:{getattr(definition, '__qualname__', '')}"


def is_user_defined(definition: Any) -> bool:
    """Return whether a class or a function is outside the standard library, Skillwire and its dependencies."""
    package = get_package(definition)
    is_library = package in _LIBRARY_PACKAGES or package in sys.stdlib_module_names
    return not is_library


def is_definition(value: object) -> bool:
    """Return whether `value` is a class, a function or an enum member."""
    if isinstance(value, functools.partial):  # It counts as a routine since Python 3.14.
        return False
    return inspect.isroutine(value) or isinstance(value, type | enum.Enum)


def is_bound_method(value: object) -> bool:
    """Return whether `value` is a method of an instance, whose state it can then change."""
    if not isinstance(value, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
        return False
    return not isinstance(value.__self__, type | types.ModuleType | None)


def is_user_function(value: object) -> typing.TypeIs[types.FunctionType]:
    """Return whether `value` is a function, lambda or closure in a user's Python code."""
    return isinstance(value, types.FunctionType) and is_user_defined(value)


def is_stateless(value: object) -> bool:
    """Return whether nothing that happens to `value` can affect a result, as for a lock or a write-only log file."""
    if isinstance(value, io.IOBase):
        return value in (sys.stdout, sys.stderr) or (not value.closed and not value.readable())
    if isinstance(value, np.memmap):
        return not value.flags.writeable
    return isinstance(value, _STATELESS_TYPES) or get_package(type(value)) in _STATELESS_PACKAGES


def is_transparent(cls: type) -> bool:
    """Return whether the attributes of an instance of `cls` are all of its state.

    They are not for a class written in C, nor for a handle such as a temporary directory or a process.
    """
    if cls is types.SimpleNamespace:
        return True
    if get_package(cls) in _HANDLE_PACKAGES or hasattr(cls, "__del__"):
        return False
    return all(_is_python_class(base) for base in cls.__mro__ if base not in (object, typing.Generic))


def _is_python_class(cls: type) -> bool:
    # pybind11's classes are mutable, and have a `__new__` written in C.
    has_native_constructor = isinstance(vars(cls).get("__new__"), types.BuiltinFunctionType)
    return not cls.__flags__ & _IMMUTABLE_TYPE_FLAG and not has_native_constructor


def is_built_in_component(value: object) -> bool:
    """Return whether `value` is a built-in component or a module inside one. A user's subclass is neither."""
    cls = type(value)
    return BUILT_IN.get(cls.__name__) is cls or (isinstance(value, nn.Module) and get_package(cls) == "components")


def has_user_state_dict(value: object) -> bool:
    """Return whether the user has defined the `state_dict` of `value`, which then replaces reflection."""
    return isinstance(value, Stateful) and is_user_defined(value.state_dict)


def has_declared_state(value: object) -> typing.TypeIs[Stateful]:
    """Return whether `value` has a `state_dict` from the user or from a built-in component, and not from torch."""
    return isinstance(value, Stateful) and (
        is_user_defined(value.state_dict) or get_package(value.state_dict) == "components"
    )
