import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.introspection import collect_named_tensors
from components.networks import DeterministicPolicy, StochasticPolicy
from components.spaces import Boolean, unstack

OBSERVATION_SPACE = spaces.Box(-1, 1, (3,))
ACTION_SPACE = spaces.Box(np.float32([0, -1]), np.float32([5, 3]))


@pytest.mark.parametrize(("mean", "expected"), [(-100.0, [0, -1]), (0.0, [2.5, 1]), (100.0, [5, 3])])
def test_stochastic_policy_scales_actions_to_bounds(mean, expected):
    policy = StochasticPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[]).requires_grad_(False)
    log_std = -20
    policy.layers[0].weight.zero_()
    policy.layers[0].bias.copy_(tensor([mean, mean, log_std, log_std]))
    obs = torch.ones(3)
    assert policy.mode(obs).tolist() == pytest.approx(expected)
    assert policy.sample(obs).tolist() == pytest.approx(expected)


def test_stochastic_policy_returns_mode_only_for_greedy_envs():
    policy = StochasticPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[8])
    obs = torch.randn(2, 3)
    action = policy.sample(obs, greedy=tensor([True, False]))
    mode = policy.mode(obs)
    assert torch.equal(action[0], mode[0])
    assert not torch.equal(action[1], mode[1])


def test_stochastic_policy_returns_mode_without_exploration():
    policy = StochasticPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[8])
    obs = torch.randn(2, 3)
    assert torch.equal(policy.sample(obs, explore=False), policy.mode(obs))


@pytest.mark.parametrize(
    "action_space",
    [
        ACTION_SPACE,
        spaces.Box(0, 1, (2, 2)),
        spaces.Box(-3, 3, ()),
        spaces.Box(-2, 2, (2,), np.int32),
        spaces.Discrete(3, start=4),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [-2, 7]]),
        spaces.Dict(gear=spaces.Discrete(3), rest=spaces.Tuple([ACTION_SPACE, spaces.MultiBinary([2, 2]), Boolean()])),
    ],
)
@pytest.mark.parametrize("continuous", ["squashed_normal", "normal", "multivariate_normal", "beta", "mixture"])
def test_stochastic_policy_samples_are_valid_and_match_log_prob(action_space, continuous):
    batch_size = 20
    policy = StochasticPolicy(input=OBSERVATION_SPACE, output=action_space, hidden=[8], continuous=continuous)
    policy.requires_grad_(False)
    obs = torch.randn(batch_size, 3)
    action, log_prob = policy.sample_with_log_prob(obs)
    for sampled_action in unstack(action_space, action, batch_size):
        assert action_space.contains(sampled_action)
    for mode_action in unstack(action_space, policy.mode(obs), batch_size):
        assert action_space.contains(mode_action)
    _, entropy = policy.log_prob_with_entropy(obs, action)
    assert entropy.shape == (batch_size,)
    torch.testing.assert_close(policy.log_prob(obs, action), log_prob, atol=1e-2, rtol=0)


def test_stochastic_policy_state_independent_std_keeps_checkpoint_key():
    policy = StochasticPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[], std_from_state=False)
    assert sorted(collect_named_tensors({"actor": policy})) == [
        "actor.heads.0.log_std",
        "actor.layers.0.bias",
        "actor.layers.0.weight",
    ]


def test_deterministic_policy_closeness_is_negative_squared_scaled_distance():
    policy = DeterministicPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[8])
    obs = torch.randn(4, 3)
    # The half ranges are 2.5 and 2, so this offset is (1, 0.5) after scaling.
    offset_action = policy(obs) + tensor([2.5, 1])
    assert policy.closeness(obs, offset_action).tolist() == pytest.approx([-1.25] * 4)


def test_deterministic_policy_uses_only_visible_features():
    policy = DeterministicPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[8], visible=2)
    obs = torch.randn(4, 3)
    assert torch.equal(policy(obs + tensor([0, 0, 9])), policy(obs))
    assert not torch.equal(policy(obs + tensor([0, 9, 0])), policy(obs))


def test_deterministic_policy_action_cost_uses_scaled_action():
    policy = DeterministicPolicy(input=OBSERVATION_SPACE, output=ACTION_SPACE, hidden=[], action_cost=2)
    policy.requires_grad_(False)
    policy.layers[0].bias.copy_(tensor([0.5, 0.0]).atanh())
    action, cost = policy.with_cost(torch.zeros(3))
    assert action.tolist() == pytest.approx([3.75, 1])
    assert cost.item() == pytest.approx(0.25)
