"""The skill dynamics models q(outcome | state, skill) of DADS (Sharma et al. 2020)."""

from abc import ABC, abstractmethod
from typing import Literal

import attrs
import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, component, eager, positive, validate_range
from components.distributions import Mixture, Normal
from components.networks.covariance import RunningScale, Scale
from components.networks.mlp import MLPBase
from components.preprocessors import Concatenate, RunningNormalizer, Select
from components.spaces import sample

_PRIOR_SAMPLE_COUNT = 1024


@component
class SkillDynamics(Component, ABC):
    """A mixture of normal experts over a skill's outcome. Means and weights are learned; `scale` sets the covariance.

    Methods take `state`, `[..., size]`, the first state of a window of steps, and `move`, `[..., size]`, the mean state
    change per step over that window.
    """

    state: Space
    skill: Space
    hide: list[int] | Literal["all"] = attrs.field(factory=list)
    """Dimensions of the state that the model predicts but does not receive as input."""
    predicts: Literal["move", "next_state"] = "move"
    """The outcome to model: the mean state change per step, or the state at the end of the window."""
    steps: int = attrs.field(default=1, validator=positive)
    """The prediction horizon of `next_state`, in env steps. It must equal the length of the windows."""
    scale: Scale = attrs.field(factory=RunningScale)
    """The covariance model, which all experts share."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.state, spaces.Box):
            raise ValueError(f"'state' must be a Box, not {self.state}")
        self.size = self.state.shape[0]
        hidden_dimensions = range(self.size) if self.hide == "all" else self.hide
        self.select = Select(input=self.state, drop=list(hidden_dimensions))
        self.sees_state = bool(self.select.kept)
        self.inputs = RunningNormalizer(input=self.select.output_space, momentum=0.99)
        self.outcomes = RunningNormalizer(input=self.state, clip=None, min_std=1e-3, momentum=0.99)
        input_spaces = [self.inputs.output_space, self.skill] if self.sees_state else [self.skill]
        self.join = Concatenate(inputs=input_spaces)
        self.whitening = nn.Buffer(torch.eye(self.size))

    @abstractmethod
    def _predict_standardized(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mixture logits `[..., experts]` and the standardized means `[..., experts, size]`."""

    def _predict_experts(self, state: Tensor, skill: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mixture logits `[..., experts]` and the means `[..., experts, size]` in the outcome's units."""
        # Without a state input, a skill that the whole batch shares needs only one prediction.
        inputs = self.join(self.inputs(self.select(state)), skill) if self.sees_state else self.join(skill)
        logits, standardized_means = self._predict_standardized(inputs)
        return logits, self.outcomes.restore(standardized_means)

    def _compute_outcome(self, state: Tensor, move: Tensor) -> Tensor:
        return move if self.predicts == "move" else state + self.steps * move

    def _apply_whitening(self, outcome: Tensor) -> Tensor:
        # The matmul stays in float32 under mixed precision.
        with torch.autocast(outcome.device.type, enabled=False):
            return (outcome - self.outcomes.mean.float()) @ self.whitening

    def log_prob(self, state: Tensor, skill: Tensor, move: Tensor) -> Tensor:
        """Return log q(outcome | `state`, `skill`), `[...]`, for the mean state change per step `move`, `[..., size]`.

        The density is that of the whitened outcome, for which every expert has unit variance.
        """
        logits, means = self._predict_experts(state, skill)
        experts = Normal(self._apply_whitening(means), torch.ones(()))
        whitened_outcome = self._apply_whitening(self._compute_outcome(state, move))
        return Mixture(logits, experts).log_prob(whitened_outcome)

    def mean_move(self, state: Tensor, skill: Tensor) -> Tensor:
        """Return the expected state change per step, `[..., size]`, when `skill` is executed from `state`."""
        logits, means = self._predict_experts(state, skill)
        outcome = Mixture(logits, Normal(means, torch.ones(()))).deterministic()
        return outcome if self.predicts == "move" else (outcome - state) / self.steps

    def observe(self, state: Tensor, move: Tensor) -> None:
        """Update the input and outcome normalizers with a batch of `state` and `move`, both `[batch, size]`."""
        if self.sees_state:
            self.inputs.update(self.select(state))
        self.outcomes.update(self._compute_outcome(state, move))

    @eager
    @torch.no_grad()
    def rescale(self, state: Tensor, *, step: Tensor | None = None) -> None:
        """Recompute the covariance from the outcome statistics and from predictions at `state`, `[batch, size]`."""
        states = state[torch.arange(_PRIOR_SAMPLE_COUNT) % len(state)]
        first_outcomes = self._predict_under_prior(states)
        second_outcomes = self._predict_under_prior(states)
        # The difference between two skills at one state contains only the variation that the skill causes.
        deviations = (first_outcomes - second_outcomes) / np.sqrt(2)
        self.whitening.copy_(self.scale.whitening(self.outcomes.std, deviations, step))

    def _predict_under_prior(self, states: Tensor) -> Tensor:
        """Return the expected outcome of one uniformly sampled skill for each of `states`."""
        skills = sample(self.skill, _PRIOR_SAMPLE_COUNT)
        return self._compute_outcome(states, self.mean_move(states, skills))


@component
class LinearDynamics(SkillDynamics):
    """Skill dynamics with one normal, whose mean is linear in the skill and in the state dimensions not in `hide`.

    Its low capacity keeps it from fitting noise.
    """

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.linear = nn.Linear(self.join.size, self.size)

    def _predict_standardized(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        means = self.linear(inputs).float()[..., None, :]
        logits = torch.zeros_like(means[..., 0])
        return logits, means


@component
class MixtureDynamics(SkillDynamics, MLPBase):
    """The skill dynamics of DADS (Sharma et al. 2020): an MLP outputs the means and weights of a mixture of normals."""

    experts: int = attrs.field(default=4, validator=validate_range(1000))
    """The number of mixture components."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.layers = self._build_mlp(self.join.size, self.experts * (1 + self.size))

    def _predict_standardized(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.layers(inputs).unflatten(-1, (self.experts, 1 + self.size))
        logits = outputs[..., 0]
        means = outputs[..., 1:]
        return logits, means
