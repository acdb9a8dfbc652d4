"""The state embedding φ of METRA (Park et al. 2024) and LSD (Park et al. 2022), in which a skill is a direction."""

import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.nn import functional

from components.base import component
from components.networks.mlp import MLPBase
from components.preprocessors import Flatten, RunningNormalizer
from components.preprocessors.encoding import make_unbounded_vector_space
from components.trees import Tree, map_tree

_INITIAL_POWER_ITERATIONS = 100
_POWER_ITERATIONS_PER_UPDATE = 3
_MAX_NORMALIZED_STD = 200
"""Bounds a normalized state dimension that varies between episodes but is constant within each episode."""


class _SpectralLinear(nn.Module):
    """A linear layer whose weight is divided by its largest singular value.

    Torch's `spectral_norm` updates its estimate in the forward pass, and so would change state while acting.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = layer.weight
        self.bias = layer.bias
        self.singular_vector = nn.Buffer(functional.normalize(torch.randn(layer.in_features), dim=0))
        self.update_singular_vector(_INITIAL_POWER_ITERATIONS)

    @torch.no_grad()
    def update_singular_vector(self, iteration_count: int) -> None:
        """Refine the estimate of the leading right singular vector with `iteration_count` power iterations."""
        right_vector: Tensor = self.singular_vector
        for _ in range(iteration_count):
            left_vector = (self.weight * right_vector).sum(1, keepdim=True)
            right_vector = functional.normalize((self.weight * left_vector).sum(0), dim=0)
        self.singular_vector.copy_(right_vector)

    def forward(self, inputs: Tensor) -> Tensor:
        spectral_norm = torch.linalg.vector_norm((self.weight * self.singular_vector).sum(1))
        return functional.linear(inputs, self.weight / spectral_norm, self.bias)


@component
class SkillEmbedding(MLPBase):
    """The state embedding φ of METRA (Park et al. 2024) and LSD (Park et al. 2022).

    It has one output for each dimension of a continuous skill, or for each discrete skill.
    """

    state: Space
    skill: Space
    normalize: bool = True
    """Center each state dimension, and divide it by the standard deviation of its change per step.

    A slowly changing dimension then spans a wide range, as it does in temporal distance, regardless of its units.
    """
    spectral: bool = False
    """Apply spectral normalization to every layer, which makes the MLP 1-Lipschitz."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.skill, spaces.Box | spaces.Discrete) or self.skill == spaces.Discrete(1):
            raise ValueError(f"'skill' must be a Box, or a Discrete with at least 2 skills, not {self.skill}")
        if self.spectral and (self.layer_norm or self.activation in ("gelu", "silu")):
            raise ValueError(
                "'spectral' bounds the Lipschitz constant only if 'activation' is relu, tanh or elu "
                "and 'layer_norm' is false"
            )
        self.flatten = Flatten(input=self.state)
        self.states = RunningNormalizer(input=self.flatten.output_space, min_std=1e-4)
        self.changes = RunningNormalizer(input=self.flatten.output_space, min_std=1e-4)
        self.flatten_skill = Flatten(input=self.skill)
        self.output_space = make_unbounded_vector_space(self.flatten_skill.size)
        self.layers = self._build_mlp(self.flatten.size, self.flatten_skill.size)
        if self.spectral:
            for index, layer in enumerate(self.layers):
                if isinstance(layer, nn.Linear):
                    self.layers[index] = _SpectralLinear(layer)

    def forward(self, state: Tree) -> Tensor:
        """Return φ(`state`): `[..., skill_size]`."""
        inputs = self.flatten(state)
        if self.normalize:
            centered_inputs = inputs - self.states.mean.float()
            inputs = centered_inputs / self.changes.std.maximum(self.states.std / _MAX_NORMALIZED_STD)
        return self.layers(inputs)

    def direction(self, skill: Tensor) -> Tensor:
        """Return the target direction `[..., skill_size]` of `skill`. Discrete skills are zero-mean one-hot vectors."""
        skill_vector = self.flatten_skill(skill)
        if not isinstance(self.skill, spaces.Discrete):
            return skill_vector
        skill_count = self.flatten_skill.size
        return (skill_vector - 1 / skill_count) * skill_count / (skill_count - 1)

    def move(self, states: Tree, next_states: Tree, steps: int = 0) -> Tensor:
        """Return the displacement of φ, `[batch, skill_size]`, over windows of `states` and `next_states`.

        Both are `[batch, time, ...]`. If `steps` is positive, only the first `steps` steps of each window count.
        """
        endpoints = map_tree(
            lambda leaf, next_leaf: torch.stack([leaf[:, 0], next_leaf[:, steps - 1]]), states, next_states
        )
        start_embedding, end_embedding = self(endpoints)
        return end_embedding - start_embedding

    def observe(self, states: Tree, next_states: Tree) -> None:
        """Update the normalizers from the first transition of each window, and refine the spectral norm estimates.

        `states` and `next_states` are `[batch, time, ...]`. Call this before each gradient step.
        """
        state = self.flatten(map_tree(lambda leaf: leaf[:, 0], states))
        next_state = self.flatten(map_tree(lambda leaf: leaf[:, 0], next_states))
        self.states.update(state)
        self.changes.update(next_state - state)
        for layer in self.layers:
            if isinstance(layer, _SpectralLinear):
                layer.update_singular_vector(_POWER_ITERATIONS_PER_UPDATE)
