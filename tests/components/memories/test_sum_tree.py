import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from components.memories.sum_tree import SumTree


def make_tree():
    """Return a tree with a total priority of 8, whose last two indices are empty."""
    tree = SumTree(6)
    tree[np.arange(4)] = np.array([2, 0.5, 1.5, 4])
    return tree


def test_sum_tree_finds_index_of_prefix_sum():
    assert make_tree().find_indices(np.array([0, 1.9, 2.1, 2.6, 4.1])).tolist() == [0, 0, 1, 2, 3]


def test_sum_tree_maps_total_to_last_nonempty_index():
    assert make_tree().find_indices(np.array([8.0])).tolist() == [3]


@given(st.integers(1, 3000), st.integers(0, 99))
def test_sum_tree_matches_cumulative_sum(size, seed):
    rng = np.random.default_rng(seed)
    tree = SumTree(size)
    priorities = np.zeros(size)
    for _ in range(3):
        indices = rng.permutation(size)[: size // 2 + 1]
        priorities[indices] = rng.integers(4, size=len(indices))
        tree[indices] = priorities[indices]
    # Guarantee a positive total and a minimum of 1.
    priorities[indices[0]] = 1
    tree[indices[:1]] = np.ones(1)
    prefix_sums = rng.integers(priorities.sum(), size=50).astype(float)
    expected_indices = np.searchsorted(priorities.cumsum(), prefix_sums, "right")
    assert tree.total == priorities.sum()
    assert tree.minimum == 1
    assert tree.find_indices(prefix_sums).tolist() == expected_indices.tolist()
