"""Detecting changes to the state that a trace records as constants: everything but the elements of tensors."""

import array
import functools
import io
import itertools
import operator
import pickle
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from components.serialization import arrays, type_checks
from components.serialization.reachability import Reachable, get_bindings
from components.serialization.snapshot import capture_contents

_MAX_ARRAY_BYTES = 2**20
"""Of a larger array, only this many bytes are compared."""
_MUTABLE_COLLECTION_TYPES = (dict, list, set, deque)


class ObjectWatch:
    """The direct contents of the value of `item`, as they were when the watch was created."""

    def __init__(self, item: Reachable) -> None:
        value = item.value
        self.item = item
        self.bindings = get_bindings(value)
        self.views: list[Collection[Any]] = [value] if isinstance(value, _MUTABLE_COLLECTION_TYPES) else []
        """Live views of the items."""
        if isinstance(value, dict) and value:
            self.views.append(value.values())
        self.summarize = _make_summarizer(value) if not self.views else None
        """Returns a comparable summary of contents that are not Python objects, if there are any."""
        self._contents = self._read_contents()
        self._summary = self.summarize and self.summarize()

    def find_change(self) -> str | None:
        """Return a noun phrase for what has changed, or None. Rebinding a scalar to an equal one is not a change."""
        contents = self._read_contents()
        changed_names = [
            name
            for name in self._contents | contents
            if name not in contents or name not in self._contents or not _is_same(contents[name], self._contents[name])
        ]
        is_reordered = list(contents) != list(self._contents)
        if not changed_names and not is_reordered and self._summary == (self.summarize and self.summarize()):
            return None
        return describe_attribute(self.item, *changed_names[:1])

    def capture(self) -> Iterator[Callable[[], None]]:
        """Yield the functions that restore the current contents, including the elements of a tensor."""
        yield from capture_contents(self.item.value)
        for binding in self.bindings.values():
            yield functools.partial(_restore_binding, binding.get, binding.set, binding.get())

    def _read_contents(self) -> dict[Any, Any]:
        value = self.item.value
        contents: dict[Any, Any] = {name: binding.get() for name, binding in self.bindings.items()}
        if isinstance(value, dict):
            return contents | dict(value)
        if isinstance(value, set):
            return contents | dict.fromkeys(value)
        return contents | dict(enumerate(value if self.views else ()))


class ChangeDetector:
    """Checks many `watches` at once. While nothing is rebound, that takes about 30 ns for each attribute or item."""

    def __init__(self, watches: Iterable[ObjectWatch]) -> None:
        self.watches = list(watches)
        self._views = [view for watch in self.watches for view in watch.views]
        self._getters = [binding.get for watch in self.watches for binding in watch.bindings.values()]
        self._summarizers = [watch.summarize for watch in self.watches if watch.summarize]
        self._objects: list[Any] = []
        self._summaries: list[Any] | None = None

    def find_changes(self) -> dict[ObjectWatch, str]:
        """Return the result of `find_change` for each watch that has one."""
        summaries = [*map(len, self._views), *map(operator.call, self._summarizers)]
        are_identical = map(operator.is_, self._iterate_objects(), self._objects, strict=False)
        if summaries == self._summaries and all(are_identical):
            return {}
        changes = {watch: change for watch in self.watches if (change := watch.find_change())}
        if not changes:
            self._summaries = summaries
            self._objects = list(self._iterate_objects())
        return changes

    def _iterate_objects(self) -> Iterator[Any]:
        return itertools.chain(*self._views, map(operator.call, self._getters))


def describe_attribute(item: Reachable, key: object = None) -> str:
    """Return a noun phrase for the attribute that holds `item`, or for the attribute `key` if `item` is its owner."""
    name = item.attribute or key
    return f"the Python attribute '{name}' of {item.owner_name}" if name else f"the state of {item.owner_name}"


def is_watchable(value: object) -> bool:
    """Return whether an `ObjectWatch` detects every change to the contents of `value`."""
    if isinstance(value, np.ndarray):
        return value.nbytes <= _MAX_ARRAY_BYTES or not arrays.get_base_array(value).flags.writeable
    return not isinstance(value, Iterator) or isinstance(value, io.IOBase) or type_checks.is_transparent(type(value))


def _make_summarizer(value: Any) -> Callable[[], Any] | None:
    if isinstance(value, Tensor):
        if nn.parameter.is_lazy(value) or value.layout is not torch.strided:
            return functools.partial(type, value)
        return lambda: (value.data_ptr(), value.shape, value.requires_grad)
    if isinstance(value, np.ndarray):
        if value.nbytes <= _MAX_ARRAY_BYTES:
            return lambda: (value.shape, value.tobytes())
        if arrays.get_base_array(value).flags.writeable:
            return lambda: value.flat[: _MAX_ARRAY_BYTES // value.itemsize].tobytes()
    if isinstance(value, bytearray | array.array):
        return functools.partial(bytes, value)
    if isinstance(value, torch.Generator):
        return lambda: value.get_state().numpy().tobytes()
    if isinstance(value, type_checks.RNG_TYPES):
        return lambda: pickle.dumps(arrays.get_rng_state(value))
    return None


def _is_same(value: object, other: object) -> bool:
    if value is other:
        return True
    is_scalar = type(value) in type_checks.SCALAR_TYPES or isinstance(value, np.generic)
    return is_scalar and type(value) is type(other) and repr(value) == repr(other)


def _restore_binding(get_value: Callable[[], Any], set_value: Callable[[Any], None], saved: Any) -> None:
    if get_value() is not saved:
        set_value(saved)
