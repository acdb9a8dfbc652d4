"""The read-only interface through which samplers see stored records."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.memories.arrays import (
    Array,
    Step,
    gather_rows,
    keep_true_prefix,
    make_ones,
    make_range,
    may_have_true,
    pad_with_last_valid,
    reverse_sequences,
    to_device,
    to_tensors,
)
from components.trees import Tree, map_tree


class Storage:
    """Records in one ring for each env, with the index arithmetic that reads them.

    A subclass sets the attributes below. Every array is `[num_envs * steps_per_env, ...]`, with each env's ring in
    consecutive rows, of which at least one has no record.
    """

    device: torch.device | None
    """The device of the arrays, which are then tensors, as are all indices. None means NumPy arrays."""
    upload_device: torch.device | None
    """The device to which batches are copied, if the arrays are NumPy arrays and the graph is not on the CPU."""
    fields: dict[str, Tree]
    terminated: Array
    truncated: Array
    discarded: Array
    any_discarded: bool
    """Whether `discarded` may have a true element. While it is false, samplers skip rejection sampling."""
    num_envs: int
    steps_per_env: int
    oldest_step: int
    write_step: int
    """The stored time steps are `range(oldest_step, write_step)`."""

    def __len__(self) -> int:
        return self.num_envs * (self.write_step - self.oldest_step)

    @property
    def step_bounds(self) -> tuple[Step, Step]:
        """`oldest_step` and `write_step`. A storage on a device returns tensors, which a kernel reads afresh."""
        return self.oldest_step, self.write_step

    def contents(self) -> dict[str, Tree]:
        """Return all records, oldest first, as `[num_envs, time, ...]`."""
        return read_batch(self, self.gather, self._get_row_grid(range(self.oldest_step, self.write_step)))

    def rows(self, slot: Array | int, time: Array) -> Array:
        """Return the storage rows for the env indices `slot` and the time steps `time`, broadcast together."""
        return slot * self.steps_per_env + time % self.steps_per_env

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """Return the env indices and the time steps of `rows`. This inverts the method `rows`."""
        rows = to_indices(self, rows)
        oldest_step, _ = self.step_bounds
        return rows // self.steps_per_env, oldest_step + (rows - oldest_step) % self.steps_per_env

    def rows_at(self, times: range) -> Array:
        """Return the rows of all envs at the time steps `times`, as `[num_envs * len(times)]`, env by env."""
        if len(times) == 1 and self.device is None:  # The records of one iteration, in a seventh of the time.
            return np.arange(times.start % self.steps_per_env, len(self.terminated), self.steps_per_env)
        return self._get_row_grid(times).ravel()

    def runs(
        self, slot: Array, start: Array, length: int, breaks: Callable[[Array], Array] | None = None
    ) -> tuple[Array, Array]:
        """Return the rows and validity mask, both `[batch, length]`, of sequences of consecutive steps.

        They begin at the env indices `slot` and the time steps `start`. A sequence ends with its episode, before a
        discarded record, or at the newest record, and is padded with its last row. `breaks` maps the rows to a
        `[batch, length - 1]` mask of further boundaries between adjacent steps.
        """
        slot = to_indices(self, slot)
        start = to_indices(self, start)
        if length == 1:
            rows = self.rows(slot, start)[:, None]
            return rows, make_ones(rows, "bool")
        _, write_step = self.step_bounds
        steps = start[:, None] + make_range(length, start)
        rows = self.rows(slot[:, None], steps)
        is_boundary = self._ends_episode(rows)[:, :-1]
        if self.any_discarded:
            is_boundary |= gather_rows(self.discarded, rows)[:, 1:]
        if breaks:
            is_boundary |= breaks(rows)
        valid = steps < write_step
        valid[:, 1:] &= ~is_boundary
        if not may_have_true(~valid):
            return rows, valid
        valid = keep_true_prefix(valid)
        return pad_with_last_valid(rows, valid), valid

    def history(self, slot: Array, start: Array, length: int) -> tuple[Array, Array]:
        """Return the rows and validity mask, both `[batch, length]`, of the steps before `start` in the envs `slot`.

        Only stored steps of the same episode, after any discarded record, are valid. Padding comes first, and repeats
        the earliest valid row, or the row of `start` if there is none.
        """
        slot = to_indices(self, slot)
        start = to_indices(self, start)
        oldest_step, _ = self.step_bounds
        # Go backward from `start` itself, so that every sequence has a valid row to pad with.
        lags = make_range(length + 1, start)
        steps = start[:, None] - lags
        rows = self.rows(slot[:, None], steps)
        is_boundary = self._ends_episode(rows) | (steps < oldest_step)
        if self.any_discarded:
            is_boundary |= gather_rows(self.discarded, rows)
        valid = keep_true_prefix(~is_boundary | (lags == 0))
        rows = pad_with_last_valid(rows, valid)
        return reverse_sequences(rows[:, 1:]), reverse_sequences(valid[:, 1:])

    def take(self, name: str, rows: Array, key: str | None = None) -> Tree:
        """Copy the field `name`, or only its entry `key`, at `rows`. Each array is `[*rows.shape, ...]`."""
        field = self.field(name)
        return gather_rows(field if key is None else field[key], rows)

    def gather(self, rows: Array, names: Collection[str] | None = None) -> dict[str, Tree]:
        """Copy the fields `names` (by default all) and `terminated` at `rows`, as tensors `[*rows.shape, ...]`."""
        records = {name: self.take(name, rows) for name in (self.fields if names is None else names)}
        records["terminated"] = gather_rows(self.terminated, rows)
        return to_tensors(records)

    def field(self, name: str) -> Tree:
        """Return the storage arrays of the field `name`, indexed by row. Read a field such as `next_obs` by `take`."""
        if name not in self.fields:
            raise ValueError(f"the memory has no field {name!r}; its fields are {', '.join(self.fields)}")
        return self.fields[name]

    def _ends_episode(self, rows: Array) -> Array:
        return gather_rows(self.terminated, rows) | gather_rows(self.truncated, rows)

    def _get_row_grid(self, steps: range) -> Array:
        """Return the rows of all envs at `steps`, as `[num_envs, len(steps)]`."""
        xp: Any = np if self.device is None else torch
        env_indices = xp.arange(self.num_envs, device=self.device)
        return self.rows(env_indices[:, None], xp.arange(steps.start, steps.start + len(steps), device=self.device))


def to_indices(storage: Storage, indices: Array) -> Array:
    """Return `indices` in the array library of `storage`, so that a caller may pass NumPy arrays on any device."""
    return indices if storage.device is None else to_device(indices, storage.device)


def read_batch(storage: Storage, read: Callable[..., Tree], *arguments: Any) -> Tree:
    """Return `read(*arguments)`, a batch from `storage`, on the graph's device.

    For a storage on the host, `read` runs with the CPU as torch's default device, and so needs no device code.
    """
    device = storage.upload_device
    if device is None:
        return read(*arguments)
    with torch.device("cpu"):
        batch = read(*arguments)
    return map_tree(lambda leaf: leaf.to(device) if isinstance(leaf, Tensor) else leaf, batch)
