"""Skill models with known weights, for tests of the components that use them."""

import numpy as np
import torch
from gymnasium import spaces

from components.networks import LinearDynamics, SkillDiscriminator, SkillEmbedding

PLANE = spaces.Box(-np.inf, np.inf, (2,))
CONTINUOUS_SKILLS = spaces.Box(-1, 1, (2,))
THREE_SKILLS = spaces.Discrete(3, start=1)


def make_linear_dynamics(matrix, skill=CONTINUOUS_SKILLS, **options):
    """Return a dynamics model whose mean state change is `matrix @ skill`."""
    model = LinearDynamics(state=PLANE, skill=skill, hide="all", **options).requires_grad_(False)
    model.linear.weight.copy_(torch.tensor(matrix))
    model.linear.bias.zero_()
    return model


def make_linear_embedding(matrix, skill=CONTINUOUS_SKILLS, normalize=False):
    """Return an embedding that computes `matrix @ state`."""
    weight = torch.tensor(matrix, dtype=torch.float32)
    state_space = spaces.Box(-99, 99, weight.shape[1:])
    model = SkillEmbedding(state=state_space, skill=skill, hidden=[], normalize=normalize)
    model.layers[0].weight.data = weight
    model.layers[0].bias.data = torch.zeros(len(weight))
    return model


def make_constant_discriminator(outputs, skill):
    """Return a discriminator whose network returns `outputs` for every state."""
    model = SkillDiscriminator(state=spaces.Box(-1, 1, (2,)), skill=skill, hidden=[])
    model.classifier.layers[0].weight.data.zero_()
    model.classifier.layers[0].bias.data = torch.tensor(outputs)
    return model
