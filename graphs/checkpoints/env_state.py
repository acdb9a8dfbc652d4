"""Saving and restoring envs and their wrappers, in this process or in others."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import gymnasium

from components.envs.adapters.layers import list_layers
from components.envs.batched import BatchedEnv
from components.serialization import Deserializer, SerializedState, Serializer, StateError
from components.serialization.object_graph import get_state_attributes
from graphs.checkpoints import migrations
from graphs.envs.construction import create_layer_serializer
from graphs.envs.path_placeholders import get_labeled_paths, insert_placeholders, resolve_placeholders
from graphs.envs.vector_env import VectorEnv
from graphs.seeding import get_global_rng_state, set_global_rng_state

LayerErrors = dict[str, str]
"""For each env or wrapper that could not be restored, by name, the reason."""


def _list_layers(env_index: int, env: gymnasium.Env) -> dict[str, object]:
    """Return the wrappers of `env`, outermost first, and then the env itself, by name."""
    layers = list_layers(env)
    return {f"env {env_index}, layer {depth}: {type(layer).__name__}": layer for depth, layer in enumerate(layers)}


def _list_local_layers(envs: Sequence[gymnasium.Env]) -> dict[str, object]:
    return {name: layer for index, env in enumerate(envs) for name, layer in _list_layers(index, env).items()}


def _collect_local_paths(envs: Sequence[gymnasium.Env]) -> dict[str, str]:
    return {label: path for index, env in enumerate(envs) for label, path in get_labeled_paths(env, index).items()}


def serialize_envs(vector_env: VectorEnv | None) -> SerializedState:
    """Return the state of the envs. A value that cannot be saved is recorded as such, and fails in `restore_envs`."""
    local_envs = vector_env.local_envs if vector_env else ()
    serializer = _serialize_layers(_list_local_layers(local_envs))
    remote_states = []
    if vector_env and not local_envs:
        arguments = [(env_index,) for env_index in range(vector_env.num_envs)]
        for content, chunks in vector_env.apply(_serialize_remote_env, arguments):
            remote_states.append((content, {key: serializer.deduplicate(chunk) for key, chunk in chunks.items()}))
    serializer.add_value("remote_envs", remote_states)
    return insert_placeholders(serializer.state, _collect_local_paths(local_envs))


def _serialize_layers(layers: dict[str, object]) -> Serializer:
    serializer = create_layer_serializer(layers)
    for name, layer in layers.items():
        # The `state_dict` of a batched env is all of its state.
        serializer.add_object((name,), layer, {} if isinstance(layer, BatchedEnv) else get_state_attributes(layer))
    return serializer


def _serialize_remote_env(env: gymnasium.Env, env_index: int) -> tuple[str, dict[str, Any]]:
    serializer = _serialize_layers(_list_layers(env_index, env))
    serializer.add_value("rng", get_global_rng_state())
    state = insert_placeholders(serializer.state, get_labeled_paths(env, env_index))
    return json.dumps(state.to_json()), dict(state.chunks)


def restore_envs(
    vector_env: VectorEnv, state: SerializedState, format_version: int, skipped_layers: Collection[str] = ()
) -> LayerErrors:
    """Restore the envs, which have just been reset, except for `skipped_layers`. A layer that fails is left corrupt."""
    envs = vector_env.local_envs
    errors = _restore_layers(_list_local_layers(envs), state, _collect_local_paths(envs), skipped_layers)
    arguments = [
        (env_index, content, chunks, format_version, skipped_layers)
        for env_index, (content, chunks) in enumerate(Deserializer(state).read_value("remote_envs"))
    ]
    for env_errors in vector_env.apply(_restore_remote_env, arguments):
        errors |= env_errors
    return errors


def restore_first_env_wrappers(env: gymnasium.Env, state: SerializedState, format_version: int) -> bool:
    """Restore the wrappers of the first saved env into those of the local `env`. Return whether that succeeded."""
    if remote_states := Deserializer(state).read_value("remote_envs"):
        content, chunks = remote_states[0]
        state = _parse_remote_state(content, chunks, format_version)
    layers = _list_layers(0, env)
    return not _restore_layers(layers, state, get_labeled_paths(env), skipped_layers=list(layers)[-1:])


def _parse_remote_state(content: str, chunks: dict[str, Any], format_version: int) -> SerializedState:
    return SerializedState(**migrations.migrate_remote_env_state(json.loads(content), format_version), chunks=chunks)


def _restore_layers(
    layers: dict[str, object], state: SerializedState, paths: dict[str, str], skipped_layers: Collection[str]
) -> LayerErrors:
    try:
        state = resolve_placeholders(state, paths)
    except StateError as error:
        return dict.fromkeys(layers, str(error))
    deserializer = Deserializer(state, layers)
    updates = {update["path"][0]: update for update in state.objects}
    errors = {}
    for name in layers:
        if name in skipped_layers:
            continue
        try:
            if name not in updates:
                raise StateError(name, "is not in the checkpoint")
            deserializer.apply_update(updates[name])
        except StateError as error:
            errors[name] = str(error)
    return errors


def _restore_remote_env(
    env: gymnasium.Env,
    env_index: int,
    content: str,
    chunks: dict[str, Any],
    format_version: int,
    skipped_layers: Collection[str],
) -> LayerErrors:
    state = _parse_remote_state(content, chunks, format_version)
    errors = _restore_layers(_list_layers(env_index, env), state, get_labeled_paths(env, env_index), skipped_layers)
    set_global_rng_state(Deserializer(state).read_value("rng"))
    return errors
