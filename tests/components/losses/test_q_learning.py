import pytest
from torch import tensor

from components.losses import DeterministicPolicyLoss, GreedyValue


@pytest.mark.parametrize(("double", "expected"), [(False, 7), (True, 3)])
def test_greedy_value_selects_with_online_network_only_if_double(double, expected):
    value = GreedyValue(double=double)(target_values=tensor([[[3.0, 7.0]]]), online_values=tensor([[[9.0, 0.0]]]))
    assert value.item() == expected


def test_deterministic_policy_loss_uses_first_critic():
    loss = DeterministicPolicyLoss()(q=tensor([[1.0, 5.0], [2.0, 0.0]]), cost=tensor([1.0, 0.0]))
    assert loss.item() == -2.5
