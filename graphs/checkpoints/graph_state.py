"""Dividing the state of a graph's components between a checkpoint's files, and restoring it."""

import contextlib
from collections.abc import Iterator, Sequence

from components.introspection import walk_components
from components.serialization import Deserializer, InitialState, SerializedState, StateError, restore_components
from components.serialization.state import UNSAVED_HINT
from graphs.assembly.graph import Graph
from graphs.backends.state_guards import get_guards
from graphs.checkpoints import layout
from graphs.checkpoints.reader import Checkpoint
from graphs.errors import SpecError
from graphs.ir.nodes import list_calls
from graphs.runtime.device_context import allow_host_access
from graphs.spec.settings import ACTING_TRIGGERS

COMPONENTS_SECTION = "components"
_GUARDS_VALUE = "guards"


class GraphStateRecorder:
    """Serializes what has changed in the components of `graph`. Create it before anything changes them.

    `reference` is the initial state of the same spec under another seed.
    """

    def __init__(self, graph: Graph, reference: InitialState) -> None:
        self._initial_state = InitialState(graph.components)
        self._initial_state.exclude_random_values(reference)
        self._device = graph.device
        self._guards = get_guards(graph)
        self._training_paths = _list_training_only_components(graph)
        self._acting_paths = graph.components.keys() - self._training_paths

    def serialize_acting_state(self) -> SerializedState:
        """Return the state, besides weights, that a loaded policy or a later run's `load` may need."""
        with allow_host_access(self._device):
            return self._initial_state.serialize_changes(self._acting_paths)

    def serialize_training_state(self) -> SerializedState:
        """Return the state of the memories and samplers that acting does not use, and that of the guards."""
        guard_state = self._guards.state_dict()
        values = {_GUARDS_VALUE: guard_state} if guard_state else {}
        with allow_host_access(self._device):
            return self._initial_state.serialize_changes(
                self._training_paths, values=values, with_shared_variables=False
            )


def _list_training_only_components(graph: Graph) -> set[str]:
    owners = {
        call.id: call.owner
        for event in graph.events.values()
        if event.settings.at in ACTING_TRIGGERS
        for call in list_calls(event.body)
    }
    acting_ids = {id(component) for _, component in walk_components(owners)}
    return {
        path
        for path, traits in graph.traits.items()
        if (traits.is_memory or traits.data_source is not None) and id(graph.components[path]) not in acting_ids
    }


def restore_graph(graph: Graph, checkpoint: Checkpoint, training_states: Sequence[SerializedState] = ()) -> None:
    """Restore a newly built `graph` for acting, and with `training_states` for training, or raise `SpecError`."""
    weights = checkpoint.read_weights()
    with checkpoint.open_state(layout.ACTING_STATE) as sections, report_state_errors(checkpoint.directory):
        restore_components(graph.components, weights, [*training_states, *sections.values()])
        for state in training_states:
            if _GUARDS_VALUE in state.values:
                get_guards(graph).load_state_dict(Deserializer(state).read_value(_GUARDS_VALUE))


@contextlib.contextmanager
def report_state_errors(where: object) -> Iterator[None]:
    """Convert a `StateError` into a `SpecError` at `where`."""
    try:
        yield
    except StateError as error:
        hint = f". {UNSAVED_HINT}" if "cannot be" in error.reason else ""
        raise SpecError(f"{error}{hint}", where) from error
