"""Evaluating a goal env's `compute_reward` and `compute_terminated` on batches, whether or not they are vectorized."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from components.envs.mazes import compute_no_termination
from components.memories.arrays import Array, gather_rows, to_array, to_device
from components.protocols import StateDict, is_built_in, supports_tensors
from components.spaces import map_space
from components.trees import Tree, list_leaves, map_tree

Info = dict[str, Array]
"""The numeric entries of the env's `info`, each `[batch, ...]`."""

GoalFunction = Callable[[Any, Any, Any], Any]
"""An env method that takes `(achieved_goal, desired_goal, info)`."""

_TRIAL_COUNT = 10
_REWARD_TOLERANCE = 1e-6


def _split_batch(tree: Tree, batch_size: int) -> list[Tree]:
    """Convert a tree of `[batch_size, ...]` arrays to a list of `batch_size` trees."""
    if isinstance(tree, np.ndarray):
        return list(tree)
    if not isinstance(tree, dict):
        return list(zip(*(_split_batch(branch, batch_size) for branch in tree), strict=True))
    if not tree:
        return [{}] * batch_size
    branches = [_split_batch(branch, batch_size) for branch in tree.values()]
    return [dict(zip(tree, values, strict=True)) for values in zip(*branches, strict=True)]


def _call_with_dict_of_arrays(function: GoalFunction, achieved: Tree, desired: Tree, info: Info, size: int) -> Any:
    return function(achieved, desired, info)


def _call_with_array_of_dicts(function: GoalFunction, achieved: Tree, desired: Tree, info: Info, size: int) -> Any:
    return function(achieved, desired, np.array(_split_batch(info, size)))


def _call_per_sample(function: GoalFunction, achieved: Tree, desired: Tree, info: Info, size: int) -> Any:
    return list(
        map(function, _split_batch(achieved, size), _split_batch(desired, size), _split_batch(info, size), strict=True)
    )


class _UnreadableArgument:
    """An argument that raises when a function tries to use it."""

    def _reject_use(self, *_: object, **__: object) -> Any:
        raise TypeError("the function depends on its arguments")

    # Python raises by itself for every other operator.
    __eq__ = __ne__ = __bool__ = __array__ = _reject_use


def _call_without_data(function: GoalFunction, achieved: Tree, desired: Tree, info: Info, size: int) -> Any:
    """Call a function that ignores its arguments, such as the `compute_terminated` of a continuing task, only once."""
    return np.full(size, float(function(_UnreadableArgument(), _UnreadableArgument(), _UnreadableArgument())))


# The calling conventions. Checkpoints store indices into this tuple, so its order is fixed.
_STRATEGIES = (_call_with_dict_of_arrays, _call_with_array_of_dicts, _call_per_sample, _call_without_data)
_STRATEGIES_BY_SPEED = (3, 0, 1, 2)
_BATCHED_STRATEGIES = (3, 0)
"""Those that do no Python work for each sample."""


