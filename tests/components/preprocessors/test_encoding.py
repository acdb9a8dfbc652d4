import pytest
from gymnasium import spaces
from torch import tensor

from components.preprocessors import Concatenate, Flatten, OneHot
from components.spaces import Boolean


def test_flatten_uses_key_order_of_space():
    tuple_space = spaces.Tuple([Boolean(), spaces.Box(0, 9, (1, 2))])
    space = spaces.Dict([("z", spaces.Discrete(3, start=1)), ("a", tuple_space)])
    value = {"a": (tensor([True]), tensor([[[7.0, 8.0]]])), "z": tensor([3])}
    assert Flatten(input=space)(value).tolist() == [[0, 0, 1, 1, 7, 8]]


def test_one_hot_concatenates_multi_discrete_encodings():
    one_hot = OneHot(input=spaces.MultiDiscrete([2, 3]))
    assert one_hot(tensor([[1, 0]])).tolist() == [[0, 1, 1, 0, 0]]


def test_one_hot_rejects_box_space():
    with pytest.raises(ValueError, match="'input' must be Discrete or MultiDiscrete"):
        OneHot(input=spaces.Box(-10, 10, (4,)))


def test_concatenate_broadcasts_leading_axes_and_applies_gains():
    concatenate = Concatenate(inputs=[spaces.Box(0, 9, (1,)), spaces.Discrete(2)], gains=[1, 3])
    assert concatenate(tensor([[[5.0]]]), tensor([[0, 1]])).tolist() == [[[5, 3, 0], [5, 0, 3]]]
