"""Converting between the batches of a Gymnasium vector env and arrays with the graph's dtypes."""

import copy
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from components.envs.batched import Array
from components.spaces.values import convert_leaf_batch, get_tensor_dtype, map_space, to_space_array
from components.trees import Tree, list_leaves, map_tree
from graphs.assembly.env_metadata import EnvMetadata

_FINAL_OBSERVATION_KEYS = ("final_obs", "final_observation")
_FINAL_INFO_KEY = "final_info"


def is_device_resident(env_device: torch.device, graph_device: torch.device) -> bool:
    """Return whether an env's tensors can stay on their device. On a CPU, NumPy is faster."""
    return env_device.type != "cpu" and env_device.type == graph_device.type


class BatchConverter:
    """Converts the values of the env that returned `example_obs`, for a graph on `graph_device`.

    Results are copies. They are tensors on `array_device` if the env's are on the graph's GPU, and otherwise NumPy's.
    """

    def __init__(self, metadata: EnvMetadata, num_envs: int, example_obs: Any, graph_device: torch.device) -> None:
        self._metadata = metadata
        self._num_envs = num_envs
        example_leaf = list_leaves(example_obs)[0]
        self._env_device = example_leaf.device if isinstance(example_leaf, Tensor) else None
        is_resident = self._env_device is not None and is_device_resident(self._env_device, graph_device)
        self.array_device = graph_device if is_resident else None
        self.xp: Any = torch if is_resident else np
        if is_resident:
            self._action_converters = map_space(self._make_device_action_converter, metadata.action_space)

    def to_observation(self, obs: Any) -> Tree:
        """Return `obs` with the graph's dtypes. Raise `ValueError` if it is not a batch of the observation space."""
        return map_space(self._convert_observation_leaf, self._metadata.observation_space, obs)

    def to_floats(self, values: Any) -> Array:
        """Return `values`, one number for each env, as float64 `[num_envs]`."""
        return self._copy_array(values, self.xp.float64).reshape(self._num_envs)

    def to_mask(self, values: Any) -> Array:
        """Return `values`, one flag for each env, as booleans `[num_envs]`."""
        return self._copy_array(values, self.xp.bool).reshape(self._num_envs)

    def to_info(self, info: Mapping[str, Any]) -> Tree:
        """Return the entries of the info space as float32. A missing entry is 0, and an invalid one is NaN."""
        arrays = {}
        for key, box in self._metadata.info_space.items():
            shape = (self._num_envs, *(box.shape or ()))
            try:
                array = self._copy_array(info[key], self.xp.float32).reshape(shape)
            except KeyError, ValueError, TypeError, RuntimeError:
                fill_value = np.nan if key in info else 0.0
                array = self.xp.full(shape, fill_value, dtype=self.xp.float32, device=self.array_device)
            arrays[key] = array
        return arrays

    def to_env_action(self, action: Tree) -> Any:
        """Return the tensors `action` as the env takes them: in the dtypes of its space, and clipped to its bounds."""
        if self.array_device is not None:
            return map_tree(lambda convert, tensor: convert(tensor), self._action_converters, action)
        return map_tree(self.to_env_array, map_space(to_space_array, self._metadata.action_space, action))

    def to_env_array(self, array: Array) -> Any:
        """Return a copy of `array` as a NumPy array or a tensor, like the env's observations."""
        return array.copy() if self._env_device is None else torch.asarray(array, device=self._env_device, copy=True)

    def _make_device_action_converter(self, leaf: Any) -> Any:
        dtype = getattr(torch, np.dtype(leaf.dtype).name)
        if not dtype.is_floating_point:
            return lambda tensor: tensor.to(self._env_device, dtype, copy=True)
        low, high = (torch.tensor(bound, device=self._env_device) for bound in (leaf.low, leaf.high))
        return lambda tensor: tensor.to(self._env_device, dtype).clamp(low, high)

    def _convert_observation_leaf(self, leaf: Any, batch: Any) -> Array:
        if self.array_device is None:
            array = convert_leaf_batch(leaf, _to_host(batch))
        else:
            array = self._copy_array(batch, get_tensor_dtype(leaf)).contiguous()
        if array.shape != (self._num_envs, *leaf.shape):
            raise ValueError(f"expected a batch of shape {[self._num_envs, *leaf.shape]}, got {list(array.shape)}")
        return array

    def _copy_array(self, values: Any, dtype: Any) -> Array:
        if self.array_device is None:
            return np.array(_to_host(values), dtype)
        return torch.asarray(values, dtype=dtype, device=self.array_device, copy=True, requires_grad=False)


def read_final_values(info: Mapping[str, Any], space: Space, obs: Tree) -> tuple[Any, dict[str, Any]]:
    """Return the batches of final observations (or None) and of final infos that a `SameStep` env has put in `info`.

    Simulators give a whole batch. Gymnasium gives an object for each env that ended, and `obs` fills the other rows.
    """
    final_obs = next((info[key] for key in _FINAL_OBSERVATION_KEYS if key in info), None)
    if isinstance(final_obs, np.ndarray) and final_obs.dtype == object:
        env_indices = [index for index, value in enumerate(final_obs) if value is not None]

        def fill_rows(_leaf: Space, batch: Array, *rows: Any) -> np.ndarray:
            filled = _to_host(batch).copy()
            filled[env_indices] = [_to_host(row) for row in rows]
            return filled

        final_obs = map_space(fill_rows, space, obs, *final_obs[env_indices]) if env_indices else None
    final_info = info.get(_FINAL_INFO_KEY)
    return final_obs, final_info if isinstance(final_info, dict) else {}


def unbatch_info(info: Mapping[str, Any], num_envs: int, env_indices: Sequence[int]) -> list[dict[str, Any]]:
    """Return the info of each of `env_indices`. An entry that is not a batch is common to all envs."""
    infos: list[dict[str, Any]] = [{} for _ in env_indices]
    for key, value in info.items():
        if key in (*_FINAL_OBSERVATION_KEYS, _FINAL_INFO_KEY) or (str(key).startswith("_") and key[1:] in info):
            continue
        value = _to_host(value)
        if isinstance(value, dict):
            rows: Sequence[Any] = unbatch_info(value, num_envs, env_indices)
        elif isinstance(value, np.ndarray) and value.shape[:1] == (num_envs,):
            rows = [copy.copy(row) for row in map(value.__getitem__, env_indices)]
        else:
            rows = [value] * len(env_indices)
        is_present = _to_host(info.get(f"_{key}"))
        for env_info, env_index, row in zip(infos, env_indices, rows, strict=True):
            if is_present is None or is_present[env_index]:
                env_info[key] = row
    return infos


def get_row(space: Space, batch: Tree, index: int) -> Tree:
    """Return the element `index` of `batch` as NumPy values with the dtypes of `space`."""
    rows = map_space(lambda leaf, array: _to_host(array).astype(leaf.dtype), space, batch)
    return map_tree(itemgetter(index), rows)


def _to_host(values: Any) -> Any:
    return values.numpy(force=True) if isinstance(values, Tensor) else values
