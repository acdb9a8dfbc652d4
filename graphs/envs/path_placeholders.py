"""Replacing the absolute paths in an env's saved state by placeholders, so that it names no local path."""

import os
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import attrs
import gymnasium

from components.serialization import SerializedState, StateError
from graphs.envs.construction import get_construction_record

_DELIMITER = "\0"
"""A placeholder is this, a label, this again, and the rest of the path. No path contains this character."""


def get_labeled_paths(env: gymnasium.Env, env_index: int = 0) -> dict[str, str]:
    """Return the absolute paths with which `env` was constructed, by the labels that placeholders use."""
    return {f"env {env_index}, {label}": path for label, path in get_construction_record(env).paths.items()}


def insert_placeholders(state: SerializedState, paths: Mapping[str, str]) -> SerializedState:
    """Return `state` with a placeholder for each of `paths`, which are by label, and for every path below one."""
    labels = {path: label for label, path in reversed(list(paths.items()))}

    def replace_path(text: str) -> str:
        if os.path.isabs(text):  # noqa: PTH117 (this is called for every string, and `Path` is slow)
            for prefix in (text, *map(str, (PurePath(text), *PurePath(text).parents))):
                if prefix in labels and text.startswith(prefix):
                    return f"{_DELIMITER}{labels[prefix]}{_DELIMITER}{text.removeprefix(prefix)}"
        return text

    return _map_state_strings(replace_path, state)


def resolve_placeholders(state: SerializedState, paths: Mapping[str, str]) -> SerializedState:
    """Invert `insert_placeholders` with the `paths` of a new env. Raise `StateError` for a label that it lacks."""

    def replace_placeholder(text: str) -> str:
        if not text.startswith(f"{_DELIMITER}env ") or text.count(_DELIMITER) != 2:
            return text
        _, label, suffix = text.split(_DELIMITER)
        if label not in paths:
            raise StateError(label, "was an absolute path when the env was saved, and is not one now")
        return paths[label] + suffix

    return _map_state_strings(replace_placeholder, state)


def _map_state_strings(function: Callable[[str], str], state: SerializedState) -> SerializedState:
    def map_strings(data: Any) -> Any:
        if isinstance(data, list):
            return [map_strings(item) for item in data]
        if isinstance(data, dict):
            return {key: map_strings(item) for key, item in data.items()}
        return function(data) if isinstance(data, str) else data

    return attrs.evolve(state, objects=map_strings(state.objects), nodes=map_strings(state.nodes))
