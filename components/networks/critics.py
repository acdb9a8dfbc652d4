"""Critics: networks that estimate action values and state values."""

import math

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import component, optional_positive, validate_range
from components.distributions.discrete import to_one_hot
from components.networks.mlp import Network
from components.preprocessors import ActionScaling
from components.trees import Tree

_INITIAL_Q_MAGNITUDE = 0.067
"""A bounded critic whose last layer outputs 0 estimates the negative of this value."""


@component
class QNetwork(Network):
    """An ensemble of action-value functions Q(obs, action), for a continuous action that it scales to [-1, 1]."""

    action: Space
    ensemble: int = attrs.field(default=1, validator=validate_range(256))
    """The number of independently initialized networks."""
    outputs: int | None = attrs.field(default=None, validator=validate_range(10_000))
    """The number of outputs per ensemble member, such as quantiles. If set, the result has an extra last axis."""
    bound: float | None = attrs.field(default=None, validator=optional_positive)
    """Limit the values to [-`bound`, 0] with a sigmoid, initialized near 0 (HAC, Levy et al. 2019)."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.scaling = ActionScaling(action=self.action)
        input_size = self.encode.size + self.scaling.size
        self.members = nn.ModuleList(self._build_mlp(input_size, self.outputs or 1) for _ in range(self.ensemble))

    def forward(self, obs: Tree, action: Tensor) -> Tensor:
        """Return Q(`obs`, `action`) for every member: `[ensemble, batch]`, or `[ensemble, batch, outputs]`."""
        inputs = torch.cat([self.encode(obs), self.scaling.to_unit(action)], -1)
        if self.outputs:
            q_values = torch.stack([member(inputs) for member in self.members])
        else:
            q_values = torch.stack([member(inputs).squeeze(-1) for member in self.members])
        if self.bound is None:
            return q_values
        logit_offset = math.log(max(self.bound / _INITIAL_Q_MAGNITUDE - 1, 1))
        return -self.bound * (q_values - logit_offset).sigmoid()

    def lowest(self, obs: Tree, action: Tensor) -> Tensor:
        """Return the ensemble minimum of Q(`obs`, `action`), `[batch]`, after averaging each member's `outputs`."""
        q_values = self(obs, action)
        if self.outputs:
            q_values = q_values.mean(-1)
        return q_values.min(0).values


@component
class DiscreteQNetwork(Network):
    """An ensemble of action-value functions with one output for each action of a Discrete space."""

    action: Space
    ensemble: int = attrs.field(default=1, validator=validate_range(256))
    """The number of independently initialized networks."""
    dueling: bool = False
    """Estimate the state value and the action advantages separately (Wang et al. 2016)."""

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.action, spaces.Discrete):
            raise ValueError(f"this critic has one output per action, so 'action' must be Discrete, not {self.action}")
        super().__attrs_post_init__()
        self.first_action = int(self.action.start)
        action_count = int(self.action.n)
        output_size = action_count + 1 if self.dueling else action_count
        self.members = nn.ModuleList(self._build_mlp(self.encode.size, output_size) for _ in range(self.ensemble))

    def forward(self, obs: Tree) -> Tensor:
        """Return the Q-value of every action at `obs`, for every member: `[ensemble, batch, actions]`."""
        features = self.encode(obs)
        outputs = torch.stack([member(features) for member in self.members])
        if not self.dueling:
            return outputs
        state_value = outputs[..., :1]
        advantages = outputs[..., 1:]
        return state_value + advantages - advantages.mean(-1, keepdim=True)

    def best(self, obs: Tree) -> Tensor:
        """Return the greedy action `[batch]` at `obs`, under the ensemble mean."""
        return self(obs).mean(0).argmax(-1) + self.first_action

    def of(self, obs: Tree, action: Tensor) -> Tensor:
        """Return Q(`obs`, `action`) for every member: `[ensemble, batch]`."""
        return self._gather_action_values(self(obs), action)

    def lowest(self, obs: Tree, action: Tensor) -> Tensor:
        """Return the ensemble minimum of Q(`obs`, `action`): `[batch]`."""
        return self.of(obs, action).amin(0)

    def advantage(self, obs: Tree, action: Tensor) -> Tensor:
        """Return Q(`obs`, `action`) minus the maximum over actions, under the ensemble mean: `[batch]`, at most 0."""
        q_values = self(obs).mean(0)
        return self._gather_action_values(q_values, action) - q_values.amax(-1)

    def _gather_action_values(self, q_values: Tensor, action: Tensor) -> Tensor:
        action_mask = to_one_hot(action - self.first_action, q_values.shape[-1])
        return q_values.where(action_mask, 0).sum(-1)


@component
class ValueNetwork(Network):
    """A state-value function V(obs)."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.layers = self._build_mlp(self.encode.size, 1)

    def forward(self, obs: Tree) -> Tensor:
        """Return V(`obs`): `[batch]`."""
        return self.layers(self.encode(obs)).squeeze(-1)
