"""Batched envs with few states, which look up transitions that were recorded from the single env."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_variant import BatchedVariant


class _State(NamedTuple):
    """The attributes that a step modifies, and the result of the step that led to them."""

    attributes: tuple[Any, ...]
    observation: int
    reward: float
    terminated: bool
    is_success: bool


class BatchedTabularEnv[SingleEnv: gymnasium.Env](BatchedVariant[SingleEnv]):
    """A batch of an env with discrete spaces and a fixed initial state. `attribute_names` are its mutable attributes.

    A stochastic env overrides `list_outcome_envs` and `sample_outcomes`. A terminal state is absorbing.
    """

    def __init__(
        self, single_env_class: type[SingleEnv], attribute_names: Sequence[str], num_envs: int, **options: Any
    ) -> None:
        super().__init__(single_env_class, num_envs, **options)
        states, transitions = _tabulate_transitions(self.list_outcome_envs(), attribute_names)
        self._transitions = self.to_array(transitions)
        self._observations = self.to_array([state.observation for state in states], self.xp.int64)
        self._rewards = self.to_array([state.reward for state in states], self.xp.float64)
        self._is_terminal = self.to_array([state.terminated for state in states], self.xp.bool)
        self._is_success = self.to_array([state.is_success for state in states], self.xp.bool)
        self.state_index = self.create_zeros(self.xp.int64)

    def list_outcome_envs(self) -> list[SingleEnv]:
        """Return a deterministic env for each random outcome of a step."""
        return [copy.copy(self.single_env)]

    def sample_outcomes(self) -> Array | int:
        """Return each env's outcome in this step, as an index into the result of `list_outcome_envs`."""
        return 0

    def reset_envs(self, mask: Array) -> None:
        self.state_index *= ~mask

    def start_step(self, actions: Array) -> None:
        actions = self.to_array(actions, self.xp.int64)
        self.state_index[...] = self._transitions[self.state_index, actions, self.sample_outcomes()]

    def finish_step(self) -> BatchedStep:
        return BatchedStep(self._rewards[self.state_index], self._is_terminal[self.state_index])

    def observe(self) -> tuple[Array, Info]:
        return self._observations[self.state_index], {"is_success": self._is_success[self.state_index]}

    def get_state_arrays(self) -> dict[str, Array]:
        return {"state_index": self.state_index}


def _tabulate_transitions(envs: Sequence[Any], attribute_names: Sequence[str]) -> tuple[list[_State], np.ndarray]:
    """Return the reachable states, the initial one first, and the next state's index `[states, actions, outcomes]`."""

    def get_attributes(env: gymnasium.Env) -> tuple[Any, ...]:
        return tuple(vars(env)[name] for name in attribute_names)

    def get_next_index(state: _State, action: int, env: gymnasium.Env) -> int:
        if state.terminated:
            return indices[state]
        vars(env).update(zip(attribute_names, state.attributes, strict=True))
        observation, reward, terminated, _, info = env.step(action)
        next_state = _State(get_attributes(env), observation, float(reward), terminated, info["is_success"])
        if next_state not in indices:
            indices[next_state] = len(states)
            states.append(next_state)
        return indices[next_state]

    observation, info = envs[0].reset(seed=0)
    states = [_State(get_attributes(envs[0]), observation, 0.0, False, info["is_success"])]
    indices = {states[0]: 0}
    actions = range(envs[0].action_space.n)
    # This is a breadth-first search: `states` grows during the iteration.
    transitions = [[[get_next_index(state, action, env) for env in envs] for action in actions] for state in states]
    return states, np.array(transitions, np.int64)
