"""Serving a rollout's shuffled minibatches on a device, where the host does not know how many rows are valid."""

import copy

import numpy as np
import torch
from torch import Tensor

from components.memories.arrays import TensorRng, gather_rows, make_range, to_array, to_device
from components.trees import Tree, list_leaves, map_tree, zip_leaves

_MAX_PERMUTATIONS = 32


class DeviceMinibatches:
    """Buffers for up to `row_count` rows like those of `example`, with a permutation for each of `epochs` passes.

    The tensors are never reallocated. Passes beyond the last permutation use the permutations again, in order.
    """

    def __init__(self, example: dict[str, Tree], row_count: int, epochs: int) -> None:
        self._device = list_leaves(example)[0].device
        self._data = map_tree(lambda tensor: tensor.new_zeros((row_count, *tensor.shape[1:])), example)
        # Discarded rows shorten an epoch, so the last minibatches begin one more.
        permutation_count = min(epochs + 1, _MAX_PERMUTATIONS)
        # Each permutation begins with the `_valid_count` valid rows.
        self._permutations = torch.zeros((permutation_count, row_count), dtype=torch.int64, device=self._device)
        self._valid_count = torch.ones((), dtype=torch.int64, device=self._device)
        self.position = torch.zeros_like(self._valid_count)
        """The number of rows served since `reset`."""
        self.has_failed = torch.zeros((), dtype=torch.bool, device=self._device)
        """Whether `reset` was ever given no valid row."""

    def reset(self, data: dict[str, Tree], is_valid: Tensor) -> None:
        """Start serving the rows of `data`, which is `[rows, ...]`, for which the mask `is_valid` is true."""
        self._copy_data(data)
        rng = TensorRng(self._device)
        for permutation in self._permutations:
            permutation[: len(is_valid)] = torch.where(is_valid, rng.random(len(is_valid)), 1.0).argsort()
        self.has_failed.logical_or_(~is_valid.any())
        self._valid_count.copy_(is_valid.sum().clamp(min=1))
        self.position.zero_()

    def draw(self, batch_size: int) -> dict[str, Tree]:
        """Return the next `batch_size` rows."""
        positions = self.position + make_range(batch_size, self.position)
        self.position.add_(batch_size)
        epochs = positions // self._valid_count % len(self._permutations)
        return gather_rows(self._data, self._permutations[epochs, positions % self._valid_count])

    def download(self) -> tuple[dict[str, Tree], np.ndarray, np.ndarray]:
        """Return the data, the valid rows and the rows that remain in this epoch, as NumPy arrays."""
        valid_count = int(self._valid_count)
        epoch, offset = divmod(int(self.position), valid_count)
        permutation = to_array(self._permutations[epoch % len(self._permutations), :valid_count])
        pending_rows = permutation[offset:] if offset else permutation[:0]
        return map_tree(to_array, self._data), np.sort(permutation), pending_rows

    def restore(
        self, data: dict[str, Tree], valid_rows: np.ndarray, pending_rows: np.ndarray, rng: np.random.Generator
    ) -> None:
        """Continue from the results of `download`. A copy of `rng` shuffles the later epochs."""
        self._copy_data(data)
        permutations = copy.deepcopy(rng).permuted(np.tile(valid_rows, (len(self._permutations), 1)), axis=1)
        permutations[0] = np.concatenate([np.setdiff1d(valid_rows, pending_rows), pending_rows])
        self._permutations[:, : len(valid_rows)] = to_device(permutations, self._device)
        self._valid_count.fill_(len(valid_rows))
        self.position.fill_(len(valid_rows) - len(pending_rows))

    def _copy_data(self, data: dict[str, Tree]) -> None:
        expected_layout = map_tree(_describe_rows, self._data)
        layout = map_tree(_describe_rows, data)
        if layout != expected_layout:
            raise ValueError(
                f"on a device, each `deal` must have the fields of the first, {expected_layout}, not {layout}; "
                "use another rollout, or set 'on_host' to true"
            )
        for buffer, tensor in zip_leaves(self._data, data):
            buffer[: len(tensor)] = tensor


def _describe_rows(tensor: Tensor) -> str:
    return f"{tensor.dtype} {list(tensor.shape[1:])}"
