"""The ring buffer that every sampler reads."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any, ClassVar

import attrs
import numpy as np
import torch
from torch import Tensor

from components.base import component, positive
from components.memories.arrays import (
    Array,
    Step,
    get_maximum,
    get_storage_device,
    make_range,
    to_array,
    to_device,
    write_rows,
)
from components.memories.next_observations import NextObservationStorage, find_shared_fields
from components.memories.record_validation import get_common_length, validate_field_names, validate_record
from components.memories.storage import Storage
from components.memory_limits import require_memory
from components.protocols import StagedCall, StateDict, is_built_in
from components.trees import Tree, list_leaves, map_tree, zip_leaves

_FLAG_BYTES = 3  # One each for `terminated`, `truncated` and `discarded`.

_Flag = Tensor | bool | None


@component
class Replay(Storage):
    """A replay buffer with one ring of records for each env. When it is full, it overwrites the oldest.

    A record has any named fields, nested or not. The first record fixes their shapes and allocates the memory, on
    the graph's device. On the host, a field such as `next_obs` shares the storage of `obs`. Time steps count the calls
    of `add` and never wrap; `rows` maps an env index (`slot`) and a time step to a row of the storage arrays.
    """

    traceable: ClassVar[bool] = False
    state_attributes: ClassVar[tuple[str, ...]] = (
        "device",
        "upload_device",
        "fields",
        "next_observations",
        "num_envs",
        "steps_per_env",
        "oldest_step",
        "write_step",
        "terminated",
        "truncated",
        "discarded",
        "any_discarded",
        "_is_kept_on_host",
        "_device_steps",
        "_record_shapes",
    )

    capacity: int = attrs.field(validator=positive)
    """The number of records over all envs, rounded up to a multiple of the number of envs."""
    on_host: bool = False
    """In a run on a GPU, keep the records in main memory. Each step and each batch is then transferred."""

    def __attrs_post_init__(self) -> None:
        self.device = get_storage_device()
        self.upload_device = None
        self.fields = {}
        self.next_observations: dict[str, NextObservationStorage] = {}
        self.num_envs = 0
        self.steps_per_env = 0
        self.oldest_step = 0
        self.write_step = 0
        self.terminated = np.zeros(0, bool)
        self.truncated = np.zeros(0, bool)
        self.discarded = np.zeros(0, bool)
        self.any_discarded = False
        self._is_kept_on_host = False
        # `oldest_step` and `write_step` as tensors, once storage is allocated on a device.
        self._device_steps: tuple[Tensor, Tensor] | None = None
        # The shape of each leaf of a valid record.
        self._record_shapes: list[tuple[int, ...]] = []
        if self.on_host or not is_built_in(self):
            self.keep_on_host()

    def state_dict(self) -> StateDict:
        """Return the storage arrays, the episode flags and the range of stored time steps, as NumPy arrays."""
        discarded = to_array(self.discarded)
        return {
            "num_envs": self.num_envs,
            "oldest_step": self.oldest_step,
            "write_step": self.write_step,
            "fields": self.fields if self.device is None else map_tree(to_array, self.fields),
            "next_observations": {name: storage.state_dict() for name, storage in self.next_observations.items()},
            "terminated": to_array(self.terminated),
            "truncated": to_array(self.truncated),
            "discarded": discarded,
            "any_discarded": self.any_discarded if self.device is None else bool(discarded.any()),
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`, taking ownership of its arrays. `capacity` must be unchanged."""
        num_envs = state["num_envs"]
        steps_per_env = self._get_steps_per_env(num_envs) if num_envs else 0
        if num_envs * steps_per_env != len(state["terminated"]):
            stored_capacity = len(state["terminated"]) - num_envs
            raise ValueError(f"the stored replay has a capacity of {stored_capacity:,}, not {self.capacity:,}")
        self.num_envs = num_envs
        self.steps_per_env = steps_per_env
        self.oldest_step = state["oldest_step"]
        self.write_step = state["write_step"]
        self.fields = dict(state["fields"])
        self.next_observations = {}
        for name, storage_state in state["next_observations"].items():
            # Serialization need not preserve object identity, so share the arrays again.
            self.fields[name] = self.fields[name.removeprefix("next_")]
            self.next_observations[name] = NextObservationStorage(self.fields[name], num_envs, steps_per_env)
            self.next_observations[name].load_state_dict(storage_state)
        self.terminated = state["terminated"]
        self.truncated = state["truncated"]
        self.discarded = state["discarded"]
        self.any_discarded = state["any_discarded"]
        self._record_shapes = self._list_record_shapes()
        self._device_steps = None
        if self.device is not None and num_envs:
            self._upload_storage(self.device)

    @property
    def step_bounds(self) -> tuple[Step, Step]:
        """`oldest_step` and `write_step`. On a device they are tensors, which a kernel reads afresh."""
        return self._device_steps or (self.oldest_step, self.write_step)

    def add(
        self, *, terminated: _Flag = None, truncated: _Flag = None, discard: Tensor | bool = False, **fields: Tree
    ) -> None:
        """Store one record for each env. Every field is `[num_envs, ...]`.

        Only `terminated` and `truncated` end an episode. Records for which `discard` is true are never sampled.
        """
        if not self.fields:
            self._allocate(map_tree(self._convert_value, fields), terminated, truncated)
        if self.device is None:
            self._write_arrays(fields, terminated, truncated, discard)
        else:
            self._write_tensors(terminated=terminated, truncated=truncated, discard=discard, **fields)
        self._advance_host_steps()

    def append(self, **record: Tree) -> None:
        """Store one record whose fields have no env axis. The memory must have a single env."""
        self.add(**map_tree(lambda value: self._convert_value(value)[None], record))

    def extend(self, **records: Tree) -> None:
        """Store consecutive records. Every field is `[time, ...]`, and the memory must have a single env."""
        arrays = map_tree(self._convert_value, records)
        for step in range(get_common_length(arrays)):
            self.add(**map_tree(itemgetter(slice(step, step + 1)), arrays))

    def on_break(self) -> None:
        """Mark the newest records as truncated, so that no window continues across a forced reset of the envs."""
        if len(self):
            self.truncated[(self.write_step - 1) % self.steps_per_env :: self.steps_per_env] = True

    def clear(self) -> None:
        """Remove all records. The storage stays allocated."""
        self.oldest_step = self.write_step
        if self._device_steps:
            oldest_step, write_step = self._device_steps
            oldest_step.copy_(write_step)

    def take(self, name: str, rows: Array, key: str | None = None) -> Tree:
        """Copy the field `name`, or only its entry `key`, at `rows`. Each array is `[*rows.shape, ...]`."""
        if name in self.next_observations:
            return self.next_observations[name].gather(rows, self.oldest_step, key)
        return Storage.take(self, name, rows, key)

    def keep_on_host(self) -> None:
        """Have the effect of `on_host`. A component that reads the replay with NumPy calls this in its constructor."""
        if self._device_steps:
            raise ValueError(f"the replay is already allocated on {self.device}; set its 'on_host' to true")
        self._is_kept_on_host = True
        self.upload_device = self.upload_device or self.device
        self.device = None

    def require_device_memory(self, device: torch.device) -> None:
        """Raise `ValueError` if a run on `device` would store this replay there, and it would not fit."""
        if device.type != "cpu" and not self._is_kept_on_host:
            self._require_memory(self.fields, len(self.terminated), device)

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """Return `add`, once storage is allocated on a device."""
        return {"add": StagedCall(self._write_tensors, self._advance_host_steps)} if self._device_steps else {}

    def get_staged_state(self) -> list[Tensor]:
        """Return the step counters. The rows that one `add` writes have no record until those advance."""
        return list(self._device_steps or ())

    def check_errors(self) -> None:
        """Do nothing: `add` finds every error from shapes alone."""

    def _write_arrays(self, fields: dict[str, Tree], terminated: _Flag, truncated: _Flag, discard: _Flag) -> None:
        """Write a record at `write_step` in NumPy storage."""
        pairs_by_name = self._pair_with_storage(fields)
        steps_per_env = self.steps_per_env
        rows = slice(self.write_step % steps_per_env, None, steps_per_env)
        for name, next_observations in self.next_observations.items():
            observations = pairs_by_name.pop(name.removeprefix("next_"))
            next_observations.write(observations, pairs_by_name.pop(name), self.write_step, self.oldest_step)
        for pairs in pairs_by_name.values():
            for storage, array in pairs:
                write_rows(storage, rows, array)
        discarded = to_array(discard)
        self.terminated[rows] = False if terminated is None else to_array(terminated)
        self.truncated[rows] = False if truncated is None else to_array(truncated)
        self.discarded[rows] = discarded
        self.any_discarded = self.any_discarded or bool(np.count_nonzero(discarded))

    def _write_tensors(
        self, *, terminated: _Flag = None, truncated: _Flag = None, discard: Tensor | bool = False, **fields: Tree
    ) -> None:
        """Write a record at `write_step` in storage on a device, and advance the step counters there."""
        pairs = [pair for pairs in self._pair_with_storage(fields).values() for pair in pairs]
        for storage, flag in ((self.terminated, terminated), (self.truncated, truncated), (self.discarded, discard)):
            pairs.append((storage, self._convert_value(False if flag is None else flag).expand(self.num_envs)))
        oldest_step, write_step = self.step_bounds
        rows = self.rows(make_range(self.num_envs, write_step), write_step)
        for storage, tensor in pairs:
            storage.index_copy_(0, rows, tensor.to(storage.dtype))
        write_step.add_(1)
        oldest_step.copy_(self._evict_steps(oldest_step, write_step))

    def _advance_host_steps(self) -> None:
        self.write_step += 1
        self.oldest_step = self._evict_steps(self.oldest_step, self.write_step)

    def _evict_steps(self, oldest_step: Step, write_step: Step) -> Step:
        """Return the oldest time step that remains when the next record is due at `write_step`."""
        return get_maximum(oldest_step, write_step - self.steps_per_env + 1)

    def _convert_value(self, value: Any) -> Array:
        return to_array(value) if self.device is None else to_device(value, self.device)

    def _pair_with_storage(self, fields: dict[str, Tree]) -> dict[str, list[tuple[Array, Array]]]:
        """Return, by field, each storage array with its new values. Raise `ValueError` for an invalid record."""
        convert = to_array if self.device is None else self._convert_value
        pairs_by_name: dict[str, list[tuple[Any, Any]]] = {}
        shapes = []
        if fields.keys() == self.fields.keys():
            for name, field in self.fields.items():
                pairs = pairs_by_name[name] = []
                for storage, value in zip_leaves(field, fields[name]):
                    array = convert(value)
                    pairs.append((storage, array))
                    shapes.append(array.shape)
        if shapes != self._record_shapes:
            validate_record(map_tree(convert, fields), self.fields, self.num_envs)
        return pairs_by_name

    def _list_record_shapes(self) -> list[tuple[int, ...]]:
        return [(self.num_envs, *storage.shape[1:]) for storage in list_leaves(self.fields)]

    def _get_steps_per_env(self, num_envs: int) -> int:
        record_count = -(-self.capacity // num_envs)
        return record_count + 1  # The extra row stores the next observation of the newest record.

    def _require_memory(
        self, arrays: dict[str, Tree], row_count: int, device: torch.device | None, shared_count: int = 0
    ) -> None:
        """Raise `ValueError` unless `device` can hold `row_count` rows like those of `arrays`, with their flags."""
        field_bytes = sum(array.itemsize * int(np.prod(array.shape[1:])) for array in list_leaves(arrays))
        row_bytes = field_bytes + _FLAG_BYTES + shared_count  # A shared field needs one more flag.
        hint = "lower its 'capacity'" + ("" if device is None else ", or set its 'on_host' to true")
        require_memory(f"a replay of {self.capacity:,} steps", row_count * row_bytes, hint, device)

    def _allocate(self, arrays: dict[str, Tree], terminated: _Flag, truncated: _Flag) -> None:
        """Allocate storage for records with the dtypes and shapes of `arrays`."""
        num_envs = get_common_length(arrays)
        validate_field_names(arrays, {"terminated": terminated, "truncated": truncated})
        steps_per_env = self._get_steps_per_env(num_envs)
        row_count = num_envs * steps_per_env
        # Sharing needs a pool of final observations that grows with the data, which a kernel cannot have.
        shared_names = find_shared_fields(arrays) if self.device is None else []
        unshared_arrays = {name: value for name, value in arrays.items() if name not in shared_names}
        self._require_memory(unshared_arrays, row_count, self.device, len(shared_names))

        xp: Any = np if self.device is None else torch
        storage = map_tree(
            lambda array: xp.zeros((row_count, *array.shape[1:]), dtype=array.dtype, device=self.device),
            unshared_arrays,
        )
        for name in shared_names:
            storage[name] = storage[name.removeprefix("next_")]
        self.num_envs = num_envs
        self.steps_per_env = steps_per_env
        self.fields = {name: storage[name] for name in arrays}
        self.next_observations = {
            name: NextObservationStorage(storage[name], num_envs, steps_per_env) for name in shared_names
        }
        self.terminated = xp.zeros(row_count, dtype=xp.bool, device=self.device)
        self.truncated = xp.zeros_like(self.terminated)
        self.discarded = xp.zeros_like(self.terminated)
        self._record_shapes = self._list_record_shapes()
        if self.device is not None:
            self._create_device_steps(self.device)

    def _upload_storage(self, device: torch.device) -> None:
        """Replace the NumPy storage with tensors on `device`, in which no field is shared."""
        self._require_memory(self.fields, len(self.terminated), device)
        for name, storage in self.next_observations.items():
            self.fields[name] = storage.expand(self.oldest_step, self.write_step)
        self.next_observations = {}
        self.fields = map_tree(self._convert_value, self.fields)
        self.terminated = to_device(self.terminated, device)
        self.truncated = to_device(self.truncated, device)
        self.discarded = to_device(self.discarded, device)
        self._create_device_steps(device)

    def _create_device_steps(self, device: torch.device) -> None:
        oldest_step = torch.full((), self.oldest_step, device=device)
        self._device_steps = (oldest_step, torch.full((), self.write_step, device=device))
        self.any_discarded = True  # The host never reads the flags.
