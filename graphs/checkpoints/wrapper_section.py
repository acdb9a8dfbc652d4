"""The section of a checkpoint's acting state that holds what the env's wrappers have learned."""

import contextlib

import gymnasium

from components.serialization import Deserializer, SerializedState, Serializer
from graphs.assembly.graph import Graph
from graphs.checkpoints import layout
from graphs.checkpoints.env_state import restore_first_env_wrappers
from graphs.checkpoints.reader import Checkpoint
from graphs.checkpoints.training_state import ENVS_SECTION
from graphs.envs.factory import EnvFactory
from graphs.envs.wrapper_state import WrapperState, find_stateful_wrappers, read_wrapper_state
from graphs.errors import SpecError
from graphs.seeding import fork_seeded_rng

WRAPPERS_SECTION = "wrappers"


def serialize_wrapper_state(wrapper_state: WrapperState) -> SerializedState:
    """Return the section. It has no `objects`, so restoring components from it has no effect."""
    serializer = Serializer()
    serializer.add_value(WRAPPERS_SECTION, wrapper_state)
    serializer.state.constant_tensors = []
    return serializer.state


def read_wrapper_section(checkpoint: Checkpoint) -> WrapperState:
    """Return the wrapper state in the acting state of `checkpoint`, which is empty if there is no such section."""
    with checkpoint.open_state(layout.ACTING_STATE) as sections:
        if WRAPPERS_SECTION not in sections:
            return {}
        return Deserializer(sections[WRAPPERS_SECTION]).read_value(WRAPPERS_SECTION)


def recover_wrapper_state(checkpoint: Checkpoint, factory: EnvFactory) -> WrapperState:
    """Return the wrapper state of `checkpoint`. Without that section, it is read from the saved envs of `factory`.

    Raise `SpecError` if the env normalizes its observations, and the checkpoint has the statistics in neither form.
    """
    wrapper_state = read_wrapper_section(checkpoint)
    if wrapper_state or checkpoint.step == 0:
        return wrapper_state
    with fork_seeded_rng(0), contextlib.closing(factory()) as env:
        wrappers = find_stateful_wrappers(env).values()
        if not wrappers:
            return {}
        filenames = layout.get_state_filenames(layout.TRAINING_STATE)
        if all((checkpoint.directory / name).exists() for name in filenames):
            with checkpoint.open_state(layout.TRAINING_STATE) as sections:
                if restore_first_env_wrappers(env, sections[ENVS_SECTION], checkpoint.format_version):
                    return read_wrapper_state(env)
        if any(isinstance(wrapper, gymnasium.wrappers.NormalizeObservation) for wrapper in wrappers):
            raise SpecError(
                "the statistics of NormalizeObservation are not in this checkpoint, and the policy needs them; "
                f"use a checkpoint that has the saved envs in {filenames[0]}",
                checkpoint.directory,
            )
    return {}


def read_loaded_wrapper_state(graph: Graph, factory: EnvFactory) -> WrapperState:
    """Return the wrapper state of the checkpoints that the `load`s of `graph` name. The first `load` has priority."""
    wrapper_state: WrapperState = {}
    for entry in graph.entries.values():
        load = entry.get("load")
        if load.value is not None:
            checkpoint = Checkpoint.find(load.get("run").value, load.get("checkpoint").value or "latest")
            with contextlib.suppress(SpecError):  # The earlier run did not have the wrappers of `factory`.
                wrapper_state = recover_wrapper_state(checkpoint, factory) | wrapper_state
    return wrapper_state
