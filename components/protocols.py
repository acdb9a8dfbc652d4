"""The optional interfaces of a component. A class implements one by defining its members; it need not inherit."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, cast, runtime_checkable

import attrs
from torch import Tensor

StateDict = dict[str, Any]
"""Nested dicts, lists and tuples of scalars, NumPy arrays and tensors."""

_BUILT_IN_PACKAGES = ("components", "graphs", "torch", "builtins")


@runtime_checkable
class Stateful(Protocol):
    """An object that declares which of its values a checkpoint stores.

    A built-in torch module declares them as parameters and persistent buffers instead.
    """

    def state_dict(self) -> StateDict:
        """Return all that training has changed, and no option. Arrays are not copied."""

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict` into a newly constructed instance."""


@runtime_checkable
class DataSource(Protocol):
    """A component, such as a sampler, that delays the scheduled events that call it."""

    @property
    def ready(self) -> bool:
        """Whether the component has data to return."""


@runtime_checkable
class Memory(Protocol):
    """A store of experience. Acting does not need it, so a loaded policy leaves it empty."""

    def add(self, **fields: Any) -> None:
        """Append one record for each env. Every field has the shape `[num_envs, ...]`."""

    def contents(self) -> dict[str, Any]:
        """Return all records, oldest first, as `[num_envs, time, ...]`."""


@runtime_checkable
class LoadHook(Protocol):
    """A component that reacts to being initialized from an earlier run."""

    def on_load(self) -> None:
        """Called after a spec's `load` has copied the earlier run's state into the component."""


@runtime_checkable
class BreakHook(Protocol):
    """A component that reacts to a discontinuity in experience."""

    def on_break(self) -> None:
        """Called when a resumed run cannot restore its envs and starts new episodes."""


class StagedCall(NamedTuple):
    """A method of an untraceable component, divided into the part that can be compiled and the part that cannot."""

    run: Callable[..., Any]
    """Takes the method's arguments and returns its result. It uses only tensors, and modifies no Python state."""
    update_host: Callable[[], None] = lambda: None
    """Updates the Python counters that mirror those tensors. It is called once after each execution of `run`."""


@runtime_checkable
class Stageable(Protocol):
    """An untraceable component, such as a memory or a sampler, whose methods can be compiled once it is allocated."""

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """Return the methods that can now be compiled, by name. The tensors that they use are never reallocated."""

    def get_staged_state(self) -> list[Tensor]:
        """Return the tensors to restore after each trial execution of a `run`, which undoes that execution."""

    def check_errors(self) -> None:
        """Raise a `ValueError` for an error that a staged call could only record on the device. This synchronizes."""


@runtime_checkable
class DeclaresTraceability(Protocol):
    """A component or a method that states whether it may be compiled. The default is that it may."""

    traceable: bool


def is_traceable(component_or_method: object) -> bool:
    """Return False for a component with `traceable = False`, and for a method decorated with `eager`."""
    # A bound method forwards attribute access to its function, which `isinstance` does not follow.
    target = getattr(component_or_method, "__func__", component_or_method)
    return not isinstance(target, DeclaresTraceability) or bool(target.traceable)


@runtime_checkable
class DeclaresTensorSupport(Protocol):
    """A function, such as an env's `compute_reward`, that `accepts_tensors` has marked."""

    supports_tensors: bool


def accepts_tensors[T](function: T) -> T:
    """Declare that `function` takes batches of NumPy arrays or of tensors, and neither modifies nor synchronizes them.

    Hindsight replay calls a `compute_reward` and a `compute_terminated` with this decorator on the replay's device.
    """
    function.supports_tensors = True  # type: ignore[attr-defined]
    return function


def supports_tensors(function: object) -> bool:
    """Return whether `function`, which may be a bound method, is decorated with `accepts_tensors`."""
    target = getattr(function, "__func__", function)
    return isinstance(target, DeclaresTensorSupport) and target.supports_tensors


def is_built_in(value: object) -> bool:
    """Return whether the class of `value` belongs to Skillwire, torch or Python. A user's subclass does not."""
    return type(value).__module__.partition(".")[0] in _BUILT_IN_PACKAGES


@attrs.frozen(eq=False)
class ComponentTraits:
    """The protocols that one component implements, resolved once so that the engine does not inspect it again."""

    is_built_in: bool
    is_traceable: bool
    is_memory: bool
    data_source: DataSource | None
    on_load: Callable[[], None] | None
    on_break: Callable[[], None] | None

    @classmethod
    def from_component(cls, component: object) -> ComponentTraits:
        """Resolve the protocols of `component`, without evaluating any of its properties."""
        has_ready = "ready" in dir(component)  # Unlike `isinstance`, this finds a buffer of a torch module.
        return cls(
            is_built_in=is_built_in(component),
            is_traceable=is_traceable(component),
            is_memory=isinstance(component, Memory),
            data_source=cast(DataSource, component) if has_ready else None,
            on_load=component.on_load if isinstance(component, LoadHook) else None,
            on_break=component.on_break if isinstance(component, BreakHook) else None,
        )
