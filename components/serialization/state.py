"""The serialized form of some objects, and the error raised for state that has no such form."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

Node = dict[str, Any]
"""One value that is not a scalar. Its `kind` determines the other keys."""

Encoded = Any
"""A JSON scalar, or `[index]` of a node. A value that several objects share has one node."""

UNSAVED_HINT = (
    "If it is not state, list the attribute in its class's tuple `unsaved`; "
    "otherwise give the class the methods `state_dict` and `load_state_dict`"
)


class StateError(ValueError):
    """A value that cannot be saved or restored."""

    def __init__(self, path: str, reason: str) -> None:
        self.path = path
        self.reason = reason
        super().__init__(f"'{path}' {reason}")


@attrs.define
class SerializedState:
    """Everything but `chunks` is JSON data."""

    objects: list[Node] = attrs.field(factory=list)
    """Updates to apply in place, each to the object at its `path` under the roots."""
    values: dict[str, Encoded] = attrs.field(factory=dict)
    """Values to construct, by name."""
    nodes: list[Node] = attrs.field(factory=list)
    constant_tensors: list[str] | None = None
    """The tensors that derive from options alone, by path. None if `objects` may hold such values too."""
    chunks: Mapping[str, np.ndarray] = attrs.field(factory=dict)
    """The bytes of the arrays, by key."""

    def to_json(self) -> dict[str, Any]:
        """Return the constructor's arguments, except for `chunks`."""
        return attrs.asdict(self, recurse=False, filter=attrs.filters.exclude("chunks"))
