import pytest
import torch
from torch import tensor

from components.losses import ClippedPolicyLoss, GeneralizedAdvantage, ValueLoss


def test_gae_stops_at_episode_end_and_bootstraps_at_time_limit():
    # At the second step, env 0 terminates and env 1 is truncated.
    steps = {
        "last": tensor([[False, True, True], [False, True, True]]),
        "terminated": tensor([[False, True, False], [False, False, False]]),
    }
    rewards = tensor([[1.0, 2.0, 100.0]] * 2)
    values = tensor([[1.0, 4.0, 0.0]] * 2)
    next_values = tensor([[4.0, 8.0, 2.0]] * 2)
    advantages, targets = GeneralizedAdvantage(gamma=0.5, trace_decay=0.5)(steps, rewards, values, next_values)
    assert advantages.tolist() == [[2 - 0.5, -2, 101], [2 + 0.5, 2, 101]]
    assert torch.equal(targets, advantages + values)


def test_clipped_policy_loss_clips_only_improvements():
    log_prob = tensor([1.5, 1.5, 0.5, 1.1]).log().requires_grad_()
    loss, _, clip_fraction = ClippedPolicyLoss(standardize=False, entropy_bonus=0.1)(
        log_prob, old_log_prob=torch.zeros(4), advantage=tensor([1.0, -1.0, -1.0, 2.0]), entropy=torch.ones(4)
    )
    (gradient,) = torch.autograd.grad(loss, log_prob)
    assert loss.item() == pytest.approx(-(1.2 - 1.5 - 0.8 + 2.2) / 4 - 0.1)
    assert clip_fraction.item() == 0.75
    assert gradient.tolist() == pytest.approx([0, 1.5 / 4, 0, -2.2 / 4])


def test_value_loss_is_weighted_mean_squared_error():
    assert ValueLoss()(tensor([1.0, 3.0]), target=torch.zeros(2)).item() == 2.5
