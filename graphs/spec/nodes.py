"""`Node`, the tree of spec values with their source locations."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import attrs

from graphs.errors import SourceLocation, SpecError, suggest_name


@attrs.frozen
class Node:
    """A spec value and its source location. `value` is a scalar, a list of nodes, or a dict from scalars to nodes."""

    value: Any
    location: SourceLocation

    @classmethod
    def wrap(cls, data: Any, location: SourceLocation) -> Node:
        """Convert plain Python `data` to a tree whose nodes all have the same `location`."""
        if isinstance(data, Mapping):
            return cls(
                {cls._wrap_key(key, location): cls.wrap(value, location) for key, value in data.items()}, location
            )
        if isinstance(data, list | tuple):
            return cls([cls.wrap(item, location) for item in data], location)
        if isinstance(data, os.PathLike):
            return cls(os.fspath(data), location)
        if hasattr(data, "tolist"):  # A NumPy or torch value, recognized without importing either library.
            return cls.wrap(data.tolist(), location)
        if not isinstance(data, bool | int | float | str | None):
            raise SpecError(f"a spec may contain only numbers, strings, lists and mappings, not {data!r}", location)
        return cls(data, location)

    @classmethod
    def _wrap_key(cls, key: Any, location: SourceLocation) -> Any:
        scalar = cls.wrap(key, location).value
        if isinstance(scalar, list | dict):
            raise SpecError(f"a key in a spec must be a string, a number or a boolean, not {key!r}", location)
        return str(scalar) if isinstance(scalar, str) else scalar

    @property
    def reference(self) -> str | None:
        """The path `a.b` if this node is the reference `$a.b`, and otherwise None. `$$` escapes a leading `$`."""
        if isinstance(self.value, str) and self.value.startswith("$") and not self.value.startswith("$$"):
            return self.value[1:].strip()
        return None

    def to_plain(self) -> Any:
        """Convert this tree to plain Python data, without locations."""
        if isinstance(self.value, dict):
            return {key: child.to_plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.to_plain() for child in self.value]
        return self.value

    def replace(self, value: Any) -> Node:
        """Return a node with `value` and this node's location."""
        return Node(value, self.location)

    def make_error(self, message: str) -> SpecError:
        """Return a `SpecError` with `message` at this node's location."""
        return SpecError(message, self.location)

    def require_mapping(self, description: str, allowed_keys: Collection[str] | None = None) -> dict[str, Node]:
        """Return the entries of this mapping, whose keys are names, by string. Null counts as an empty mapping.

        Raises a `SpecError` that calls this node `description` if it has another type, or a key not in `allowed_keys`.
        """
        if not isinstance(self.value, dict | None):
            raise self.make_error(f"{description} must be a mapping of `key: value` entries, not {self.to_plain()!r}")
        entries = {str(key): child for key, child in (self.value or {}).items()}
        if allowed_keys is not None:
            for key, child in entries.items():
                if key not in allowed_keys:
                    raise child.make_error(f"{description} has no key '{key}'; {suggest_name(key, allowed_keys)}")
        return entries

    def require_list(self, description: str) -> list[Node]:
        """Return the items of this list. Null counts as an empty list; `description` names this node in the error."""
        if not isinstance(self.value, list | None):
            raise self.make_error(f"{description} must be a list, not {self.to_plain()!r}")
        return self.value or []

    def get(self, key: str) -> Node:
        """Return the entry `key`, or a null node if there is none or this node is not a mapping."""
        if isinstance(self.value, dict) and key in self.value:
            return self.value[key]
        return self.replace(None)

    def get_section(self, key: str) -> dict[str, Node]:
        """Return the entries of the mapping under `key`, which may be absent."""
        return self.get(key).require_mapping(f"'{key}'")

    def add_entries(self, **entries: Node) -> Node:
        """Return a copy of this mapping with `entries` added or replaced."""
        return self.replace((self.value or {}) | entries)

    def remove_entry(self, key: str) -> Node:
        """Return a copy of this mapping without the entry `key`."""
        return self.replace({name: child for name, child in self.value.items() if name != key})

    def iterate_scalars(self) -> Iterator[Node]:
        """Yield the leaves of this tree, in document order."""
        if isinstance(self.value, dict):
            for child in self.value.values():
                yield from child.iterate_scalars()
        elif isinstance(self.value, list):
            for child in self.value:
                yield from child.iterate_scalars()
        else:
            yield self

    def map_scalars(self, transform: Callable[[Node], Node]) -> Node:
        """Return a copy of this tree with `transform` applied to every leaf."""
        if isinstance(self.value, dict):
            return self.replace({key: child.map_scalars(transform) for key, child in self.value.items()})
        if isinstance(self.value, list):
            return self.replace([child.map_scalars(transform) for child in self.value])
        return transform(self)
