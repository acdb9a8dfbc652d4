import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.exploration import EpsilonGreedy, GaussianNoise, OrnsteinUhlenbeckNoise
from components.schedules import LinearSchedule

NUM_ENVS = 20_000
ACTION_SPACE = spaces.Box(np.float32([0, -1]), np.float32([20, 1]))
CENTER_ACTIONS = tensor([[10.0, 0.0]]).expand(NUM_ENVS, 2)
ZERO_NOISE = torch.zeros(NUM_ENVS, 2)


def test_gaussian_noise_scales_with_range_per_dimension():
    actions = GaussianNoise(action=ACTION_SPACE, std=0.1).perturb(CENTER_ACTIONS)
    np.testing.assert_allclose(actions.std(0), [1, 0.1], rtol=0.03)


def test_gaussian_noise_is_limited_by_clip():
    actions = GaussianNoise(action=ACTION_SPACE, std=9, clip=0.5).perturb(CENTER_ACTIONS)
    assert actions.amax(0).tolist() == [15, 0.5]


def test_gaussian_noise_clamps_actions_to_bounds():
    actions = GaussianNoise(action=ACTION_SPACE, std=9).perturb(CENTER_ACTIONS)
    assert actions.amin(0).tolist() == [0, -1]


def test_action_noise_samples_uniformly_only_for_non_greedy_envs():
    noise = GaussianNoise(action=ACTION_SPACE, std=0, uniform_share=0.2)
    is_greedy = torch.arange(NUM_ENVS) < NUM_ENVS // 2
    actions, _ = noise(CENTER_ACTIONS, ZERO_NOISE, is_greedy)
    is_changed = (actions != CENTER_ACTIONS).any(1)
    assert not is_changed[is_greedy].any()
    assert is_changed[~is_greedy].float().mean().item() == pytest.approx(0.2, abs=0.015)


def test_action_noise_is_disabled_without_exploration():
    noise = GaussianNoise(action=ACTION_SPACE, std=0.1, uniform_share=0.2)
    actions, _ = noise(CENTER_ACTIONS, ZERO_NOISE, explore=False)
    assert torch.equal(actions, CENTER_ACTIONS)


def test_ornstein_uhlenbeck_noise_has_stationary_std_and_autocorrelation():
    process = OrnsteinUhlenbeckNoise(action=ACTION_SPACE, std=0.06, theta=0.2)
    noise = ZERO_NOISE
    for _ in range(40):
        previous_noise = noise
        _, noise = process(CENTER_ACTIONS, previous_noise)
    assert noise.std().item() == pytest.approx(0.06 / (1 - 0.8**2) ** 0.5, rel=0.02)
    assert np.corrcoef(previous_noise[:, 0], noise[:, 0])[0, 1] == pytest.approx(0.8, abs=0.02)


def test_epsilon_greedy_samples_independently_per_env():
    epsilon = LinearSchedule(start=1, end=0.2, steps=10)
    epsilon_greedy = EpsilonGreedy(action=spaces.Discrete(4, start=1), epsilon=epsilon)
    actions = epsilon_greedy(torch.ones(NUM_ENVS, dtype=torch.int64), step=tensor(10))
    np.testing.assert_allclose(np.bincount(actions) / NUM_ENVS, [0, 0.85, 0.05, 0.05, 0.05], atol=0.01)
