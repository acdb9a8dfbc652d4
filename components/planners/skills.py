"""Model-predictive control in the space of skills (Sharma et al. 2020, section 4)."""

import itertools
import math

import attrs
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from components.base import (
    Component,
    component,
    non_negative,
    optional_positive,
    positive,
    unit_interval,
    validate_range,
)
from components.networks import SkillDynamics
from components.preprocessors.encoding import make_unbounded_vector_space
from components.preprocessors.selection import resolve_dimensions, select_dimensions
from components.spaces import check_shape, get_bounds

_MAX_SEQUENCES = 100_000


@component
class SkillPlanner(Component):
    """Base class of planners that simulate sequences of skills with a dynamics model.

    A planner takes the model's state, the goal and the previous plan. It returns the skill to execute and the plan for
    the next call, which a spec keeps in `state` with the space `plan_space`.
    """

    model: SkillDynamics
    position: list[int] | None = None
    """The dimensions of the model's state that a goal specifies; by default all."""
    horizon: int = attrs.field(default=1, validator=validate_range(100))
    """Number of skills in a plan."""
    hold: int = attrs.field(default=10, validator=validate_range(1000))
    """Duration of each skill, in env steps."""

    def __attrs_post_init__(self) -> None:
        self.dimensions = resolve_dimensions(self.position or range(self.model.size), self.model.size)
        self.goal_space = make_unbounded_vector_space(len(self.dimensions))
        plan_shape = (self.horizon, *(self.model.skill.shape or ()))
        self.plan_space = spaces.Box(-np.inf, np.inf, plan_shape)

    def returns(self, state: Tensor, goal: Tensor, plans: Tensor) -> Tensor:
        """Predict the return `[num_envs, candidate]` of `plans` `[num_envs, candidate, horizon, ...]` from `state`.

        The return is minus the distance to `goal`, summed over all simulated steps.
        """
        check_shape(goal, self.goal_space.shape)
        state = state[:, None].expand(-1, plans.shape[1], -1)
        returns = torch.zeros(())
        # A prediction that does not depend on the state is computed once per skill.
        depends_on_state = self.model.sees_state or self.model.predicts != "move"
        for skill in plans.unbind(2):
            for step_index in range(self.hold):
                if step_index == 0 or depends_on_state:
                    state_change = self.model.mean_move(state, skill)
                state = state + state_change
                distance = (select_dimensions(state, self.dimensions) - goal[:, None]).norm(dim=-1)
                returns = returns - distance
        return returns


@component
class MPPIPlanner(SkillPlanner):
    """Model-predictive path integral control over continuous skills (Sharma et al. 2020)."""

    candidates: int = attrs.field(default=50, validator=validate_range(10_000))
    """Number of plans sampled per iteration."""
    refinements: int = attrs.field(default=10, validator=validate_range(100))
    """Number of iterations."""
    sharpness: float = attrs.field(default=10.0, validator=non_negative)
    """Inverse temperature: candidates are averaged with the weights softmax(`sharpness` * return)."""
    variance: float = attrs.field(default=1.5, validator=positive)
    """Variance of the Gaussian from which candidates are sampled."""
    smoothing: float = attrs.field(default=0.9, validator=unit_interval)
    """Weight of the previous skill in the exponential moving average along a candidate."""
    max_norm: float | None = attrs.field(default=None, validator=optional_positive)
    """Maximum norm of a skill. It excludes the corners of the skill space, where a model overestimates motion."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.model.skill, spaces.Box):
            raise ValueError("MPPIPlanner requires continuous skills; use DiscretePlanner for discrete ones")
        super().__attrs_post_init__()

    @torch.no_grad()
    def forward(self, state: Tensor, goal: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """Refine `plan` `[num_envs, horizon, size]` to lead from `state` to `goal`.

        Returns its first skill `[num_envs, size]`, and the remaining skills as the `plan` of the next call.
        """
        # Zeros mark unplanned skills: all of them at the start of an episode, and afterward the last one.
        mean = torch.where(plan == 0, torch.randn_like(plan), plan)
        for _ in range(self.refinements):
            candidates = self._sample_candidates(mean)
            weights = (self.sharpness * self.returns(state, goal, candidates)).softmax(1)
            mean = (weights[..., None, None] * candidates).sum(1)
        skill = mean[:, 0]
        next_plan = torch.cat([mean[:, 1:], torch.zeros_like(mean[:, :1])], 1)
        return skill, next_plan

    def _sample_candidates(self, mean: Tensor) -> Tensor:
        """Sample plans `[num_envs, candidate, horizon, size]` around `mean` `[num_envs, horizon, size]`."""
        noise = torch.randn(mean.shape[0], self.candidates, *mean.shape[1:])
        plans = (mean[:, None] + math.sqrt(self.variance) * noise).clamp(*get_bounds(self.model.skill))
        if self.max_norm is not None:
            plans = plans / (plans.norm(dim=-1, keepdim=True) / self.max_norm).clamp(min=1)
        smoothed = itertools.accumulate(plans.unbind(2), lambda previous, skill: skill.lerp(previous, self.smoothing))
        return torch.stack(list(smoothed), 2)


@component
class DiscretePlanner(SkillPlanner):
    """Exhaustive search over all sequences of `horizon` discrete skills, each simulated for `hold` steps."""

    def __attrs_post_init__(self) -> None:
        skill_space = self.model.skill
        if not isinstance(skill_space, spaces.Discrete):
            raise ValueError("DiscretePlanner requires discrete skills; use MPPIPlanner for continuous ones")
        skill_count = int(skill_space.n)
        if self.horizon * math.log(skill_count) > math.log(_MAX_SEQUENCES):
            raise ValueError(
                f"{skill_count} skills with 'horizon' {self.horizon} give more than {_MAX_SEQUENCES:,} plans"
            )
        super().__attrs_post_init__()
        first_skill = int(skill_space.start)
        skills = range(first_skill, first_skill + skill_count)
        sequences = torch.tensor(list(itertools.product(skills, repeat=self.horizon)))
        self.sequences = nn.Buffer(sequences, persistent=False)

    @torch.no_grad()
    def forward(self, state: Tensor, goal: Tensor, plan: Tensor) -> tuple[Tensor, Tensor]:
        """Return the first skill `[num_envs]` of the best sequence from `state` to `goal`, and `plan` unchanged."""
        best_indices = self.returns(state, goal, self.sequences[None]).argmax(1)
        return self.sequences[best_indices, 0], plan
