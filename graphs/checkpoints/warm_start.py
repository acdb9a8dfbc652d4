"""Initializing components from earlier runs, as a spec's `load` asks."""

import contextlib
from collections.abc import Mapping
from typing import Any

import attrs
from torch import Tensor, nn

from components.preprocessors.calibration import get_identity_statistics
from components.protocols import is_built_in
from components.serialization import Deserializer, SerializedState, StateError, restore_components
from components.serialization.initial_state import compute_digest
from components.serialization.object_graph import get_options, get_state_attributes
from graphs.assembly.env_metadata import EnvMetadata
from graphs.assembly.graph import Graph
from graphs.checkpoints import layout
from graphs.checkpoints.graph_state import report_state_errors
from graphs.checkpoints.load_check import find_unloaded_inputs
from graphs.checkpoints.reader import Checkpoint
from graphs.errors import SourceLocation, SpecError, suggest_name
from graphs.seeding import fork_seeded_rng
from graphs.spec.nodes import Node
from graphs.spec.run_references import WHOLE_RUN
from graphs.spec.yaml_io import read_file


def apply_loads(graph: Graph) -> None:
    """Load the weights and statistics of each component or sub-graph that has a `load`. Optimizers start afresh."""
    loads = {path: entry.get("load") for path, entry in graph.entries.items() if entry.get("load").value is not None}
    for path, load in loads.items():
        try:
            checkpoint = Checkpoint.find(load.get("run").value, load.get("checkpoint").value or "latest")
            weights = checkpoint.read_weights()
            with checkpoint.open_state(layout.ACTING_STATE) as sections:
                _load_entry(graph, path, load, checkpoint, weights, list(sections.values()))
        except SpecError as error:
            if isinstance(error.where, SourceLocation):
                raise
            raise load.make_error(f"cannot load '{path}' from {error.where}: {error.message}") from None
        if missing_paths := find_unloaded_inputs(graph, path, list(loads), weights):
            raise load.make_error(
                f"'{path}' was trained on the output of {', '.join(map(repr, missing_paths))}, which is not loaded, so "
                "its actions would be wrong; give that the same 'load', or start from the whole run with --load RUN"
            )
        for name, traits in graph.traits.items():
            if _is_under(name, path) and traits.on_load:
                traits.on_load()


def _is_under(name: str, path: str) -> bool:
    return not path or f"{name}.".startswith(f"{path}.")


def _load_entry(
    graph: Graph,
    path: str,
    load: Node,
    checkpoint: Checkpoint,
    all_weights: Mapping[str, Tensor],
    states: list[SerializedState],
) -> None:
    """Everything is restored under its name in the earlier run."""
    source_spec = read_file(checkpoint.directory / layout.SPEC_FILE)
    source_path = str(load.get("component").value or path)
    if source_path == WHOLE_RUN:
        _require_same_spaces(graph, path, checkpoint.envs[""], source_spec, load.get("run"))
        source_path = ""

    def select[T](named_values: Mapping[str, T]) -> dict[str, T]:
        return {
            (source_path + name.removeprefix(path)).removeprefix("."): value
            for name, value in named_values.items()
            if _is_under(name, path)
        }

    optimizer_names = select(graph.optimizers).keys()

    def exclude_optimizers[T](named_values: Mapping[str, T]) -> dict[str, T]:
        return {
            name: value
            for name, value in named_values.items()
            if not any(_is_under(name, optimizer_name) for optimizer_name in optimizer_names)
        }

    weights = {name: tensor for name, tensor in all_weights.items() if _is_under(name, source_path)}
    is_in_source = _find_entry(source_spec, source_path).value is not None
    is_stateless = not select(graph.tensors) and all(traits.is_built_in for traits in select(graph.traits).values())
    if not weights and not is_stateless and (select(graph.tensors) or not is_in_source):
        hint = suggest_name(source_path, {name.partition(".")[0] for name in all_weights})
        raise load.make_error(f"that run has no weights for '{source_path}' (name another with 'component'); {hint}")
    roots = exclude_optimizers(select(graph.components))
    # A run without scalers was trained on unscaled values.
    loaded_names = select(graph.tensors).keys()
    weights = {
        name: tensor for name, tensor in get_identity_statistics(roots).items() if name in loaded_names
    } | weights
    states = [_select_updates(state, roots) for state in states]
    skipped_attributes = {name: set(entry.value) for name, entry in select(graph.entries).items()}
    with report_state_errors(load.location):
        for state in states:
            if state.constant_tensors is None:
                _skip_derived_values(state, weights, roots, source_spec, skipped_attributes)
        restore_components(
            roots,
            exclude_optimizers(weights),
            states,
            collect_tensors=lambda: exclude_optimizers(select(graph.tensors)),
            skipped_attributes=skipped_attributes,
        )