class _VectorizedFunction:
    """Calls `function` on a batch with the fastest strategy that gives correct results.

    The first `_TRIAL_COUNT` batches run every remaining strategy. A strategy is eliminated if it raises, or if it
    disagrees with the slowest one that succeeds. A function with `accepts_tensors` needs no trials.
    """

    def __init__(self, function: GoalFunction) -> None:
        self.function = function
        self.supports_tensors = supports_tensors(function)
        self.trial_count = _TRIAL_COUNT if self.supports_tensors else 0
        self.strategies = [0] if self.supports_tensors else list(_STRATEGIES_BY_SPEED)

    def state_dict(self) -> StateDict:
        """Return the number of completed trials and the indices of the remaining strategies."""
        return {"trial_count": self.trial_count, "strategies": self.strategies}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self.trial_count = state["trial_count"]
        self.strategies = state["strategies"]

    def __call__(self, achieved: Tree, desired: Tree, info: Info, mask: np.ndarray | None = None) -> np.ndarray:
        """Return the function's results as float64 `[batch]`. They are unspecified outside the `[batch]` `mask`."""
        batch_size = len(list_leaves(achieved)[0])
        is_settled = self.trial_count >= _TRIAL_COUNT
        if is_settled and (mask is None or self.strategies[0] in _BATCHED_STRATEGIES):
            return self._call_strategy(self.strategies[0], achieved, desired, info, batch_size)
        if mask is None:
            return self._run_trial(achieved, desired, info, batch_size)
        results = np.zeros(batch_size)
        if len(indices := np.flatnonzero(mask)):
            results[indices] = self(*gather_rows((achieved, desired, info), indices))
        return results

    def _run_trial(self, achieved: Tree, desired: Tree, info: Info, batch_size: int) -> np.ndarray:
        results = {}
        last_error = None
        for strategy in self.strategies:
            try:
                results[strategy] = self._call_strategy(strategy, achieved, desired, info, batch_size)
            except Exception as error:  # The env's code can raise anything on arguments that it does not support.
                last_error = error
        if last_error is not None and not results:
            raise last_error
        *_, reference = results.values()
        self.strategies = [strategy for strategy, result in results.items() if np.allclose(result, reference)]
        # A batch of one cannot reveal a function that wrongly reduces over the batch.
        if batch_size > 1:
            self.trial_count += 1
        return reference

    def _call_strategy(self, strategy: int, achieved: Tree, desired: Tree, info: Info, batch_size: int) -> np.ndarray:
        if not self.supports_tensors and _STRATEGIES[strategy] is not _call_without_data:
            # The function may modify its arguments.
            achieved = map_tree(np.ndarray.copy, achieved)
            desired = map_tree(np.ndarray.copy, desired)
        result = _STRATEGIES[strategy](self.function, achieved, desired, info, batch_size)
        return np.array(result, float).reshape(batch_size)


