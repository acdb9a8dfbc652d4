"""Deduplicated storage for next observations."""

import numpy as np

from components.memories.arrays import gather_rows, read_rows_if_different, write_rows
from components.protocols import StateDict
from components.trees import Tree, map_tree, zip_leaves

_Writes = list[tuple[np.ndarray, np.ndarray]]
"""Each storage array of a field, with its new values."""


def find_shared_fields(arrays: dict[str, Tree]) -> list[str]:
    """Return each name `next_X` whose field has the structure, dtypes and shapes of a field `X`."""
    layouts = map_tree(lambda array: f"{array.dtype} {array.shape}", arrays)
    candidates = [name for name in arrays if name.startswith("next_") and not name.startswith("next_next_")]
    return [name for name in candidates if layouts.get(name.removeprefix("next_")) == layouts[name]]


class NextObservationStorage:
    """Stores a field such as `next_obs` in the arrays of `obs`, one time step later.

    Where the next record has a different `obs`, as after a reset, the true next observation moves to a small pool.
    """

    def __init__(self, observations: Tree, num_envs: int, steps_per_env: int) -> None:
        """Share `observations`, the replay's storage arrays of shape `[num_envs * steps_per_env, ...]`."""
        self.observations = observations
        self.num_envs = num_envs
        self.steps_per_env = steps_per_env
        # For each replay row, whether its next observation is in the pool.
        self.is_pooled = np.zeros(num_envs * steps_per_env, bool)
        # `step * num_envs + env_index` for each pool entry. Keys increase, so a binary search finds an entry.
        self.keys = np.zeros(0, np.int64)
        self.pool = map_tree(lambda array: array[:0].copy(), observations)
        self.entry_count = 0

    def state_dict(self) -> StateDict:
        """Return the pool, its keys and the number of entries in use. The replay saves the shared arrays."""
        return {"is_pooled": self.is_pooled, "keys": self.keys, "pool": self.pool, "count": self.entry_count}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`, taking ownership of its arrays."""
        self.is_pooled = state["is_pooled"]
        self.keys = state["keys"]
        self.pool = state["pool"]
        self.entry_count = state["count"]

    def write(self, observations: _Writes, next_observations: _Writes, write_step: int, oldest_step: int) -> None:
        """Write both fields of the record at `write_step`. Each array is `[num_envs, ...]`."""
        steps_per_env = self.steps_per_env
        rows = slice(write_step % steps_per_env, None, steps_per_env)
        self.is_pooled[rows] = False
        # These rows have the previous record's next observations.
        changes = []
        for storage, new in observations:
            previous = read_rows_if_different(storage, rows, new)
            if previous is not None:
                changes.append((storage, previous, new))
        if changes and write_step > oldest_step:
            has_changed = np.zeros(self.num_envs, bool)
            for _, previous, new in changes:
                # NumPy reduces short axes slowly, so this avoids `any`.
                has_changed[np.flatnonzero(previous != new.ravel()) // (new.size // self.num_envs)] = True
            self._move_to_pool(np.flatnonzero(has_changed), write_step - 1, oldest_step)
        for storage, _, new in changes:
            write_rows(storage, rows, new)
        next_rows = slice((write_step + 1) % steps_per_env, None, steps_per_env)
        for storage, new in next_observations:
            write_rows(storage, next_rows, new)

    def gather(self, rows: np.ndarray, oldest_step: int, key: str | None = None) -> Tree:
        """Copy the next observations of `rows`, or only their entry `key`. Each array is `[*rows.shape, ...]`."""
        steps_per_env = self.steps_per_env
        next_rows = rows + 1
        if oldest_step:  # No ring wraps before the first record is evicted.
            next_rows[next_rows % steps_per_env == 0] -= steps_per_env
        result = gather_rows(self.observations if key is None else self.observations[key], next_rows)
        (indices,) = self.is_pooled.take(rows).ravel().nonzero()
        if len(indices):
            entries = self._find_entries(rows.take(indices), oldest_step)
            for array, pool in zip_leaves(result, self.pool if key is None else self.pool[key]):
                array.reshape(rows.size, *pool.shape[1:])[indices] = pool.take(entries, 0)
        return result

    def expand(self, oldest_step: int, write_step: int) -> Tree:
        """Return the next observations of the stored time steps as arrays of their own, indexed by row."""
        offsets = np.arange(oldest_step, write_step) % self.steps_per_env
        rows = np.arange(self.num_envs)[:, None] * self.steps_per_env + offsets
        expanded = map_tree(np.zeros_like, self.observations)
        for array, values in zip_leaves(expanded, self.gather(rows, oldest_step)):
            array[rows] = values
        return expanded

    def _find_entries(self, rows: np.ndarray, oldest_step: int) -> np.ndarray:
        """Return the pool indices of the next observations of `rows`, all of which must be pooled."""
        keys = rows
        if oldest_step or self.num_envs > 1:  # Otherwise a row is its own key.
            steps = oldest_step + (rows - oldest_step) % self.steps_per_env
            keys = steps * self.num_envs + rows // self.steps_per_env
        return self.keys[: self.entry_count].searchsorted(keys)

    def _move_to_pool(self, env_indices: np.ndarray, step: int, oldest_step: int) -> None:
        """Copy the next observations of `env_indices` at the time step `step` from the shared arrays to the pool."""
        self._reserve_entries(len(env_indices), oldest_step)
        entries = slice(self.entry_count, self.entry_count + len(env_indices))
        self.keys[entries] = step * self.num_envs + env_indices
        ring_starts = env_indices * self.steps_per_env
        next_rows = ring_starts + (step + 1) % self.steps_per_env
        for pool, storage in zip_leaves(self.pool, self.observations):
            pool[entries] = storage.take(next_rows, 0)
        self.entry_count += len(env_indices)
        self.is_pooled[ring_starts + step % self.steps_per_env] = True

    def _reserve_entries(self, new_entry_count: int, oldest_step: int) -> None:
        """If the pool lacks space for `new_entry_count` entries, reallocate it without those of evicted records."""
        if self.entry_count + new_entry_count <= len(self.keys):
            return
        evicted_count = int(self.keys[: self.entry_count].searchsorted(oldest_step * self.num_envs))
        live_entries = slice(evicted_count, self.entry_count)
        self.entry_count -= evicted_count
        capacity = 3 * (self.entry_count + new_entry_count) // 2

        def resize_array(array: np.ndarray) -> np.ndarray:
            resized = np.zeros((capacity, *array.shape[1:]), array.dtype)
            resized[: self.entry_count] = array[live_entries]
            return resized

        self.keys = resize_array(self.keys)
        self.pool = map_tree(resize_array, self.pool)
