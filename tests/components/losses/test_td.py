import pytest
import torch
from torch import tensor

from components.losses import ReturnRange, TDLoss
from components.spaces import ShapeMismatchError

Q_VALUES = tensor([[1.0, 5.0], [2.0, 0.0]])


@pytest.mark.parametrize(
    ("function_name", "expected"), [("squared", (0.5 + 3 * (4.5 + 2)) / 2), ("huber", (0.5 + 3 * (2.5 + 1.5)) / 2)]
)
def test_td_loss_applies_sample_weights(function_name, expected):
    # Both targets are 2: the first bootstraps, and the second is terminal.
    loss, td_error = TDLoss(kind=function_name)(
        Q_VALUES,
        reward=tensor([1.0, 2.0]),
        discount=tensor([0.5, 0.0]),
        next_value=tensor([2.0, 9.0]),
        weight=tensor([1.0, 3.0]),
    )
    assert loss.item() == expected
    assert td_error.tolist() == [0.5, 2.5]


def test_td_loss_detaches_target():
    q = Q_VALUES.clone().requires_grad_()
    next_value = torch.ones(2, requires_grad=True)
    loss, _ = TDLoss()(q, torch.zeros(2), 1.0, next_value)
    loss.backward()
    assert q.grad.tolist() == [[0, 2], [0.5, -0.5]]
    assert next_value.grad is None


def test_td_loss_rejects_extra_axis():
    with pytest.raises(ShapeMismatchError):
        TDLoss()(Q_VALUES, torch.zeros(2, 1), 1.0, torch.zeros(2))


def test_td_loss_clamps_targets_to_bound():
    _, td_error = TDLoss(bound=5)(torch.zeros(1, 2), tensor([-9.0, 1.0]), 0.0, torch.zeros(2))
    assert td_error.tolist() == [5, 0]


def test_td_loss_clamps_targets_to_return_range():
    return_range = ReturnRange(gamma=0.98)
    return_range.observe(tensor([-1.0, 0.0]))
    _, td_error = TDLoss(clip=return_range)(torch.zeros(1, 3), torch.zeros(3), 1.0, tensor([-80.0, -3.0, 2.0]))
    assert td_error.tolist() == pytest.approx([50, 3, 0])


def test_return_range_accumulates_observed_rewards():
    return_range = ReturnRange(gamma=0.98)
    return_range.observe(tensor([-1.0, 0.0]))
    return_range.observe(tensor([0.5]))
    assert return_range(tensor([-80.0, 80.0])).tolist() == pytest.approx([-50, 25])
