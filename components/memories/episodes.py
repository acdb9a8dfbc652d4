"""Finding the episode to which a stored step belongs. A discarded record is an episode of its own."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from components.memories.arrays import Array, gather_rows, make_range
from components.memories.storage import Storage


class Episodes(NamedTuple):
    """The stored part of some episodes. Every array is `[batch]`."""

    env_indices: Array
    first_steps: Array
    last_steps: Array


def _mark_last_steps(storage: Storage, rows: Array) -> Array:
    """Return whether an episode ends at each of `rows`, which are `[num_envs, time]` and consecutive in time."""
    is_last = gather_rows(storage.terminated, rows) | gather_rows(storage.truncated, rows)
    if storage.any_discarded:
        is_discarded = gather_rows(storage.discarded, rows)
        is_last |= is_discarded
        is_last[:, :-1] |= is_discarded[:, 1:]
    return is_last


def scan_episodes(storage: Storage, env_indices: Tensor, steps: Tensor) -> Episodes:
    """Return the episodes of `env_indices` at `steps`, both `[batch]`, from one pass over a storage on a device."""
    oldest_step, write_step = storage.step_bounds
    all_steps = oldest_step + make_range(storage.steps_per_env, steps)
    rows = storage.rows(make_range(storage.num_envs, steps)[:, None], all_steps)
    is_last = (_mark_last_steps(storage, rows) | (all_steps >= write_step - 1)).flatten().long()
    # These ids never decrease, so a binary search finds the ends of an episode.
    episode_ids = is_last.cumsum(0) - is_last
    positions = env_indices * storage.steps_per_env + steps - oldest_step
    ids = episode_ids[positions]
    first_steps = steps - positions + torch.searchsorted(episode_ids, ids)
    last_steps = steps - positions + torch.searchsorted(episode_ids, ids, right=True) - 1
    return Episodes(env_indices, first_steps, last_steps)


class EpisodeIndex:
    """The episode of each row of a NumPy storage, maintained incrementally.

    `bounds` has, for each row of a finished episode, the episode's first and last time steps. `start_steps` has, for
    each env, the first time step of its unfinished episode.
    """

    def __init__(self, bounds: np.ndarray, start_steps: np.ndarray) -> None:
        self.bounds = bounds
        self.start_steps = start_steps

    def add_steps(self, storage: Storage, new_steps: range) -> Episodes | None:
        """Index the records at `new_steps`, and return the episodes that they finish, if there are any."""
        # A discarded record ends an episode at the step before it.
        steps = range(max(new_steps.start - storage.any_discarded, storage.oldest_step), new_steps.stop)
        is_last = _mark_last_steps(storage, storage.rows_at(steps).reshape(storage.num_envs, -1))
        if not np.count_nonzero(is_last):
            return None
        env_indices, step_offsets = is_last.nonzero()
        last_steps = steps.start + step_offsets
        first_steps = np.maximum(self.start_steps[env_indices], storage.oldest_step)
        first_steps[1:] = np.where(env_indices[1:] == env_indices[:-1], last_steps[:-1] + 1, first_steps[1:])
        np.maximum.at(self.start_steps, env_indices, last_steps + 1)
        is_new = first_steps <= last_steps
        if not is_new.any():
            return None
        episodes = Episodes(env_indices[is_new], first_steps[is_new], last_steps[is_new])
        rows, episode_indices = list_episode_rows(storage, episodes)
        self.bounds[rows] = np.stack([episodes.first_steps, episodes.last_steps], 1)[episode_indices]
        return episodes

    def find(self, storage: Storage, env_indices: np.ndarray, steps: np.ndarray) -> Episodes:
        """Return the episodes of `env_indices` at `steps`, both `[batch]`."""
        start_steps = self.start_steps.take(env_indices)
        is_unfinished = steps >= start_steps
        bounds = self.bounds.take(storage.rows(env_indices, steps), 0)
        first_steps = np.maximum(np.where(is_unfinished, start_steps, bounds[:, 0]), storage.oldest_step)
        return Episodes(env_indices, first_steps, np.where(is_unfinished, storage.write_step - 1, bounds[:, 1]))


def list_episode_rows(storage: Storage, episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """Return all rows of `episodes`, which are NumPy arrays, and for each row the index of its episode."""
    lengths = episodes.last_steps - episodes.first_steps + 1
    episode_indices = np.arange(len(lengths)).repeat(lengths)
    step_shifts = episodes.first_steps - (lengths.cumsum() - lengths)
    steps = np.arange(len(episode_indices)) + step_shifts[episode_indices]
    return storage.rows(episodes.env_indices[episode_indices], steps), episode_indices