def _find_entry(spec: Node, path: str) -> Node:
    """Return the entry of the component or sub-graph at `path` in a resolved spec, or a null node."""
    entry = spec
    for name in path.split(".") if path else ():
        entry = spec.get("components").get(name)
        spec = entry.get("use")
    return entry


def _select_updates(state: SerializedState, roots: Mapping[str, object]) -> SerializedState:
    """Return `state` with only what users' components hold. A built-in one loads nothing but its weights."""
    updates = []
    for update in state.objects:
        root_name, *inner_path = update["path"]
        if root_name not in roots:
            continue
        if inner_path or not is_built_in(roots[root_name]):
            updates.append(update)
        elif "members" in update:
            updates.append({"path": update["path"], "members": update["members"]})
    return attrs.evolve(state, objects=updates)


def _skip_derived_values(
    state: SerializedState,
    weights: Mapping[str, Tensor],
    roots: Mapping[str, Any],
    source_spec: Node,
    skipped_attributes: dict[str, set[str]],
) -> None:
    """Exclude what derives from options, for a `state` that does not say which of its values do.

    Those are the values that the constructor reproduces when it is given the stored options.
    """
    state.constant_tensors = []
    deserializer = Deserializer(state, weights=weights)
    for update in state.objects:
        name = ".".join(update["path"])
        if name not in roots or not attrs.has(type(roots[name])):
            continue
        stored = {}
        for attribute, encoded in update.get("attributes", {}).items():
            with contextlib.suppress(StateError):
                stored[attribute] = deserializer.decode(encoded, None, attribute)
        skipped = skipped_attributes.setdefault(name, set())
        option_names = skipped | _find_entry(source_spec, name).require_mapping(name).keys()
        changed_options = {
            option: stored[option]
            for option, value in get_options(roots[name]).items()
            if option in option_names and option in stored and compute_digest(stored[option]) != compute_digest(value)
        }
        if not changed_options:
            continue
        with fork_seeded_rng(0):
            reference = attrs.evolve(roots[name], **changed_options)
        for attribute, value in get_state_attributes(reference).items():
            is_reproduced = attribute in stored and compute_digest(stored[attribute]) == compute_digest(value)
            if is_reproduced and not isinstance(value, nn.Parameter):
                skipped.add(attribute)
                state.constant_tensors.append(f"{name}.{attribute}")


def _require_same_spaces(graph: Graph, path: str, env: EnvMetadata, source_spec: Node, run_node: Node) -> None:
    """Each space that the earlier run took from its env must be the same here."""
    env_spaces = {"env.observation_space": env.observation_space, "env.action_space": env.action_space}
    for name, node in source_spec.get_section("spaces").items():
        if node.reference not in env_spaces:
            continue
        trained_space = env_spaces[node.reference]
        space = graph.spaces.get(f"{path}.{name}", trained_space)
        if space != trained_space:
            raise run_node.make_error(
                f"'{path}' needs a run whose {name} space is {space}, but {run_node.value} was trained on "
                f"{env.id} with {trained_space}"
            )
