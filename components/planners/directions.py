"""Goal reaching without search, for skills that are directions in an embedding."""

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from components.base import Component, component
from components.networks import SkillEmbedding
from components.preprocessors.encoding import make_unbounded_vector_space
from components.preprocessors.selection import resolve_dimensions
from components.spaces import check_shape


@component
class DirectionPlanner(Component):
    """Selects the skill that points from the state's embedding to the embedding of that state moved to the goal."""

    model: SkillEmbedding
    position: list[int] | None = None
    """The dimensions of the model's state that a goal specifies; by default all."""

    def __attrs_post_init__(self) -> None:
        state_size = spaces.flatdim(self.model.state)
        dimensions = resolve_dimensions(self.position or range(state_size), state_size)
        self.goal_space = make_unbounded_vector_space(len(dimensions))
        self.dimensions = nn.Buffer(torch.tensor(dimensions), persistent=False)

    @torch.no_grad()
    def forward(self, state: Tensor, goal: Tensor) -> Tensor:
        """Return a skill `[num_envs, ...]` for `state` `[num_envs, size]` and `goal` `[num_envs, goal_size]`."""
        check_shape(goal, self.goal_space.shape)
        goal_state = state.index_copy(-1, self.dimensions, goal)
        displacement = self.model(goal_state) - self.model(state)
        skill_space = self.model.skill
        if isinstance(skill_space, spaces.Discrete):
            return displacement.argmax(-1) + int(skill_space.start)
        return functional.normalize(displacement, dim=-1).reshape(-1, *(skill_space.shape or ()))
