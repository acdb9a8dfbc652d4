import numpy as np
import torch
from gymnasium import spaces
from torch import tensor

from components.exploration import RandomWarmup

ACTION_SPACE = spaces.Box(np.float32([0, -1]), np.float32([5, 3]))
NUM_ENVS = 5000


def test_random_warmup_samples_uniformly_within_bounds():
    warmup = RandomWarmup(action=ACTION_SPACE, steps=10)
    actions = warmup(torch.zeros(NUM_ENVS, 2), step=tensor(9), slots=NUM_ENVS)
    np.testing.assert_allclose(actions.amin(0), [0, -1], atol=0.06)
    np.testing.assert_allclose(actions.mean(0), [2.5, 1], atol=0.06)
    np.testing.assert_allclose(actions.amax(0), [5, 3], atol=0.06)


def test_random_warmup_returns_policy_action_after_warmup():
    warmup = RandomWarmup(action=ACTION_SPACE, steps=10)
    policy_action = torch.zeros(NUM_ENVS, 2)
    assert not warmup(policy_action, step=tensor(10), slots=NUM_ENVS).any()


def test_random_warmup_returns_policy_action_outside_training():
    warmup = RandomWarmup(action=ACTION_SPACE, steps=10)
    policy_action = torch.zeros(NUM_ENVS, 2)
    assert not warmup(policy_action, step=tensor(0), slots=NUM_ENVS, training=False).any()
