"""The embedding objective of METRA (Park et al. 2024) and LSD: maximize displacement along each skill's direction."""

import math

import attrs
import torch
from torch import Tensor, nn

from components.base import Component, component, non_negative, positive
from components.networks import SkillEmbedding


@component
class DirectionLoss(Component):
    """Minus the embedding's mean displacement per step, projected on the skill's direction.

    Oscillations cancel over a long window. A truncated window counts as stationary for its remaining steps.
    """

    model: SkillEmbedding

    def forward(self, move: Tensor, skill: Tensor, valid: Tensor, weight: Tensor | float = 1.0) -> Tensor:
        """Compute the scalar loss from the displacement `move` `[batch, size]` and `skill` `[batch, ...]`.

        The mask `valid` `[batch, time]` only supplies the window length. `weight` `[batch]` is detached.
        """
        projection = (move * self.model.direction(skill)).sum(-1)
        return -(torch.as_tensor(weight).detach() * projection).mean() / valid.shape[1]


@component
class StepConstraint(Component):
    """Constrains an embedding's mean squared change per step to at most 1, by a dual variable (Park et al. 2024)."""

    initial: float = attrs.field(default=30.0, validator=positive)
    """Initial value of the dual variable."""
    slack: float = attrs.field(default=1e-3, validator=non_negative)
    """Upper limit on each sample's constraint margin, so that short steps cannot offset violations."""

    def __attrs_post_init__(self) -> None:
        self.log_value = nn.Parameter(torch.tensor(math.log(self.initial)))

    def forward(self, step: Tensor, weight: Tensor | float = 1.0) -> tuple[Tensor, Tensor, Tensor]:
        """Evaluate the constraint on `step` `[batch, size]`, the embedding's change over one env step.

        Each sample has the detached `weight` `[batch]`.
        Returns three scalars: the embedding's penalty, the dual variable's loss, and the dual variable.
        """
        margins = (1 - step.square().mean(-1)).clamp(max=self.slack)
        margin = (torch.as_tensor(weight).detach() * margins).mean()
        dual_variable = self.log_value.detach().exp()
        penalty = -dual_variable * margin
        dual_loss = self.log_value * margin.detach()
        return penalty, dual_loss, dual_variable
