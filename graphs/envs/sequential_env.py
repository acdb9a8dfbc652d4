"""A batch of separate Gymnasium envs, stepped one after another in this process."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from components.envs.adapters.info_keys import get_success
from components.envs.adapters.layers import seed_spaces
from components.envs.adapters.mujoco import get_instability_counters
from components.envs.adapters.rewards import TransformedReward
from components.spaces.values import stack_arrays, unstack
from components.trees import Tree, map_tree
from graphs.envs.vector_env import (
    INVALID_OBSERVATION,
    NON_FINITE_OBSERVATION,
    NON_FINITE_REWARD,
    EnvStep,
    Observation,
    VectorEnv,
    VectorEnvOptions,
    get_time_limit,
    select_rows,
)
from graphs.errors import RunError, describe_exception


class SequentialVectorEnv(VectorEnv):
    """Steps `envs` inside `step_wait`. Error messages number them from `first_env_index`."""

    def __init__(self, envs: Sequence[gymnasium.Env], options: VectorEnvOptions, first_env_index: int = 0) -> None:
        super().__init__(len(envs), options, envs)
        self._first_env_index = first_env_index
        self._instability_counters = [get_instability_counters(env) for env in envs]
        self._active_indices: Sequence[int] = range(self.num_envs)
        self._done_indices: list[int] = []
        self._action: Tree = None

        # The latest results of every env, as it returned them.
        self._raw_obs: list[Any] = [None] * self.num_envs
        self._infos: list[dict[str, Any]] = [{}] * self.num_envs
        self._rewards = [0.0] * self.num_envs
        self._task_rewards = [0.0] * self.num_envs

    @property
    def time_limit(self) -> int | None:
        return get_time_limit(self.local_envs[0])

    def retire_finished(self) -> None:
        self._active_indices = sorted(set(self._active_indices).difference(self._done_indices))

    def get_infos(self, env_indices: Sequence[int]) -> list[dict[str, Any]]:
        return [dict(self._infos[env_index]) for env_index in env_indices]

    def _reset_all(self, seeds: Sequence[int]) -> Observation:
        self._active_indices = range(self.num_envs)
        for env_index, seed in enumerate(seeds):
            self._reset_env(env_index, seed)
        return Observation(*self._stack_results(), ~self._false_mask, True)

    def _reset_finished(self) -> Observation:
        for env_index in self._done_indices:
            self._reset_env(env_index, None)
        return Observation(*self._stack_results(), self.last_step.done, True)

    def _reset_env(self, env_index: int, seed: int | None) -> None:
        env = self.local_envs[env_index]
        try:
            if seed is not None:
                seed_spaces(env, seed)
            self._raw_obs[env_index], self._infos[env_index] = env.reset(seed=seed)
        except (Exception, SystemExit) as error:
            raise self._make_error(env_index, f"raised {describe_exception(error)}, in reset") from error
        counters = self._instability_counters[env_index]
        if counters is not None:
            counters[:] = 0

    def _start_step(self, action: Tree) -> None:
        self._action = action

    def _finish_step(self) -> EnvStep:
        actions = unstack(self.metadata.action_space, self._action, self.num_envs)
        terminated_indices: list[int] = []
        truncated_indices: list[int] = []
        diverged_indices: list[int] = []
        for env_index in self._active_indices:
            try:
                obs, env_reward, terminated, truncated, info = self.local_envs[env_index].step(actions[env_index])
                if type(env_reward) is float:
                    reward = task_reward = env_reward
                else:
                    reward = task_reward = float(np.asarray(env_reward).item())
                    if type(env_reward) is TransformedReward and self.options.reports_task_reward:
                        task_reward = env_reward.task_reward
            except (Exception, SystemExit) as error:
                raise self._make_error(env_index, f"raised {describe_exception(error)}", self._action) from error

            counters = self._instability_counters[env_index]
            if counters is not None and any(counters.tolist()):  # Faster than `counters.any()`.
                # The simulation has diverged. Hide that transition, and truncate at the previous observation.
                obs = map_tree(lambda array, index=env_index: array[index], self.current.obs)
                info = self._infos[env_index]
                reward = task_reward = 0.0
                terminated = False
                truncated = True
                diverged_indices.append(env_index)
            if not math.isfinite(reward + task_reward):
                invalid_reward = task_reward if math.isfinite(reward) else reward
                raise self._make_error(env_index, NON_FINITE_REWARD.format(invalid_reward), self._action)

            self._raw_obs[env_index] = obs
            self._rewards[env_index] = reward
            self._task_rewards[env_index] = task_reward
            self._infos[env_index] = info
            if terminated:
                terminated_indices.append(env_index)
            elif truncated:
                truncated_indices.append(env_index)
        return self._assemble_step(terminated_indices, truncated_indices, diverged_indices)

    def _assemble_step(
        self, terminated_indices: list[int], truncated_indices: list[int], diverged_indices: list[int]
    ) -> EnvStep:
        obs, info = self._stack_results(self._action)
        rewards = np.array(self._rewards, np.float32)
        task_rewards = np.array(self._task_rewards)
        if not terminated_indices and not truncated_indices:
            no_env = self._false_mask
            return EnvStep(rewards, obs, no_env, no_env, no_env, no_env, info, False, task_rewards, None)

        self._done_indices = sorted(terminated_indices + truncated_indices)
        discard = self._make_mask(diverged_indices)
        if diverged_indices:
            info = select_rows(discard, self.current.info, info)
        return EnvStep(
            reward=rewards,
            next_obs=obs,
            terminated=self._make_mask(terminated_indices),
            truncated=self._make_mask(truncated_indices),
            discard=discard,
            done=self._make_mask(self._done_indices),
            info=info,
            any_done=True,
            task_reward=task_rewards,
            success=self._read_successes(set(self._done_indices).difference(diverged_indices)),
        )

    def _read_successes(self, env_indices: set[int]) -> np.ndarray | None:
        successes = None
        for env_index in env_indices:
            try:
                success = get_success(self._infos[env_index])
            except ValueError as error:
                raise self._make_error(env_index, f"reported an invalid success: {error}") from None
            if success is not None:
                successes = np.full(self.num_envs, np.nan) if successes is None else successes
                successes[env_index] = success
        return successes

    def _make_mask(self, env_indices: list[int]) -> np.ndarray:
        if not env_indices:
            return self._false_mask
        mask = np.zeros(self.num_envs, bool)
        mask[env_indices] = True
        return mask

    def _stack_results(self, action: Tree = None) -> tuple[Tree, Tree | None]:
        """Validate and copy the envs' latest observations and infos. `action` is for error messages."""
        space = self.metadata.observation_space
        try:
            obs = stack_arrays(space, self._raw_obs)
        except Exception as error:
            env_index = next((index for index, obs in enumerate(self._raw_obs) if not space.contains(obs)), 0)
            raise self._make_error(env_index, f"{INVALID_OBSERVATION}: {error}") from error
        self._require_finite(obs, NON_FINITE_OBSERVATION, action)
        return obs, self.metadata.stack_info_arrays(self._infos) if self.options.stacks_info else None

    def _make_error(self, env_index: int | None, failure: str, action: Tree = None) -> RunError:
        return super()._make_error(self._first_env_index + (env_index or 0), failure, action)
