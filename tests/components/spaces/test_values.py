import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from components.preprocessors import Flatten
from components.spaces import Boolean, map_space, sample, stack, unstack, zeros
from components.trees import list_leaves

LEAF_SPACES = st.sampled_from(
    [
        spaces.Box(-1, 2, (3,)),
        spaces.Box(-np.inf, np.inf, (2, 2)),
        spaces.Box(np.array([0.1, -np.inf]), np.array([np.inf, -5.0]), dtype=np.float64),
        spaces.Box(0, 1, ()),
        spaces.Box(0, 255, (2, 2, 1), np.uint8),
        spaces.Box(-3, 3, (2,), np.int32),
        spaces.Discrete(3),
        spaces.Discrete(4, start=-2),
        spaces.Discrete(3, dtype=np.int32),
        spaces.MultiDiscrete([2, 3], start=[1, 0]),
        spaces.MultiDiscrete([2, 3], dtype=np.int32),
        spaces.MultiBinary(3),
        Boolean(),
    ]
)


def make_container_strategy(subspaces):
    tuple_spaces = st.lists(subspaces, min_size=1, max_size=3).map(spaces.Tuple)
    mappings = st.dictionaries(st.sampled_from(["z", "a", "b", 0]), subspaces, min_size=1)
    return tuple_spaces | mappings.map(lambda mapping: spaces.Dict(list(mapping.items())))


SPACES = st.recursive(LEAF_SPACES, make_container_strategy, max_leaves=5)
LEADING_AXES = st.sampled_from([(), (4,), (4, 3)])


@given(SPACES)
def test_sample_returns_members_of_space(space):
    for value in unstack(space, sample(space, 5), 5):
        assert space.contains(value)


@given(SPACES)
def test_stack_inverts_unstack(space):
    batch = sample(space, 5)
    restacked = stack(space, unstack(space, batch, 5))
    for actual, expected in zip(list_leaves(restacked), list_leaves(batch), strict=True):
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("make_value", [sample, zeros])
@given(space=SPACES, axes=LEADING_AXES)
def test_sample_and_zeros_put_leading_axes_first(make_value, space, axes):
    def assert_shape(leaf, tensor):
        assert tensor.shape == (*axes, *leaf.shape)

    map_space(assert_shape, space, make_value(space, *axes))


@given(SPACES, LEADING_AXES)
def test_flatten_preserves_leading_axes_of_sample(space, axes):
    flatten = Flatten(input=space)
    assert flatten(sample(space, *axes)).shape == (*axes, flatten.size)


def test_sample_is_uniform_over_discrete_range():
    counts = np.bincount(sample(spaces.Discrete(4, start=-2), 40_000).numpy() + 2)
    np.testing.assert_allclose(counts / 40_000, [0.25] * 4, atol=0.01)


def test_zeros_names_unsupported_space_type():
    with pytest.raises(ValueError, match="Text spaces"):
        zeros(spaces.Text(5), 1)


@pytest.mark.parametrize(
    ("space", "value"),
    [(spaces.Discrete(3), 3), (spaces.Discrete(3, start=1), 0), (spaces.MultiDiscrete([2, 2]), [0, -1])],
)
def test_stack_rejects_value_outside_categories(space, value):
    with pytest.raises(ValueError, match="expected values in"):
        stack(space, [value])
