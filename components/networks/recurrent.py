"""A recurrent encoder of an episode's history, for partially observable envs."""

from typing import Literal

import attrs
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn

from components.base import Component, component, validate_range
from components.networks.mlp import ScaledEncoder
from components.preprocessors import ActionScaling, Flatten, ObservationScaler
from components.preprocessors.encoding import make_unbounded_vector_space
from components.trees import Tree, map_tree, tree_where


@component
class RecurrentEncoder(Component):
    """Encodes an episode's observations and actions so far with a GRU or an LSTM, as the observation of any learner.

    Keep `hidden` and `carry` in `state`, which resets them between episodes, and store each step's `carry`. Training
    then starts from the recurrent state that was used for acting, and a burn-in refreshes it (Kapturowski et al. 2019).
    """

    input: Space
    action: Space
    size: int = attrs.field(default=64, validator=validate_range(100_000))
    """The number of hidden units of the cell."""
    cell: Literal["gru", "lstm"] = "gru"
    encoder: nn.Module | None = None
    """A module that maps one observation to a vector. By default the component creates an `Encoder`."""
    scale_input: bool = False
    """Give the default encoder an `ObservationScaler`, which `calibrate` updates."""

    def __attrs_post_init__(self) -> None:
        self.scaler = ObservationScaler(input=self.input) if self.scale_input else None
        self.encode = ScaledEncoder(input=self.input, body=self.encoder, scaler=self.scaler)
        self.scaling = ActionScaling(action=self.action) if isinstance(self.action, spaces.Box) else None
        self.flatten = Flatten(input=self.action)
        cell_class = nn.GRUCell if self.cell == "gru" else nn.LSTMCell
        self.core = cell_class(self.encode.size + self.flatten.size, self.size)
        # An LSTM's hidden state and cell state are concatenated, in that order.
        self._hidden_size = self.size if self.cell == "gru" else 2 * self.size
        self.hidden_space = make_unbounded_vector_space(self._hidden_size)
        self.carry_space = make_unbounded_vector_space(self._hidden_size + self.flatten.size)
        self.output_space = make_unbounded_vector_space(self.size + self.encode.size)

    def calibrate(self, obs: Tree) -> None:
        """Update the input scaling from the batch `obs`, if `scale_input` is set."""
        if self.scaler is not None:
            self.scaler.calibrate(obs)

    def carry(self, hidden: Tensor, action: Tree) -> Tensor:
        """Return the recurrent input of the next step: `hidden` and the encoded `action`, concatenated."""
        return torch.cat([hidden, self._encode_action(action)], -1)

    def forward(self, obs: Tree, carry: Tensor) -> tuple[Tensor, Tensor]:
        """Advance one step from `carry`. Return the encoding `[batch, output_size]` and the new hidden state.

        The encoding is the cell's output, concatenated with the features of `obs`.
        """
        features = self.encode(obs)
        previous_action = carry[:, self._hidden_size :]
        previous_hidden = carry[:, : self._hidden_size]
        hidden = self._step_cell(features, previous_action, previous_hidden)
        return torch.cat([hidden[:, : self.size], features], -1), hidden

    def unroll(self, window: dict[str, Tree]) -> Tensor:
        """Return the encodings `[batch, time + 1, output_size]` of the first `obs` and every `next_obs` of `window`.

        No gradient flows through the burn-in steps.
        """
        if "before" in window:
            hidden, initial_action = self._run_burn_in(window["before"])
        else:
            hidden, initial_action = self._get_initial_carry(window)
        observations = map_tree(
            lambda obs, next_obs: torch.cat([obs[:, :1], next_obs], 1), window["obs"], window["next_obs"]
        )
        features = self.encode(observations)
        previous_actions = [initial_action, *self._encode_action(window["action"]).unbind(1)]
        outputs = []
        for step_features, previous_action in zip(features.unbind(1), previous_actions, strict=True):
            hidden = self._step_cell(step_features, previous_action, hidden)
            outputs.append(hidden[:, : self.size])
        return torch.cat([torch.stack(outputs, 1), features], -1)

    def _get_initial_carry(self, window: dict[str, Tree]) -> tuple[Tensor, Tensor]:
        """Return the hidden state and the encoded previous action that are stored with the first step of `window`."""
        if "carry" not in window:
            raise ValueError("the memory has no field 'carry'; store the carry from which each action was computed")
        carry = window["carry"]
        return carry[:, 0, : self._hidden_size], carry[:, 0, self._hidden_size :]

    @torch.no_grad()
    def _run_burn_in(self, window: dict[str, Tree]) -> tuple[Tensor, Tensor]:
        """Return the hidden state and the encoded action after the valid steps of `window`."""
        hidden, previous_action = self._get_initial_carry(window)
        features = self.encode(window["obs"])
        actions = self._encode_action(window["action"])
        steps = zip(features.unbind(1), actions.unbind(1), window["valid"].unbind(1), strict=True)
        for step_features, action, is_valid in steps:
            next_hidden = self._step_cell(step_features, previous_action, hidden)
            hidden, previous_action = tree_where(is_valid, (next_hidden, action), (hidden, previous_action))
        return hidden, previous_action

    def _encode_action(self, action: Tree) -> Tensor:
        return self.scaling.to_unit(action) if self.scaling else self.flatten(action)

    def _step_cell(self, features: Tensor, previous_action: Tensor, hidden: Tensor) -> Tensor:
        inputs = torch.cat([features, previous_action], -1)
        if self.cell == "gru":
            return self.core(inputs, hidden).float()
        return torch.cat(self.core(inputs, hidden.chunk(2, -1)), -1).float()
