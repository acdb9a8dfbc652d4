"""Checking that the state of users' components can be saved."""

from components.serialization import InitialState, StateError
from components.serialization.state import UNSAVED_HINT
from graphs.assembly.graph import Graph


def require_serializable_state(graph: Graph, initial_state: InitialState) -> None:
    """Raise `SpecError` at the entry of the first component of `graph` that holds a value that cannot be saved."""
    try:
        initial_state.serialize_changes(graph.components.keys(), with_built_in_state=False)
    except StateError as error:
        entries = [entry for path, entry in graph.entries.items() if error.path.startswith(f"{path}.")]
        node = entries[-1] if entries else graph.spec.tree
        raise node.make_error(f"{error}. {UNSAVED_HINT}") from error
