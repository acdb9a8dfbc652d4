import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.networks import DiscreteQNetwork, QNetwork

OBSERVATION_SPACE = spaces.Box(-1, 1, (3,))
ACTION_SPACE = spaces.Box(np.float32([0, -1]), np.float32([5, 3]))


def test_q_network_stacks_independent_ensemble_members():
    critic = QNetwork(input=OBSERVATION_SPACE, action=ACTION_SPACE, hidden=[8], ensemble=3)
    obs = torch.randn(5, 3)
    action = torch.rand(5, 2)
    q_values = critic(obs, action)
    assert q_values.shape == (3, 5)
    assert len(q_values[:, 0].unique()) == 3
    assert torch.equal(critic.lowest(obs, action), q_values.amin(0))


def test_q_network_lowest_averages_multiple_outputs():
    critic = QNetwork(input=OBSERVATION_SPACE, action=ACTION_SPACE, hidden=[8], ensemble=3, outputs=4)
    obs = torch.randn(5, 3)
    action = torch.rand(5, 2)
    q_values = critic(obs, action)
    assert q_values.shape == (3, 5, 4)
    assert torch.equal(critic.lowest(obs, action), q_values.mean(2).amin(0))


def test_q_network_bound_limits_values_and_starts_near_zero():
    critic = QNetwork(input=OBSERVATION_SPACE, action=ACTION_SPACE, hidden=[], bound=10).requires_grad_(False)
    output_layer = critic.members[0][0]
    output_layer.weight.copy_(tensor([[1.0, 0, 0, 0, 0]]))
    output_layer.bias.zero_()
    obs = tensor([[-99.0, 0, 0], [0, 0, 0], [99, 0, 0]])
    q_values = critic(obs, torch.zeros(3, 2))
    assert q_values[0].tolist() == pytest.approx([0, -0.067, -10])


def test_discrete_q_network_dueling_adds_centered_advantages_to_state_value():
    critic = DiscreteQNetwork(input=OBSERVATION_SPACE, action=spaces.Discrete(3, start=1), hidden=[], dueling=True)
    critic.requires_grad_(False)
    state_value = 10.0
    advantages = [1, 5, 3]
    critic.members[0][0].bias.copy_(tensor([state_value, *advantages]))
    obs = torch.zeros(1, 3)
    assert critic(obs).tolist() == [[[8, 12, 10]]]
    assert critic.best(obs).item() == 2
    assert critic.of(obs, tensor([3])).tolist() == [[10]]
    assert critic.advantage(obs, tensor([1])).item() == -4
