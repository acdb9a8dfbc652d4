import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.networks import SkillEmbedding
from components.optimizers import Adam
from tests.components.skill_models import CONTINUOUS_SKILLS, THREE_SKILLS, make_linear_embedding


def test_embedding_move_covers_window_or_its_first_steps():
    model = make_linear_embedding([[2, 0], [0, 1]])
    states = tensor([[[0.0, 0], [1, 1], [1, 1]]])
    next_states = tensor([[[1.0, 1], [3, 1], [3, 1]]])
    assert model.move(states, next_states).tolist() == [[6, 1]]
    assert model.move(states, next_states, 1).tolist() == [[2, 1]]


def test_embedding_centers_discrete_skill_directions():
    first_direction, last_direction = make_linear_embedding([[1], [1], [1]], THREE_SKILLS).direction(tensor([1, 3]))
    assert first_direction.tolist() == pytest.approx([1, -0.5, -0.5])
    assert last_direction.tolist() == pytest.approx([-0.5, -0.5, 1])


def test_spectral_embedding_stays_1_lipschitz_when_displacement_is_maximized():
    state_space = spaces.Box(-9, 9, (5,))
    model = SkillEmbedding(state=state_space, skill=CONTINUOUS_SKILLS, hidden=[16], spectral=True, normalize=False)
    optimizer = Adam(of=model, lr=0.003)
    states = torch.randn(200, 1, 5)
    next_states = states + tensor([1.0, 0, 0, 0, 0])
    for _ in range(400):
        model.observe(states, next_states)
        optimizer.minimize(-model.move(states, next_states)[:, 0].mean())
    assert model.move(states, next_states)[:, 0].mean() > 0.9
    for layer in model.layers[::2]:
        effective_weight = layer(torch.eye(layer.weight.shape[1])) - layer.bias
        assert np.linalg.norm(effective_weight.detach(), 2) == pytest.approx(1, abs=0.02)


def test_embedding_normalizes_dimensions_by_step_size():
    model = make_linear_embedding([[1, 0], [0, 1]], normalize=True)
    states = torch.randn(4000, 1, 2) * tensor([5, 500])
    model.observe(states, states + torch.randn(4000, 1, 2) * tensor([0.1, 10]))
    displacement = model(tensor([1.0, 100])) - model(torch.zeros(2))
    assert displacement.tolist() == pytest.approx([10, 10], rel=0.05)
