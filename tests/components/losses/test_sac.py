import math

import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.losses import EntropyTemperature, OverActions, SoftPolicyLoss, SoftValue

Q_VALUES = tensor([[1.0, 5.0], [2.0, 0.0]])
LOG_PROBS = tensor([-1.0, 2.0])


def test_soft_value_uses_ensemble_minimum():
    assert SoftValue()(Q_VALUES, LOG_PROBS, temperature=0.5).tolist() == [1.5, -1]


def test_soft_policy_loss_uses_ensemble_minimum():
    assert SoftPolicyLoss()(Q_VALUES, LOG_PROBS, temperature=0.5).item() == -0.25


@pytest.mark.parametrize(("log_prob", "expected_gradient"), [(5.0, -3), (-1.0, 3)])
def test_temperature_gradient_is_entropy_minus_target(log_prob, expected_gradient):
    temperature = EntropyTemperature(action=spaces.Box(-1, 1, (2,)), initial=0.5)
    loss, entropy = temperature.loss(tensor([log_prob]))
    (gradient,) = torch.autograd.grad(loss, temperature.log_value)
    assert gradient.item() == expected_gradient
    assert entropy.item() == -log_prob
    assert temperature().item() == 0.5


def test_discrete_target_entropy_defaults_to_half_of_maximum():
    assert EntropyTemperature(action=spaces.Discrete(4)).target == pytest.approx(math.log(2))


def test_over_actions_computes_exact_expectation():
    expected_q, expected_log_prob = OverActions()(tensor([[[4.0, 0.0]], [[2.0, 8.0]]]), tensor([[0.25, 0.75]]).log())
    assert expected_q.item() == pytest.approx(0.5)
    assert expected_log_prob.item() == pytest.approx(0.25 * math.log(0.25) + 0.75 * math.log(0.75))
