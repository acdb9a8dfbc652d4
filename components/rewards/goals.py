"""A level's rewards for a batch of spans.

Each component returns the rewards, and a terminal mask `[batch]` of the spans that must not bootstrap.
"""

from typing import Literal

import attrs
import torch
from torch import Tensor

from components.base import Component, component, positive
from components.batches import Span
from components.hierarchy.goals import Goals, StateGoals
from components.hierarchy.relabeling import get_final_obs
from components.trees import Tree


@component
class TaskReward(Component):
    """The env's reward at each step of a span, times `scale`."""

    scale: float = attrs.field(default=1.0, validator=positive)

    def forward(self, span: Span) -> tuple[Tensor, Tensor]:
        """Return the rewards `[batch, time]` and the terminal mask `[batch]` of `span`."""
        return self.scale * span["reward"], span["terminated"]


@component
class DistanceReward(Component):
    """A dense reward at each step of a span, from the Euclidean distance d to the target."""

    goals: StateGoals
    kind: Literal["negative", "non_negative", "exponential"] = "negative"
    """Reward function, in this order: -d; the diameter of the goal space minus d; exp(-d²)."""
    scaled: bool = False
    """Divide each dimension by half of its subgoal range before computing d."""
    scale: float = attrs.field(default=1.0, validator=positive)

    def forward(self, span: Span) -> tuple[Tensor, Tensor]:
        """Return the rewards `[batch, time]` and the terminal mask `[batch]` of `span`."""
        # With negative rewards, a terminal value of 0 would be an incentive to end the episode.
        is_terminal = span["terminated"] & (self.kind != "negative")
        return self.at(span["next_obs"], span["target"][:, None]), is_terminal

    def at(self, obs: Tree, target: Tensor) -> Tensor:
        """Compute the reward `[...]` for arriving at `obs` with the goal `target` `[..., size]`."""
        unit = self.goals.half_range if self.scaled else 1
        distance = torch.linalg.vector_norm((target - self.goals.achieved(obs)) / unit, dim=-1)
        if self.kind == "exponential":
            return self.scale * (-distance.square()).exp()
        offset = torch.linalg.vector_norm(2 * self.goals.half_range / unit) if self.kind == "non_negative" else 0
        return self.scale * (offset - distance)


@component
class ProgressReward(Component):
    """The decrease in Euclidean distance to the target over a span.

    For one-step spans this is the negative distance with potential-based shaping (Ng et al. 1999). The optimal policy
    is the same, but the critic need not learn the large part of the return that no action affects.
    """

    goals: StateGoals
    scale: float = attrs.field(default=1.0, validator=positive)

    def forward(self, span: Span) -> tuple[Tensor, Tensor]:
        """Return the reward and the terminal mask of `span`, both `[batch]`."""
        final_obs = get_final_obs(span)
        initial_distance = torch.linalg.vector_norm(span["target"] - self.goals.achieved(span["obs"]), dim=-1)
        final_distance = torch.linalg.vector_norm(span["target"] - self.goals.achieved(final_obs), dim=-1)
        return self.scale * (initial_distance - final_distance), span["terminated"]


@component
class SparseGoalReward(Component):
    """One reward per span, depending on whether it ends at the goal. Reaching the goal is terminal for the level."""

    goals: Goals
    reached: float = 0.0
    """Reward for a span that ends at the goal."""
    missed: float = -1.0
    """Reward for any other span."""
    ends_with_episode: bool = False
    """Also treat env termination as terminal. With a negative `missed`, this is an incentive to end the episode."""

    def forward(self, span: Span) -> tuple[Tensor, Tensor]:
        """Return the reward and the terminal mask of `span`, both `[batch]`."""
        is_reached = self.goals.reached(get_final_obs(span), span["target"])
        is_terminal = is_reached | (span["terminated"] & self.ends_with_episode)
        return torch.where(is_reached, self.reached, self.missed), is_terminal
