"""Skillwire's batched implementations of third-party envs. Gymnasium's registry is left unchanged."""

from collections.abc import Mapping
from typing import Any

_VECTOR_ENTRY_POINTS = {"Ant-v5": "components.envs.ant:BatchedAnt"}
_BATCH_ARGUMENTS = ("simulator", "randomize")


def get_vector_entry_point(env_id: str) -> str | None:
    """Return the `module:Class` of the `BatchedEnv` that implements the third-party `env_id`, or None."""
    return _VECTOR_ENTRY_POINTS.get(env_id)


def get_single_env_kwargs(env_id: str, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `kwargs` of a batch of `env_id`, without those that only Skillwire's implementation accepts."""
    excluded_names = _BATCH_ARGUMENTS if env_id in _VECTOR_ENTRY_POINTS else ()
    return {name: value for name, value in kwargs.items() if name not in excluded_names}
