"""The spaces of an env and the other facts that a graph needs, inferred from a few steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import gymnasium
import numpy as np
import torch
from gymnasium import Space, spaces

from components.envs.adapters.free_joint import read_heading_values
from components.envs.adapters.info_keys import POSITION_KEYS, get_success
from components.spaces import deserialize_space, sample, serialize_space, stack, unstack
from components.trees import Tree, map_tree

_SAMPLE_STEP_COUNT = 3


def _reject_env_creation() -> gymnasium.Env:
    raise ValueError("a loaded policy has no env, so its acting events must not call '$env.make'")


@attrs.frozen
class EnvMetadata:
    """All that a graph knows about an env. A checkpoint stores it, so that a policy loads without the env."""

    id: str
    observation_space: Space
    action_space: Space
    info_space: spaces.Dict
    """The numeric entries of `info`."""
    position: list[int]
    """The indices of the observation that equal the x and y that `info` reports.

    For a goal dictionary, they index its entry `observation`.
    """
    make: Callable[[], gymnasium.Env] = attrs.field(default=_reject_env_creation, eq=False)
    """The env factory, for a component that calls the env's own methods."""
    heading: list[int] = attrs.field(factory=list, kw_only=True)
    """Likewise, the indices of that body's quaternion and of its x and y velocity. Empty unless it has a free joint."""

    @classmethod
    def from_env(cls, env_id: str, env: gymnasium.Env, make: Callable[[], gymnasium.Env]) -> EnvMetadata:
        """Infer the metadata from a few random steps of `env`, so that a broken env raises before training."""
        for space in (env.observation_space, env.action_space):
            serialize_space(space)  # Raises for a space that a checkpoint cannot store.
        steps = _sample_steps(env)
        return cls(
            id=env_id,
            observation_space=env.observation_space,
            action_space=env.action_space,
            info_space=_infer_info_space(steps),
            position=_find_position_indices(steps),
            make=make,
            heading=_find_heading_indices(steps),
        )

    def stack_infos(self, infos: Sequence[Mapping[str, Any]]) -> Tree:
        """Return the entries of `info_space` as float32 tensors `[len(infos), ...]`.

        A missing entry is 0. An entry that is not numeric, or has another size than its space, is NaN.
        """
        return map_tree(torch.from_numpy, self.stack_info_arrays(infos))

    def stack_info_arrays(self, infos: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        """Return the result of `stack_infos` as NumPy arrays."""
        arrays = {key: np.zeros((len(infos), *(box.shape or ())), np.float32) for key, box in self.info_space.items()}
        for key, array in arrays.items():
            for env_index, info in enumerate(infos):
                if key not in info:
                    continue
                try:
                    array[env_index] = np.reshape(info[key], array.shape[1:])
                except ValueError, TypeError:
                    array[env_index] = np.nan
        return arrays

    def to_dict(self) -> dict[str, Any]:
        """Return every field except `make` as JSON data."""
        return {
            "id": self.id,
            "observation_space": serialize_space(self.observation_space),
            "action_space": serialize_space(self.action_space),
            "info_space": serialize_space(self.info_space),
            "position": self.position,
            "heading": self.heading,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> EnvMetadata:
        """Rebuild the metadata from the result of `to_dict`. Its `make` raises."""
        fields: dict[str, Any] = {
            name: deserialize_space(value) if name.endswith("_space") else value for name, value in data.items()
        }
        return cls(**fields)


class _SampledStep(NamedTuple):
    obs_vector: np.ndarray | None
    """The observation, or the entry `observation` of a dictionary. None unless that is a vector."""
    info: dict[str, Any]
    heading_values: list[float]


def _sample_steps(env: gymnasium.Env) -> list[_SampledStep]:
    """Return the result of resetting `env` and of up to `_SAMPLE_STEP_COUNT` random actions."""
    obs, info = env.reset(seed=0)
    actions = unstack(env.action_space, sample(env.action_space, _SAMPLE_STEP_COUNT), _SAMPLE_STEP_COUNT)
    steps = [_copy_step(env, obs, info)]
    for action in actions:
        obs, _, terminated, truncated, info = env.step(action)
        steps.append(_copy_step(env, obs, info))
        if terminated or truncated:
            break
    return steps


def _copy_step(env: gymnasium.Env, obs: Any, info: dict[str, Any]) -> _SampledStep:
    """Copy `obs` and `info`, which an env may modify in place on its next step."""
    get_success(info)  # Raises for an invalid value.
    batch = stack(env.observation_space, [obs])
    if isinstance(batch, dict):
        batch = batch.get("observation")
    is_vector = isinstance(batch, torch.Tensor) and batch.ndim == 2
    return _SampledStep(batch[0].numpy() if is_vector else None, dict(info), read_heading_values(env, info))


def _infer_info_space(steps: list[_SampledStep]) -> spaces.Dict:
    entry_spaces: dict[str, Space] = {}
    for step in steps:
        for key, value in step.info.items():
            if isinstance(key, str) and _is_numeric(value):
                entry_spaces[key] = spaces.Box(-np.inf, np.inf, np.shape(value))
    return spaces.Dict(entry_spaces)


def _is_numeric(value: object) -> bool:
    return isinstance(value, bool | int | float | np.generic | np.ndarray) and np.asarray(value).dtype.kind in "biuf"


def _find_position_indices(steps: list[_SampledStep]) -> list[int]:
    series = [[(step, step.info[key]) for step in steps if key in step.info] for key in POSITION_KEYS]
    return _find_indices([samples for samples in series if samples])


def _find_heading_indices(steps: list[_SampledStep]) -> list[int]:
    steps = [step for step in steps if step.heading_values]
    columns = zip(*(step.heading_values for step in steps), strict=True)
    return _find_indices([list(zip(steps, column, strict=True)) for column in columns])


def _find_indices(series: list[list[tuple[_SampledStep, Any]]]) -> list[int]:
    """Return, for each of `series`, the first unused index of the observation that has its value in all of its steps.

    The result is empty if any of them has no such index.
    """
    indices: list[int] = []
    for samples in series:
        matches = [
            np.isclose(step.obs_vector, value, rtol=1e-5, atol=1e-9)
            for step, value in samples
            if step.obs_vector is not None
        ]
        if not matches:
            return []
        candidates = [int(index) for index in np.flatnonzero(np.all(matches, 0)) if index not in indices]
        if not candidates:
            return []
        indices.append(candidates[0])
    return indices
