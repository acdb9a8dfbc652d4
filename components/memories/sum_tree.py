"""The sum tree of prioritized experience replay (Schaul et al. 2016)."""

import numpy as np

from components.protocols import StateDict

# A wide tree has few levels, and each level costs one NumPy call for the whole batch.
_BRANCHING_FACTOR = 32


class SumTree:
    """Priorities for `size` indices, with their sum and minimum. An index with priority 0 is empty and never found."""

    def __init__(self, size: int) -> None:
        # Each level is `[parent_count, _BRANCHING_FACTOR]`. The first has the leaves, and the last has one parent.
        self._sums: list[np.ndarray] = []
        parent_count = size
        while not self._sums or parent_count > 1:
            parent_count = -(-parent_count // _BRANCHING_FACTOR)
            self._sums.append(np.zeros((parent_count, _BRANCHING_FACTOR)))
        self._minima = [np.full(level.shape, np.inf) for level in self._sums]
        # Multiplying siblings by this matrix gives their exclusive prefix sums, followed by their total.
        self._prefix_sum_matrix = np.triu(np.ones((_BRANCHING_FACTOR, _BRANCHING_FACTOR + 1)), 1)

    def state_dict(self) -> StateDict:
        """Return the sums and minima of every level, leaves first."""
        # Inner nodes cannot be recomputed: the last bit of a sum depends on how many nodes were updated with it.
        return {"sums": self._sums, "minima": self._minima}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`, taking ownership of its arrays. The tree takes the stored size."""
        self._sums = state["sums"]
        self._minima = state["minima"]

    def __getitem__(self, indices: np.ndarray) -> np.ndarray:
        return self._sums[0].ravel()[indices]

    def __setitem__(self, indices: np.ndarray, priorities: np.ndarray) -> None:
        self._sums[0].ravel()[indices] = priorities
        # Read the priorities back, because a repeated index keeps only one of its values.
        stored_priorities = self[indices]
        self._minima[0].ravel()[indices] = np.where(stored_priorities > 0, stored_priorities, np.inf)
        for level in range(1, len(self._sums)):
            child_sums = self._sums[level - 1]
            indices = indices // _BRANCHING_FACTOR
            if len(indices) > len(child_sums):  # Updating each node of the level once is then cheaper.
                indices = np.arange(len(child_sums))
            # Each node is recomputed from its children, so rounding errors do not accumulate.
            self._sums[level].ravel()[indices] = child_sums.take(indices, 0) @ self._prefix_sum_matrix[:, -1]
            self._minima[level].ravel()[indices] = self._minima[level - 1].take(indices, 0).min(1)

    @property
    def total(self) -> float:
        """The sum of all priorities."""
        return float(self._sums[-1].sum())

    @property
    def minimum(self) -> float:
        """The smallest positive priority, or infinity if there is none."""
        return float(self._minima[-1].min())

    def find_indices(self, prefix_sums: np.ndarray) -> np.ndarray:
        """Return, for each of `prefix_sums` (`[batch]`), the first index whose cumulative priority exceeds it."""
        indices = np.zeros(len(prefix_sums), np.int64)
        batch_indices = np.arange(len(prefix_sums))
        for sums in reversed(self._sums):
            child_offsets = sums.take(indices, 0) @ self._prefix_sum_matrix
            # Clamp to just below the node's total, so that rounding cannot select an empty child.
            prefix_sums = np.minimum(prefix_sums, child_offsets[:, -1] * (1 - 1e-12))
            children = (child_offsets > prefix_sums[:, None]).argmax(1) - 1
            prefix_sums = prefix_sums - child_offsets[batch_indices, children]
            indices = indices * _BRANCHING_FACTOR + children
        return indices
