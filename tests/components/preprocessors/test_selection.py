import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.preprocessors import GoalGap, Select
from components.spaces import Boolean, ShapeMismatchError

VECTOR_SPACE = spaces.Box(-10, 10, (4,))


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"keep": [3, 0, 1]}, [4, 1, 2]), ({"drop": [0, -1]}, [2, 3]), ({}, [1, 2, 3, 4]), ({"keep": []}, [])],
)
def test_select_keeps_or_drops_dimensions(options, expected):
    select = Select(input=VECTOR_SPACE, **options)
    assert select(tensor([[1.0, 2, 3, 4]])).tolist() == [expected]
    assert select.output_space.shape == (len(expected),)


def test_select_drops_dict_keys():
    select = Select(input=spaces.Dict(a=VECTOR_SPACE, b=Boolean()), drop=["a"])
    assert select({"a": 1, "b": 2}) == {"b": 2}
    assert select.output_space == spaces.Dict(b=Boolean())


def test_select_rejects_out_of_range_dimension():
    with pytest.raises(ValueError, match="dimension 4 is outside"):
        Select(input=VECTOR_SPACE, keep=[4])


def test_select_rejects_value_of_wrong_shape():
    select = Select(input=VECTOR_SPACE, keep=[0])
    with pytest.raises(ShapeMismatchError, match=r"\[batch, 4\], got \[batch, 5\]"):
        select(torch.zeros(2, 5))


def test_goal_gap_is_desired_minus_achieved_goal():
    goal_space = spaces.Box(0, 9, (1,))
    goal_gap = GoalGap(input=spaces.Dict(achieved_goal=goal_space, desired_goal=goal_space))
    obs = {"achieved_goal": tensor([2.0]), "desired_goal": tensor([7.0])}
    assert goal_gap(obs)["gap"].tolist() == [5]
