"""Finding the Python state that users' code can change, and the calls that can read it."""

import contextlib
import logging
import random
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from components.introspection import walk_components
from components.protocols import is_built_in
from components.serialization.reachability import Reachable, find_reachable, is_project_file
from components.serialization.type_checks import get_package
from graphs.assembly.graph import Graph
from graphs.ir.nodes import Call, Constant, list_calls

_OUTPUT_FUNCTION_NAMES = frozenset(("print", "open", "write", "writelines", "writerow", "writerows"))


class UserState:
    """Finds the values of `graph` that users' code can reach, including the built-in components that it holds."""

    def __init__(self, graph: Graph) -> None:
        self.calls = [call for event in graph.events.values() for call in list_calls(event.body)]
        """The calls of all events."""
        self._roots = [part for _, part in walk_components(graph.components) if not is_built_in(part)]
        self._roots += _list_call_roots(call for call in self.calls if not call.traits.is_built_in)
        self._flow_callees = [graph.components[path] for path, traits in graph.traits.items() if not traits.is_memory]

    @property
    def is_empty(self) -> bool:
        """Whether the graph has only built-in components."""
        return not self._roots

    def find_all_values(self) -> dict[int, Reachable]:
        """Return the values that users' code can now reach, by `id`."""
        return find_reachable(self._roots)

    def find_readable_values(self, call: Call) -> dict[int, Reachable]:
        """Return the values, users' or not, that `call` can now read, by `id`."""
        reachable = find_reachable(_list_call_roots([call]))
        if any(_is_flow(item.value) for item in reachable.values()):
            return find_reachable(self._flow_callees) | reachable
        return reachable

    def find_writable_values(self, call: Call) -> dict[int, Reachable]:
        """Return the values that users' code can change during `call`, by `id`."""
        readable = self.find_readable_values(call)
        if not call.traits.is_built_in:
            return readable
        return find_reachable(root for root in self._roots if id(root) in readable)


def read_global_rng_states() -> dict[str, Any]:
    """Return the comparable states of the global generators that a trace cannot record, by library."""
    _, key, *position = np.random.get_state()
    return {"NumPy": (np.asarray(key).tobytes(), position), "Python": random.getstate()}


def find_rng_use(previous_states: dict[str, Any]) -> str | None:
    """Return a verb phrase if a generator was used since `read_global_rng_states` returned `previous_states`."""
    for library, state in read_global_rng_states().items():
        if state != previous_states[library]:
            return f"draws from the random numbers of {library}, not torch"
    return None


@contextlib.contextmanager
def record_output_calls() -> Iterator[list[str]]:
    """Yield a list that collects the names of the printing, logging and file functions that users' code calls."""
    names: list[str] = []

    def observe_call(frame: types.FrameType, event: str, function: Any) -> None:
        caller: types.FrameType | None
        if event == "c_call" and function.__name__ in _OUTPUT_FUNCTION_NAMES:
            caller, name = frame, function.__name__
        elif event == "call" and frame.f_globals is vars(logging):
            caller, name = frame.f_back, frame.f_code.co_name
        else:
            return
        if caller and is_project_file(caller.f_code.co_filename):
            names.append(name)

    previous_profiler = sys.getprofile()
    sys.setprofile(observe_call)
    try:
        yield names
    finally:
        sys.setprofile(previous_profiler)


def _is_flow(value: object) -> bool:
    return isinstance(value, types.FunctionType) and get_package(value) == "graphs"


def _list_call_roots(calls: Iterable[Call]) -> list[Any]:
    """Return the components of `calls`, and their constant arguments."""
    roots = []
    for call in calls:
        roots.append(call.owner)
        roots += [operand.value for operand in call.operands if isinstance(operand, Constant)]
    return roots
