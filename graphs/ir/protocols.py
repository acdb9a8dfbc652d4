"""The interfaces through which lowering and the passes use the layers above them."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, runtime_checkable

import attrs

from components.protocols import ComponentTraits
from graphs.spec.nodes import Node
from graphs.spec.step_parser import Flow


@runtime_checkable
class Namespace(Protocol):
    """The params, spaces, components and flows of a spec or a sub-graph."""

    @property
    def prefix(self) -> str:
        """The path of the sub-graph, with a trailing dot. Empty at the top level."""

    @property
    def flows(self) -> Mapping[str, Flow]:
        """The flows that this namespace defines, by name."""

    def resolve(self, path: str, node: Node) -> tuple[Node, Any]:
        """Return the node that defines `$path`, and its value. A flow resolves to a `BoundFlow`."""

    def evaluate(self, node: Node) -> tuple[Node, Any]:
        """Return the node that defines the value of `node`, and that value. A flow evaluates to a function."""

    def find_section(self, name: str) -> str | None:
        """Return the spec section that defines the param, space or component `name`, or None."""

    def get_traits(self, component: object) -> ComponentTraits:
        """Return the protocols that `component` implements."""


@attrs.frozen
class BoundFlow:
    """A flow, with the namespace in which its steps are resolved."""

    namespace: Namespace
    flow: Flow


class MeterRegistry(Protocol):
    """The meters of a graph, by metric path."""

    def register(self, path: str, *, is_histogram: bool) -> Callable[..., None] | None:
        """Return the function that adds a value to the meter at `path`, creating the meter if necessary.

        Return None if `path` already has a meter of the other type.
        """
