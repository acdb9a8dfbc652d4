import pytest
import torch
from torch import tensor

from components.hierarchy import AbsoluteGoals, Cooperation, RelativeGoals
from components.rewards import DistanceReward
from tests.components.span_factory import LINE, make_span


def compute_quadratic_value(obs, target, action):
    return -0.5 * (target - obs).square().sum(-1)


@pytest.mark.parametrize(
    ("goals", "subgoal"), [(RelativeGoals(observation=LINE, bound=9), 6.0), (AbsoluteGoals(observation=LINE), 7.0)]
)
def test_cooperation_penalty_uses_worker_state_reward_and_critic(goals, subgoal):
    cooperation = Cooperation(
        goals=goals, value=compute_quadratic_value, reward=DistanceReward(goals=goals).at, weight=0.5
    )
    span = make_span([[1], [9]])
    span["below"] |= {"obs": tensor([[[3.0]]]), "next_obs": tensor([[[4.0]]]), "action": torch.zeros(1, 1, 1)}
    offer = tensor([[subgoal]], requires_grad=True)
    penalty, _, _ = cooperation(offer, span, step=tensor(0))
    (gradient,) = torch.autograd.grad(penalty, offer)
    # The target is 7. The value at 3 is -8, and the reward for arriving at 4 is -3.
    assert penalty.item() == 0.5 * (8 + 3)
    assert gradient.item() == 0.5 * (4 + 1)


@pytest.mark.parametrize(
    ("target_return", "step", "expected_sign"),
    [(-1.0, 10, -1), (-9.0, 10, 1), (-1.0, 9, 0)],
    ids=["return_below_target", "return_above_target", "before_start_step"],
)
def test_cooperation_weight_gradient_follows_return_error(target_return, step, expected_sign):
    goals = AbsoluteGoals(observation=LINE)
    cooperation = Cooperation(
        goals=goals, value=lambda *_: 0, reward=DistanceReward(goals=goals).at, wanted_return=target_return, after=10
    )
    span = make_span([[1], [4]], worker_actions=[[0.0]])
    _, weight, weight_loss = cooperation(tensor([[7.0]]), span, step=tensor(step))
    (gradient,) = torch.autograd.grad(weight_loss, cooperation.log_weight)
    assert weight.item() == pytest.approx(0.015, abs=1e-4)
    assert gradient.sign().item() == expected_sign
