"""The cooperation term of CHER (Kreidieh et al. 2019)."""

import math
from collections.abc import Callable

import attrs
import torch
from torch import Tensor, nn

from components.base import Component, component, non_negative
from components.batches import Span
from components.hierarchy.goals import StateGoals
from components.trees import Tree, map_tree

_INITIAL_LEARNED_LOG_WEIGHT = -4.2


@component
class Cooperation(Component):
    """CHER's penalty on a manager's subgoals: minus the worker's expected return, weighted (Kreidieh et al. 2019).

    The return is the worker's reward plus its critic's estimate, at one uniformly sampled worker step of each span.
    """

    goals: StateGoals
    """The goals that the worker receives."""
    value: Callable[[Tree, Tensor, Tensor], Tensor]
    """The worker's flow from an observation, a target and an action to its critic's estimate."""
    reward: Callable[[Tree, Tensor], Tensor]
    """The worker's reward function, of the next observation and a target."""
    weight: float = attrs.field(default=0.0005, validator=non_negative)
    """Fixed weight of the penalty, used unless `wanted_return` is set."""
    wanted_return: float | None = None
    """Target return. If set, the weight is learned: it starts at 0.015, and grows while the return is below this."""
    after: int = attrs.field(default=0, validator=non_negative)
    """The env step from which the weight is learned."""

    def __attrs_post_init__(self) -> None:
        self.is_learned = self.wanted_return is not None
        # A fixed weight does not use the parameter, so a weight of 0 may store any finite logarithm.
        log_weight = _INITIAL_LEARNED_LOG_WEIGHT if self.is_learned else math.log(self.weight or 1)
        self.log_weight = nn.Parameter(torch.tensor(log_weight))

    def forward(self, offer: Tensor, span: Span, *, step: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Evaluate the subgoals `offer` `[batch, size]`, which the manager's actor proposes at the start of `span`.

        Returns three scalars: the penalty for that actor, the weight, and the loss that trains the weight.
        """
        attempts = span["below"]
        batch_size = len(offer)
        batch_indices = torch.arange(batch_size)
        attempt_indices = (torch.rand(batch_size) * attempts["valid"].sum(1)).long()
        obs, action, next_obs = map_tree(
            lambda leaf: leaf[batch_indices, attempt_indices],
            (attempts["obs"], attempts["action"], attempts["next_obs"]),
        )
        target = self.goals.target(span["obs"], offer)
        worker_return = (self.value(obs, target, action) + self.reward(next_obs, target)).mean()
        if self.wanted_return is None:
            return -self.weight * worker_return, torch.full((), self.weight), 0 * self.log_weight
        weight = self.log_weight.exp()
        penalty = -weight.detach() * worker_return
        weight_loss = weight * (worker_return.detach() - self.wanted_return) * (step >= self.after)
        return penalty, weight, weight_loss
