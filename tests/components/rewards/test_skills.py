import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats
from torch import tensor

from components.rewards import DirectionReward, DiscriminabilityReward, MeanMove, PredictabilityReward
from components.rewards.skills import compute_log_density_ratio
from components.spaces import sample
from tests.components.skill_models import (
    CONTINUOUS_SKILLS,
    THREE_SKILLS,
    make_constant_discriminator,
    make_linear_dynamics,
    make_linear_embedding,
)


def test_mean_move_ignores_padding():
    first_state, skill, mean_change = MeanMove()(
        states=tensor([[[1.0], [2], [2]]]),
        skills=tensor([[4, 4, 4]]),
        next_states=tensor([[[2.0], [7], [7]]]),
        valid=tensor([[True, True, False]]),
    )
    assert first_state.item() == 1
    assert skill.item() == 4
    assert mean_change.item() == 3


@pytest.mark.parametrize(
    ("log_prob", "alternative_log_probs", "expected"),
    [(0, [-1, -2], 0.6910), (-7, [-7, -7], 0), (0, [-1e3, -1e3], math.log(3)), (-1000, [0, 0], math.log(1.5) - 50)],
)
def test_log_density_ratio_is_numerically_stable(log_prob, alternative_log_probs, expected):
    log_ratio = compute_log_density_ratio(tensor([log_prob]).float(), tensor([alternative_log_probs]).float())
    assert log_ratio.item() == pytest.approx(expected, abs=1e-4)


def test_predictability_reward_compares_with_all_other_discrete_skills():
    mean_by_skill = [[1.0, 0], [0, 1], [-1, 0], [0, -1]]
    model = make_linear_dynamics(np.transpose(mean_by_skill), spaces.Discrete(4, start=1))
    rewards = PredictabilityReward(model=model)(torch.zeros(4, 2), tensor([1, 2, 3, 4]), tensor([[0.0, 1.0]] * 4))
    densities = np.array([stats.multivariate_normal(mean).pdf([0, 1]) for mean in mean_by_skill])
    np.testing.assert_allclose(rewards, np.log(densities / densities.mean()), atol=1e-5)


@pytest.mark.parametrize("shared", [True, False])
def test_predictability_reward_is_zero_when_model_ignores_skill(shared):
    reward_function = PredictabilityReward(model=make_linear_dynamics([[0.0, 0], [0, 0]]), shared=shared)
    rewards = reward_function(torch.zeros(9, 2), sample(CONTINUOUS_SKILLS, 9), torch.randn(9, 2))
    assert rewards.abs().max() < 1e-5


@pytest.mark.parametrize(
    ("logits", "expected"),
    [
        ([0.0, 0, 0], [0, 0, 0]),
        ([math.log(2), 0, 0], [math.log(1.5), math.log(0.75), math.log(0.75)]),
        # Adding an epsilon of 1e-8 to the probability would limit this reward to -17.3.
        ([100.0, 0, 0], [math.log(3), math.log(3) - 100, math.log(3) - 100]),
    ],
)
def test_discriminability_reward_is_log_posterior_over_prior(logits, expected):
    reward_function = DiscriminabilityReward(model=make_constant_discriminator(logits, THREE_SKILLS))
    rewards = reward_function(torch.zeros(3, 2, 2), tensor([1, 2, 3]))
    assert rewards.shape == (3, 2)
    for step_rewards in rewards.T:
        assert step_rewards.tolist() == pytest.approx(expected, abs=1e-5)


def test_continuous_discriminator_is_gaussian_over_scaled_skill():
    model = make_constant_discriminator([0.2, math.log(0.5)], spaces.Box(0, 10, (1,)))
    states = torch.zeros(2, 1, 2)
    skills = tensor([[7.5], [2.0]])
    # The skills scale to 0.5 and -0.6 in [-1, 1], where the prior's density is 1/2.
    expected = stats.norm(0.2, 0.5).logpdf([0.5, -0.6]) + math.log(2)
    assert DiscriminabilityReward(model=model)(states, skills)[:, 0].tolist() == pytest.approx(expected)
    assert model.accuracy(states, skills) == 0.5


def test_direction_reward_is_mean_projection_over_valid_steps():
    reward_function = DirectionReward(model=make_linear_embedding([[2, 0], [0, 1]]), scale=10)
    # Two valid steps lead from (0, 0) to (3, 1). The embedding moves by (6, 1), whose projection is 4.4.
    reward = reward_function(
        states=tensor([[[0.0, 0], [1, 1], [1, 1]]]),
        skill=tensor([[0.6, 0.8]]),
        next_states=tensor([[[1.0, 1], [3, 1], [3, 1]]]),
        valid=tensor([[True, True, False]]),
    )
    assert reward.item() == pytest.approx(10 * 4.4 / 2)
