"""Copying what an env's wrappers have learned to the wrappers of another env.

For Gymnasium's wrappers, that is their running statistics. For a user's, it is every attribute that has changed since
construction, or its `state_dict`. It is loaded before `reset`, which clears the part that belongs to one episode.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import VectorWrapper
from torch import Tensor

from components.envs.adapters.layers import TransparentWrapper, list_layers, seed_spaces
from components.envs.adapters.normalization import freeze_statistics, get_running_statistics
from components.serialization import Deserializer, SerializedState, StateError, type_checks
from components.serialization.object_graph import get_state_attributes
from components.serialization.state import UNSAVED_HINT
from graphs.envs.construction import (
    compute_attribute_digests,
    create_layer_serializer,
    get_construction_record,
    name_inner_layers,
)
from graphs.envs.path_placeholders import get_labeled_paths, insert_placeholders, resolve_placeholders
from graphs.envs.vector_env import VectorEnv
from graphs.errors import RunError, describe_exception
from graphs.seeding import fork_seeded_rng

WrapperState = dict[str, tuple[str, dict[str, np.ndarray]]]
"""The JSON and the arrays of each wrapper's state, by the keys of `find_stateful_wrappers`."""


def find_stateful_wrappers(env: gymnasium.Env) -> dict[str, gymnasium.Env]:
    """Return the wrappers of the local `env` that may learn, by a key that is equal for the same wrapper of any env.

    The key has the class name, the shape of the observations that the wrapper receives, and an index among equals.
    """
    wrappers: dict[str, gymnasium.Env] = {}
    counts: Counter[str] = Counter()
    for layer in reversed(list_layers(env)[:-1]):
        if type_checks.is_user_defined(type(layer)) or get_running_statistics(layer):
            is_vector_wrapper = isinstance(layer, VectorWrapper)
            space = layer.env.single_observation_space if is_vector_wrapper else layer.env.observation_space
            name = f"{type(layer).__name__} of {space.shape}"
            wrappers[f"{name} #{counts[name]}"] = layer
            counts[name] += 1
    return wrappers


def read_batch_wrapper_state(vector_env: VectorEnv) -> WrapperState:
    """Return the result of `read_wrapper_state` for the first env of `vector_env`."""
    return vector_env.apply(read_wrapper_state, [()])[0]


def load_batch_wrapper_state(
    vector_env: VectorEnv, wrapper_state: WrapperState, seeds: Sequence[int], freeze: bool = False
) -> None:
    """Call `load_wrapper_state` for every env of `vector_env`, which the caller must then reset with `seeds`."""
    if wrapper_state:
        arguments = [(wrapper_state, seed, freeze) for seed in seeds[: vector_env.instance_count]]
        vector_env.apply(load_wrapper_state, arguments)


def read_wrapper_state(env: gymnasium.Env) -> WrapperState:
    """Return a copy of what the wrappers of `env` have learned."""
    initial_digests = get_construction_record(env).digests
    wrapper_state = {}
    for key, wrapper in find_stateful_wrappers(env).items():
        attributes = get_running_statistics(wrapper)
        if id(wrapper) in initial_digests:
            changes = compute_attribute_digests(wrapper).items() - initial_digests[id(wrapper)].items()
            all_attributes = get_state_attributes(wrapper)
            attributes = {name: all_attributes[name] for name, _ in sorted(changes)}
        serializer = create_layer_serializer(name_inner_layers(wrapper) | {key: wrapper})
        serializer.add_object((key,), wrapper, attributes)
        state = insert_placeholders(serializer.state, get_labeled_paths(env))
        wrapper_state[key] = json.dumps(state.to_json()), {name: chunk.copy() for name, chunk in state.chunks.items()}
    return wrapper_state


def load_wrapper_state(env: gymnasium.Env, wrapper_state: WrapperState, seed: int | None, freeze: bool = False) -> None:
    """Load `wrapper_state` into the matching wrappers of `env`, which the caller must then reset with `seed`."""
    if not wrapper_state:
        return
    try:
        wrappers = {key: wrapper for key, wrapper in find_stateful_wrappers(env).items() if key in wrapper_state}
        if any(type_checks.is_user_defined(wrapper.reset) for wrapper in wrappers.values()):
            # The state is from the middle of an episode, where such a `reset` may step the env, as after a lost life.
            _reset_env(env, seed)
        for key, wrapper in wrappers.items():
            content, chunks = wrapper_state[key]
            state = resolve_placeholders(SerializedState(**json.loads(content), chunks=chunks), get_labeled_paths(env))
            previous_attributes = dict(vars(wrapper))
            Deserializer(state, name_inner_layers(wrapper) | {key: wrapper}).apply_update(state.objects[0])
            if isinstance(wrapper, VectorWrapper):
                _restore_per_env_arrays(wrapper, previous_attributes)
    except StateError as error:
        raise RunError(f"cannot copy a wrapper's state to a new env: {error}. {UNSAVED_HINT}") from error
    if freeze:
        freeze_statistics(env)


def _restore_per_env_arrays(wrapper: VectorWrapper, previous_attributes: dict[str, Any]) -> None:
    """Undo the loading of arrays that have a row for each env of a batch of another size."""
    for name, previous in previous_attributes.items():
        loaded = vars(wrapper).get(name)
        if isinstance(previous, np.ndarray | Tensor) and isinstance(loaded, np.ndarray | Tensor):
            has_env_axis = previous.shape[:1] == (wrapper.num_envs,)
            if has_env_axis and loaded.shape[:1] != previous.shape[:1] and loaded.shape[1:] == previous.shape[1:]:
                vars(wrapper)[name] = previous


class FrozenWrapperState(TransparentWrapper):
    """Starts every episode of `env` from `wrapper_state` with frozen statistics, as evaluation does."""

    def __init__(self, env: gymnasium.Env, wrapper_state: WrapperState) -> None:
        super().__init__(env)
        self._wrapper_state = wrapper_state
        load_wrapper_state(env, wrapper_state, seed=None, freeze=True)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        load_wrapper_state(self.env, self._wrapper_state, seed, freeze=True)
        if seed is not None:
            seed_spaces(self.env, seed)
        return self.env.reset(seed=seed, options=options)


def _reset_env(env: gymnasium.Env, seed: int | None) -> None:
    try:
        if seed is not None:
            seed_spaces(env, seed)
        with fork_seeded_rng(seed or 0):
            env.reset(seed=seed)
    except Exception as error:
        raise RunError(f"the env raised {describe_exception(error)}, in reset") from error
