import numpy as np
import pytest
import torch
from torch import Tensor
from torch.nn import functional

from components.trees import list_leaves, map_tree
from graphs.inference.tracing.numpy_equivalents import NUMPY_EQUIVALENTS

LEFT = torch.tensor([[-1.5, 2.0, 0.5], [3.0, 3.0, torch.nan]])
RIGHT = torch.tensor([[1.0, 2.0, -2.0], [4.0, -0.5, 1.0]])
MASK = torch.tensor([[True, False, True], [True, True, True]])
ARGUMENTS = {
    **dict.fromkeys((Tensor.add, Tensor.sub, Tensor.mul, Tensor.div, Tensor.remainder), (LEFT, RIGHT)),
    **dict.fromkeys((Tensor.lt, Tensor.le, Tensor.gt, Tensor.ge, Tensor.__eq__), (LEFT, RIGHT)),
    **dict.fromkeys((Tensor.neg, Tensor.abs, Tensor.tanh, torch.tanh, Tensor.exp), (LEFT,)),
    **dict.fromkeys((Tensor.__and__, Tensor.__or__, torch.logical_or), (MASK, RIGHT > 1)),
    **dict.fromkeys((Tensor.__invert__, Tensor.float), (MASK,)),
    **dict.fromkeys((Tensor.split, Tensor.split_with_sizes), (LEFT, (2, 0, 1), -1)),
    **dict.fromkeys((Tensor.sum, Tensor.mean), (LEFT, -1, True)),
    **dict.fromkeys((torch.cat, torch.stack), ((LEFT, RIGHT), 1)),
    Tensor.__getitem__: (LEFT, (..., (2, 0))),
    torch.where: (MASK, LEFT, RIGHT),
    Tensor.clamp: (LEFT, -1, 2.5),
    Tensor.reshape: (LEFT, 3, -1),
    Tensor.all: (MASK, -1),
    Tensor.argmax: (LEFT, 1),
    torch.addcmul: (RIGHT, LEFT, RIGHT),
    functional.linear: (LEFT, RIGHT, RIGHT[:, 0]),
    functional.relu: (LEFT, False),
}


@pytest.mark.parametrize("function", NUMPY_EQUIVALENTS, ids=lambda function: function.__qualname__)
def test_numpy_equivalent_matches_torch(function):
    arguments = ARGUMENTS[function]
    array_arguments = map_tree(lambda leaf: leaf.numpy() if isinstance(leaf, Tensor) else leaf, arguments)
    actual = list_leaves(NUMPY_EQUIVALENTS[function](*array_arguments))
    for array, expected in zip(actual, list_leaves(function(*arguments)), strict=True):
        np.testing.assert_allclose(array, expected.numpy(), rtol=1e-6, strict=True)
