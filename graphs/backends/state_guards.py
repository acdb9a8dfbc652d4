"""Guards that stop using a kernel once the Python state that its trace recorded as constants has changed.

Eager and compiled code differ by rounding, so the step at which a region falls back is part of a run's result. A change
is therefore permanent, is noticed at the same step whenever checkpoints are written, and is stored in them.
"""

import contextlib
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from components.protocols import StateDict
from components.serialization.change_detection import ChangeDetector, ObjectWatch, describe_attribute, is_watchable
from graphs.assembly.graph import Graph
from graphs.ir.nodes import Call
from graphs.seeding import get_global_rng_state, set_global_rng_state
from graphs.validation.effect_analysis import reject_untraceable_functions
from graphs.validation.user_state import UserState, find_rng_use, read_global_rng_states


class GraphGuards:
    """The decisions, for all phases and modes of one graph, about which code may run as kernels."""

    def __init__(self) -> None:
        self.eager_reasons: dict[str, str] = {}
        """Why a call can no longer be compiled, by `Call.id`."""
        self.signatures: dict[str, list[str]] = {}
        """The input signatures that each region has seen. Only the first few of them are compiled."""
        self.is_started = False
        self.has_user_code = False
        self._user_value_ids: set[int] = set()
        self._watches_by_call: dict[str, list[ObjectWatch]] = {}
        self._detector = ChangeDetector([])

    def start(self, graph: Graph) -> None:
        """Record the state that each call of `graph` can read and users' code can change. Only the first call does."""
        if self.is_started:
            return
        self.is_started = True
        user_state = UserState(graph)
        if user_state.is_empty:
            return
        self.has_user_code = True
        user_values = user_state.find_all_values()
        self._user_value_ids = set(user_values)
        watches: dict[int, ObjectWatch] = {}
        for call in user_state.calls:
            if call.on_host or call.id in self.eager_reasons:
                continue
            readable_values = user_state.find_readable_values(call)
            items = {value_id: item for value_id, item in user_values.items() if value_id in readable_values}
            if unwatchable := [item for item in items.values() if not is_watchable(item.value)]:
                attribute = describe_attribute(unwatchable[0])
                self.eager_reasons[call.id] = f"{attribute} is an iterator, or a large array that is writable"
                continue
            watches |= {value_id: ObjectWatch(item) for value_id, item in items.items() if value_id not in watches}
            self._watches_by_call[call.id] = [watches[value_id] for value_id in items]
        self._detector = self.create_detector(self._watches_by_call)

    def is_exposed(self, component: object) -> bool:
        """Return whether users' code can reach `component`."""
        return id(component) in self._user_value_ids

    def create_detector(self, call_ids: Iterable[str]) -> ChangeDetector:
        """Return a detector of changes to the state that the calls `call_ids` can read."""
        watches = [watch for call_id in call_ids for watch in self._watches_by_call.get(call_id, ())]
        return ChangeDetector(dict.fromkeys(watches))

    def poll(self) -> None:
        """Record all changes. It must be called wherever a checkpoint could be written: between loop iterations."""
        if changes := self._detector.find_changes():
            self.record_changes(changes)

    def record_changes(self, changes: dict[ObjectWatch, str]) -> None:
        """Add each call that can read one of `changes` to `eager_reasons`, and stop watching its state."""
        for call_id, watches in list(self._watches_by_call.items()):
            if change := next((changes[watch] for watch in watches if watch in changes), None):
                self.eager_reasons[call_id] = f"{change} changes"
                del self._watches_by_call[call_id]
        self._detector = self.create_detector(self._watches_by_call)

    def state_dict(self) -> StateDict:
        """Return the decisions, with those that are due before the next loop iteration."""
        self.poll()
        if not self.has_user_code:
            return {}
        return {"eager_reasons": dict(sorted(self.eager_reasons.items())), "signatures": self.signatures}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore a nonempty result of `state_dict`, before `start`."""
        self.eager_reasons = state["eager_reasons"]
        self.signatures = state["signatures"]
        self.has_user_code = True


class RegionGuard:
    """Decides whether a region with these `calls` can still run as a kernel."""

    def __init__(self, guards: GraphGuards, calls: list[Call]) -> None:
        self._guards = guards
        self._call_ids = [call.id for call in calls]
        self._detector = guards.create_detector(self._call_ids)
        self._checked_reason_count = 0

    @property
    def is_needed(self) -> bool:
        """Whether the region can read state that users' code can change."""
        return bool(self._detector.watches) or not self._guards.eager_reasons.keys().isdisjoint(self._call_ids)

    def find_eager_reason(self) -> str | None:
        """Return why the region must run eagerly from now on, or None if its kernels are still valid."""
        if changes := self._detector.find_changes():
            self._guards.record_changes(changes)
        reasons = self._guards.eager_reasons
        if len(reasons) == self._checked_reason_count:
            return None
        reason = next((reasons[call_id] for call_id in self._call_ids if call_id in reasons), None)
        if reason is None:
            self._checked_reason_count = len(reasons)
        return reason

    @contextlib.contextmanager
    def preserve_state(self) -> Iterator[None]:
        """Restore the state that the region can read, and the global RNG states, on exit."""
        restorers = [restorer for watch in self._detector.watches for restorer in watch.capture()]
        rng_state = get_global_rng_state()
        try:
            yield
        finally:
            set_global_rng_state(rng_state)
            with torch.no_grad():
                for restorer in restorers:
                    restorer()

    @contextlib.contextmanager
    def reject_side_effects(self) -> Iterator[None]:
        """Raise `ValueError` if the code in this context does something in Python that a kernel would not repeat."""
        if not self.is_needed:
            yield
            return
        rng_states = read_global_rng_states()
        with reject_untraceable_functions():
            yield
        if changes := self._detector.find_changes():
            raise ValueError(f"it changes {next(iter(changes.values()))}")
        if reason := find_rng_use(rng_states):
            raise ValueError(f"it {reason}")


_GUARDS_BY_GRAPH: weakref.WeakKeyDictionary[Any, GraphGuards] = weakref.WeakKeyDictionary()


def get_guards(graph: Graph) -> GraphGuards:
    """Return the guards of `graph`, which its emitters and its checkpoints share."""
    return _GUARDS_BY_GRAPH.setdefault(graph, GraphGuards())
