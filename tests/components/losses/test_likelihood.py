import pytest
import torch
from torch import tensor

from components.losses import ImportanceWeight, LikelihoodLoss


def test_importance_weight_is_clipped_product_over_valid_steps():
    ratios = tensor([[2.0, 3.0], [2.0, 100.0], [5.0, 5.0], [0.1, 0.1]])
    valid = tensor([[True, True], [True, False], [True, True], [True, True]])
    behavior_log_prob = -torch.ones(4, 2)
    weights = ImportanceWeight(clip=10)(behavior_log_prob + ratios.log(), behavior_log_prob, valid)
    assert weights.tolist() == pytest.approx([6, 2, 10, 0.1])


def test_likelihood_loss_applies_sample_weights():
    assert LikelihoodLoss()(tensor([-1.0, -2.0]), weight=tensor([1.0, 3.0])).item() == 3.5
