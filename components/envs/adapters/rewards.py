"""Recovering the task's reward from under the wrappers that transform it for learning."""

from typing import Any, Protocol, runtime_checkable

import gymnasium
import numpy as np
from gymnasium import vector

from components.envs.adapters.layers import TransparentWrapper, list_layers

_REWARD_WRAPPERS = (
    gymnasium.RewardWrapper,
    gymnasium.wrappers.NormalizeReward,
    vector.VectorRewardWrapper,
    gymnasium.wrappers.vector.NormalizeReward,
)
_REWARD_PRESERVING_WRAPPERS = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    vector.VectorObservationWrapper,
    vector.VectorActionWrapper,
)


@runtime_checkable
class DeclaresRewardRole(Protocol):
    """An env or a wrapper that states whether its reward is the task's. An env with no reward declares False."""

    defines_reward: bool


class TransformedReward(float):
    """The reward that the outermost wrapper returned, with the task's reward for the same step."""

    task_reward: float


def report_task_reward(env: gymnasium.Env) -> gymnasium.Env:
    """Return `env`, wrapped so that its rewards are `TransformedReward`s if one of its wrappers transforms them."""
    transform = find_first_reward_transform(env)
    return env if transform is None else _TaskRewardReporter(env, transform)


def step_with_task_reward(env: vector.VectorEnv, transform: vector.VectorWrapper, actions: Any) -> tuple[Any, ...]:
    """Return the result of `env.step`, and then the sum of the rewards that its layer `transform` received."""
    accumulator = transform.env = _VectorRewardAccumulator(transform.env)
    try:
        return *env.step(actions), accumulator.total
    finally:
        transform.env = accumulator.env


def find_first_reward_transform(env: Any) -> Any:
    """Return the innermost wrapper of `env`, a single or a vector env, that transforms the task's reward, or None."""
    unwrapped, *wrappers = reversed(list_layers(env))
    has_reward = not isinstance(unwrapped, DeclaresRewardRole) or unwrapped.defines_reward
    transforms: list[Any] = []
    for wrapper in wrappers:
        if isinstance(wrapper, DeclaresRewardRole):
            if wrapper.defines_reward:
                has_reward = True
                transforms.clear()
            else:
                transforms.append(wrapper)
        elif not has_reward and _can_define_reward(wrapper):
            has_reward = True
        elif isinstance(wrapper, _REWARD_WRAPPERS):
            transforms.append(wrapper)
    return transforms[0] if transforms else None


def _can_define_reward(wrapper: gymnasium.Env) -> bool:
    is_gymnasium_wrapper = type(wrapper).__module__.startswith("gymnasium.")
    return not is_gymnasium_wrapper and not isinstance(wrapper, _REWARD_PRESERVING_WRAPPERS)


class _RewardAccumulator(TransparentWrapper):
    """Sums the rewards of `env`. An outer wrapper that repeats actions steps it several times."""

    total = 0.0

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self.total += float(np.asarray(result[1]).item())
        return result


class _VectorRewardAccumulator(vector.VectorWrapper):
    """The equivalent of `_RewardAccumulator` for a vector env."""

    total: Any = 0.0

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        self.total = self.total + result[1]  # A copy, because the outer wrapper may modify the rewards in place.
        return result


class _TaskRewardReporter(TransparentWrapper):
    """Attaches to every reward the sum of the rewards that the layer `transform` received during that step."""

    def __init__(self, env: gymnasium.Env, transform: gymnasium.Wrapper) -> None:
        super().__init__(env)
        self._transform = transform

    def step(self, action: Any) -> Any:
        # The accumulator is inserted only during the step, so `reset` and checkpoints see the layers unchanged.
        accumulator = self._transform.env = _RewardAccumulator(self._transform.env)
        try:
            obs, outer_reward, terminated, truncated, info = self.env.step(action)
        finally:
            self._transform.env = accumulator.env
        reward = TransformedReward(np.asarray(outer_reward).item())
        reward.task_reward = accumulator.total
        return obs, reward, terminated, truncated, info
