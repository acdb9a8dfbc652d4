"""Selecting rows of a storage on a device, uniformly or by priority.

Rejection sampling and a sum tree need loops that depend on the data. These classes instead search the cumulative sum
of a weight for every row. The weights are integers, so that sum is exact, and a row of weight 0 is never selected.
"""

import numpy as np
import torch
from torch import Tensor

from components.memories.arrays import Step, TensorRng, make_range, to_array, to_device
from components.memories.storage import Storage
from components.memories.sum_tree import SumTree

_MAX_TOTAL_WEIGHT = 2**62


def has_settled_starts(storage: Storage, start_interval: int) -> bool:
    """Return whether `storage` is full, or long enough that one discarded step of each env leaves a valid start.

    `start_interval` is the maximum number of time steps from one valid start to the next. No flag is read.
    """
    return storage.write_step - storage.oldest_step >= min(2 * start_interval, storage.steps_per_env - 1)


def mask_steps(storage: Storage, mask: Tensor, first_step: Step, stop_step: Step) -> Tensor:
    """Return `mask`, which has an element for each row, set to false outside `range(first_step, stop_step)`."""
    steps = _get_ring_steps(storage)
    return (mask.view(storage.num_envs, -1) & (steps >= first_step) & (steps < stop_step)).flatten()


def _get_ring_steps(storage: Storage) -> Tensor:
    """Return the time step at each position of an env's ring, as `[steps_per_env]`."""
    _, steps = storage.locate(make_range(storage.steps_per_env, storage.discarded))
    return steps


class DeviceRowSampler:
    """Samples rows in proportion to their weights, and records on `device` if all weights were ever 0."""

    FAILURE_MESSAGE = (
        "a batch was sampled while the memory had no valid record, which a GPU run cannot wait for; "
        "raise the event's 'after', or the memory's 'capacity'"
    )

    def __init__(self, device: torch.device) -> None:
        self._rng = TensorRng(device)
        self.has_failed = torch.zeros((), dtype=torch.bool, device=device)

    def list_tensors(self) -> list[Tensor]:
        """Return the tensors that sampling modifies."""
        return [self.has_failed]

    def sample_uniformly(self, mask: Tensor, count: int) -> Tensor:
        """Sample `count` indices of true elements of `mask`, independently."""
        return self._find_rows(mask, self._rng.random(count))

    def sample_stratified(self, weights: Tensor, count: int) -> Tensor:
        """Sample one index from each of `count` equal intervals of the sum of the int64 `weights`."""
        return self._find_rows(weights, (make_range(count, weights) + self._rng.random(count)) / count)

    def _find_rows(self, weights: Tensor, quantiles: Tensor) -> Tensor:
        cumulative_weights = weights.cumsum(0)
        total = cumulative_weights[-1]
        self.has_failed.logical_or_(total == 0)
        # The clamp undoes rounding up. If the total is 0, it selects row 0.
        prefix_sums = (quantiles * total).long().clamp(max=total - 1)
        return torch.searchsorted(cumulative_weights, prefix_sums, right=True)


class DevicePriorities:
    """A priority for each row of `storage`, on its device.

    They start as those of `tree`, which covers the time steps before `stop_step`. New records get `max_priority`.
    """

    def __init__(self, storage: Storage, tree: SumTree | None, max_priority: float, stop_step: int) -> None:
        self._storage = storage
        device = storage.discarded.device
        self._priorities = torch.zeros_like(storage.discarded, dtype=torch.float64)
        if tree is not None:
            self._priorities.copy_(to_device(tree[np.arange(len(self._priorities))], device))
        self._max_priority = torch.full((), max_priority, dtype=torch.float64, device=device)
        self._stop_step = torch.full((), stop_step, device=device)
        self.has_non_finite_error = torch.zeros((), dtype=torch.bool, device=device)

    def list_tensors(self) -> list[Tensor]:
        """Return the tensors that sampling and updating modify."""
        return [self._priorities, self._max_priority, self._stop_step, self.has_non_finite_error]

    def add_steps(self, stop_step: Tensor) -> None:
        """Give the maximum priority to the time steps before `stop_step` that had none."""
        is_new = _get_ring_steps(self._storage) >= self._stop_step
        priorities = torch.where(is_new, self._max_priority, self._priorities.view(self._storage.num_envs, -1))
        self._priorities.copy_(priorities.flatten())
        self._stop_step.copy_(stop_step)

    def sample(self, row_sampler: DeviceRowSampler, mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Sample `count` rows of `mask`. Return them, and the minimum priority divided by the priority of each."""
        priorities = self._priorities * mask
        # For a million rows, the resolution is 2e-13 of the maximum priority.
        weights = (priorities / self._max_priority * float(_MAX_TOTAL_WEIGHT // len(mask))).ceil().long()
        rows = row_sampler.sample_stratified(weights, count)
        minimum = torch.where(priorities > 0, priorities, torch.inf).min()
        return rows, (minimum / priorities[rows]).clamp(max=1)

    def update(self, rows: Tensor, priorities: Tensor) -> None:
        """Set the float64 `priorities` of `rows`, both `[batch]`. A repeated row gets the largest of its values."""
        is_finite = priorities.isfinite()
        self.has_non_finite_error.logical_or_(~is_finite.all())
        priorities = torch.where(is_finite, priorities, self._max_priority)
        self._priorities.scatter_reduce_(0, rows, priorities, "amax", include_self=False)
        self._max_priority.clamp_(min=priorities.max())

    def download(self, first_step: int, can_start: Tensor) -> tuple[SumTree, float, range]:
        """Return a sum tree of the rows in the mask `can_start` from `first_step` on, the maximum, and those steps."""
        steps = range(first_step, max(first_step, int(self._stop_step)))
        priorities = to_array(self._priorities * mask_steps(self._storage, can_start, steps.start, steps.stop))
        tree = SumTree(len(priorities))
        tree[np.arange(len(priorities))] = priorities
        return tree, float(self._max_priority), steps