class GoalRewardFunction:
    """Computes rewards with the `compute_reward` of `env`, and terminations with its `compute_terminated`.

    If the env has no `compute_terminated`, termination is inferred: when some terminal reward exceeds every
    non-terminal reward seen, relabeled steps above that threshold are terminal.

    Tensors stay on their device if the env has both functions, with `accepts_tensors`. Otherwise they are transferred.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        if not env.has_wrapper_attr("compute_reward"):
            raise ValueError("hindsight needs an env with the method compute_reward(achieved_goal, desired_goal, info)")
        env.reset(seed=0)
        observation_space: Any = env.observation_space
        self._goal_space = observation_space["desired_goal"]
        self._compute_reward = _VectorizedFunction(env.get_wrapper_attr("compute_reward"))
        self._compute_terminated = _find_termination_function(env)
        self.infers_termination = self._compute_terminated is None
        self.supports_tensors = all(
            function is not None and function.supports_tensors
            for function in (self._compute_reward, self._compute_terminated)
        )
        # Both are relative rewards, as `_compute_relative_reward` defines them.
        self._max_nonterminal_reward = -np.inf
        self._max_terminal_reward = -np.inf

    def state_dict(self) -> StateDict:
        """Return the strategies of both functions and the rewards from which termination is inferred."""
        return {
            "compute_reward": self._compute_reward.state_dict(),
            "compute_terminated": None if self._compute_terminated is None else self._compute_terminated.state_dict(),
            "max_nonterminal_reward": self._max_nonterminal_reward,
            "max_terminal_reward": self._max_terminal_reward,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`."""
        self._compute_reward.load_state_dict(state["compute_reward"])
        if self._compute_terminated is not None and state["compute_terminated"] is not None:
            self._compute_terminated.load_state_dict(state["compute_terminated"])
        self._max_nonterminal_reward = state["max_nonterminal_reward"]
        self._max_terminal_reward = state["max_terminal_reward"]

    def __call__(self, achieved: Tree, desired: Tree, info: Info, mask: Array | None = None) -> tuple[Array, Array]:
        """Return the rewards and terminations, both `[batch]`, for the goals `achieved` and `desired`.

        The results are in the array library of the goals, and are unspecified outside the `[batch]` `mask`.
        """
        leaf = list_leaves(achieved)[0]
        if not isinstance(leaf, Tensor):
            return self._evaluate_arrays(achieved, desired, info, mask)
        if self.supports_tensors:
            return self._evaluate_tensors(achieved, desired, info)
        host_mask = None if mask is None else to_array(mask)
        achieved, desired, info = map_tree(to_array, (achieved, desired, info))
        rewards, terminated = self._evaluate_arrays(achieved, desired, info, host_mask)
        return to_device(rewards, leaf.device), to_device(terminated, leaf.device)

    def compute_rewards(self, achieved: Tree, desired: Tree, info: Info) -> np.ndarray:
        """Return the rewards `[batch]`, without using up one of the trials that select the calling convention."""
        achieved, desired, info = map_tree(to_array, (achieved, desired, info))
        compute_reward = copy.copy(self._compute_reward)
        return compute_reward(self._cast_to_env_dtype(achieved), self._cast_to_env_dtype(desired), info)

    def update_termination_threshold(self, achieved: Tree, desired: Tree, info: Info, terminated: Array) -> None:
        """Update the maximum terminal and non-terminal rewards from a batch of steps with their original goals."""
        achieved, desired, info, terminated = map_tree(to_array, (achieved, desired, info, terminated))
        achieved = self._cast_to_env_dtype(achieved)
        desired = self._cast_to_env_dtype(desired)
        rewards = self._compute_reward(achieved, desired, info)
        relative_rewards = self._compute_relative_reward(rewards, desired, info)
        self._max_nonterminal_reward = relative_rewards.max(initial=self._max_nonterminal_reward, where=~terminated)
        self._max_terminal_reward = relative_rewards.max(initial=self._max_terminal_reward, where=terminated)

    def _evaluate_tensors(self, achieved: Tree, desired: Tree, info: Info) -> tuple[Tensor, Tensor]:
        assert self._compute_terminated is not None
        arguments = (self._cast_to_env_dtype(achieved), self._cast_to_env_dtype(desired), info)
        return self._compute_reward.function(*arguments), self._compute_terminated.function(*arguments).bool()

    def _evaluate_arrays(
        self, achieved: Tree, desired: Tree, info: Info, mask: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        achieved = self._cast_to_env_dtype(achieved)
        desired = self._cast_to_env_dtype(desired)
        rewards = self._compute_reward(achieved, desired, info, mask)
        if self._compute_terminated is not None:
            return rewards, self._compute_terminated(achieved, desired, info, mask) > 0
        threshold = self._max_nonterminal_reward + _REWARD_TOLERANCE
        if self._max_terminal_reward <= threshold:
            return rewards, np.zeros(len(rewards), bool)
        if not np.isfinite(threshold):
            # Every step so far was terminal, so require the reward of being exactly at the goal.
            threshold = -_REWARD_TOLERANCE
        return rewards, self._compute_relative_reward(rewards, desired, info, mask) > threshold

    def _compute_relative_reward(
        self, rewards: np.ndarray, desired: Tree, info: Info, mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Subtract the reward for being exactly at the goal, which cancels costs that do not depend on the goal."""
        return rewards - self._compute_reward(desired, desired, info, mask)

    def _cast_to_env_dtype(self, goals: Tree) -> Tree:
        return map_space(_cast_to_space_dtype, self._goal_space, goals)


def _cast_to_space_dtype(space: gymnasium.Space, array: Array) -> Array:
    if isinstance(array, Tensor):
        return array.to(getattr(torch, str(space.dtype)))
    return array.astype(space.dtype, copy=False)


def _find_termination_function(env: gymnasium.Env) -> _VectorizedFunction | None:
    """Return the `compute_terminated` of `env`, or None if it has no implementation."""
    if not env.has_wrapper_attr("compute_terminated"):
        return None
    function = env.get_wrapper_attr("compute_terminated")
    # Gymnasium-Robotics' `GoalEnv` declares the method abstract, but does not require subclasses to implement it.
    if function is None or hasattr(function, "__isabstractmethod__"):
        return None
    # A user's subclass or wrapper of a built-in maze may add a termination that the maze's own function omits.
    if function is compute_no_termination and _has_user_layer(env):
        return None
    return _VectorizedFunction(function)


def _has_user_layer(env: gymnasium.Env) -> bool:
    """Return whether the class of `env`, or of anything that it wraps, is neither Skillwire's nor Gymnasium's."""
    if not is_built_in(env) and not type(env).__module__.startswith("gymnasium."):
        return True
    return isinstance(env, gymnasium.Wrapper) and _has_user_layer(env.env)
