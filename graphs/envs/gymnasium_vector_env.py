"""The adapter for any Gymnasium vector env, in each autoreset mode, with NumPy or torch values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor

from components.envs.adapters.info_keys import ANY_STEP_SUCCESS_KEY, get_batched_success
from components.envs.adapters.layers import list_layers, seed_spaces
from components.envs.adapters.rewards import find_first_reward_transform, step_with_task_reward
from components.envs.batched import DISCARD_KEY, Array, BatchedEnv
from components.protocols import StateDict
from components.trees import Tree, list_leaves
from graphs.envs.batch_conversion import BatchConverter, read_final_values, unbatch_info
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
from graphs.errors import describe_exception
from graphs.runtime.device_context import CPU

_MISSING_FINAL_OBSERVATION = (
    "ended an episode without `final_obs` in its info, so the true final observation is lost; "
    "enable it in the simulator, or use the autoreset mode NextStep or Disabled"
)


def get_autoreset_mode(env: gymnasium.vector.VectorEnv) -> AutoresetMode:
    """Return the mode that `env` declares. Raise `ValueError` if there is none: a wrong guess would corrupt data."""
    if "autoreset_mode" not in env.metadata:
        raise ValueError(
            "it does not say how it resets; set metadata['autoreset_mode'] to a gymnasium.vector.AutoresetMode"
        )
    return AutoresetMode(env.metadata["autoreset_mode"])


class GymnasiumVectorEnv(VectorEnv):
    """Steps the vector env `env`. With `success_at_any_step`, an episode succeeds if any of its steps reports success.

    In the mode `NextStep`, the step in which an env resets is `discard` and `truncated`, but not `done`. Tensors on the
    graph's GPU stay there, and then the host reads no value until `check_errors`.
    """

    def __init__(
        self, env: gymnasium.vector.VectorEnv, options: VectorEnvOptions, success_at_any_step: bool = False
    ) -> None:
        super().__init__(env.num_envs, options, [env])
        self._env = env
        self._mode = get_autoreset_mode(env)
        self._success_at_any_step = success_at_any_step
        self._batched_layers = [layer for layer in list_layers(env) if isinstance(layer, BatchedEnv)]
        self._reward_transform = find_first_reward_transform(env) if options.reports_task_reward else None
        self._action: Tree = None
        self._raw_info: dict[str, Any] = {}
        self._raw_final_info: dict[str, Any] = {}
        self._deferred_failures: dict[str, Tensor] = {}
        """On a GPU, whether each failure has occurred."""

        self._converter: BatchConverter
        self._is_resetting: Array
        """In the mode `NextStep`, the envs that the next step resets."""
        self._episode_success: Array
        self._after_reset: Observation
        """What the latest step returned. For an env that has reset itself, it is the start of an episode."""

    @property
    def time_limit(self) -> int | None:
        spec = self._env.spec
        return (spec and spec.kwargs.get("max_episode_steps")) or get_time_limit(self._env)  # type: ignore[arg-type]

    def retire_finished(self) -> None:
        self._set_observation(self._reset_finished()._replace(first=self._false_mask, any_first=False))

    def get_infos(self, env_indices: Sequence[int]) -> list[dict[str, Any]]:
        infos = unbatch_info(self._raw_info, self.num_envs, env_indices)
        if self._raw_final_info:
            final_infos = unbatch_info(self._raw_final_info, self.num_envs, env_indices)
            is_done = self.last_step.done.tolist()
            pairs = zip(env_indices, infos, final_infos, strict=True)
            infos = [final_info if is_done[env_index] else info for env_index, info, final_info in pairs]
        if self._success_at_any_step:
            successes = self.last_step.success.tolist()  # type: ignore[union-attr]
            for env_index, info in zip(env_indices, infos, strict=True):
                info[ANY_STEP_SUCCESS_KEY] = None if math.isnan(successes[env_index]) else successes[env_index]
        return infos

    def reset_rows(self, mask: Array, seed: int) -> Tree:
        """Reset the envs in `mask` with `seed`, and return the observations that the env then reports for all."""
        raw_obs, _ = self._reset_masked(mask, seed=seed)
        return self._convert_obs(raw_obs)

    def check_errors(self) -> None:
        for layer in self._batched_layers:
            self._call_env(layer.check_errors)
        for failure, has_occurred in self._deferred_failures.items():
            if has_occurred:
                raise self._make_error(None, f"or since the previous row of metrics, {failure}")

    def state_dict(self) -> StateDict:
        masks = {"is_resetting": self._is_resetting, "episode_success": self._episode_success}
        return super().state_dict() | {name: torch.asarray(mask, device=CPU) for name, mask in masks.items()}

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self._is_resetting = self._to_env_array(state["is_resetting"])
        self._episode_success = self._to_env_array(state["episode_success"])

    def _reset_all(self, seeds: Sequence[int]) -> Observation:
        seed_spaces(self._env, seeds[0])
        obs, info = self._call_env(lambda: self._env.reset(seed=seeds[0]), ", in reset")
        self._converter = BatchConverter(self.metadata, self.num_envs, obs, self.device)
        self.array_device = self._converter.array_device
        self._is_resetting = self._converter.to_mask(self._false_mask)
        self._episode_success = self._converter.to_floats(np.full(self.num_envs, np.nan))
        self._set_raw_info(info)
        self._raw_final_info = {}
        return Observation(self._convert_obs(obs), self._convert_info(info), ~self._is_resetting, True)

    def _start_step(self, action: Tree) -> None:
        self._action = action
        self._env_action = self._converter.to_env_action(action)
        if isinstance(self._env, BatchedEnv):
            self._call_env(lambda: self._env.step_async(self._env_action))  # type: ignore[attr-defined]

    def _step_env(self) -> tuple[Any, ...]:
        """Return the env's observation, rewards, flags and info, and the rewards of the task."""
        if self._reward_transform is not None:
            return step_with_task_reward(self._env, self._reward_transform, self._env_action)
        result = self._env.step_wait() if isinstance(self._env, BatchedEnv) else self._env.step(self._env_action)
        return *result, result[1]

    def _finish_step(self) -> EnvStep:
        converter = self._converter
        xp = converter.xp
        raw_obs, raw_reward, raw_terminated, raw_truncated, raw_info, raw_task_reward = self._call_env(self._step_env)
        self._set_raw_info(raw_info)
        try:
            reward = converter.to_floats(raw_reward)
            task_reward = reward if raw_task_reward is raw_reward else converter.to_floats(raw_task_reward)
            terminated = converter.to_mask(raw_terminated)
            truncated = converter.to_mask(raw_truncated) & ~terminated
            discard = converter.to_mask(raw_info[DISCARD_KEY]) if self._reports_discard(raw_info) else None
        except (ValueError, TypeError, RuntimeError) as error:
            raise self._make_error(None, f"did not return one reward and flag for each env: {error}") from error
        obs = self._convert_obs(raw_obs)
        info = self._convert_info(raw_info)
        self._after_reset = Observation(obs, info, self._false_mask, False)

        done = terminated | truncated
        if self._mode is AutoresetMode.NEXT_STEP:
            is_resetting = self._is_resetting
            done = done & ~is_resetting
            terminated = terminated & ~is_resetting
            truncated = truncated | is_resetting
            discard = is_resetting if discard is None else discard | is_resetting
        any_done = self._may_be_set(terminated | truncated)
        self._raw_final_info = {}
        if self._mode is AutoresetMode.SAME_STEP and any_done:
            obs, info = self._insert_final_values(done, obs, info)
        if discard is None:
            discard = self._false_mask if self.array_device is None else xp.zeros_like(done)
        elif self._may_be_set(discard):
            obs = select_rows(discard, self.current.obs, obs)
            info = select_rows(discard, self.current.info, info)
            reward = xp.where(discard, 0.0, reward)
            task_reward = xp.where(discard, 0.0, task_reward)

        self._require_finite(reward, NON_FINITE_REWARD, self._action)
        if task_reward is not reward:
            self._require_finite(task_reward, NON_FINITE_REWARD, self._action)
        success = self._read_successes(done, discard) if any_done or self._success_at_any_step else None
        reward = xp.asarray(reward, dtype=xp.float32)
        return EnvStep(reward, obs, terminated, truncated, discard, done, info, any_done, task_reward, success)

    def _reset_finished(self) -> Observation:
        done = self.last_step.done
        if self._mode is AutoresetMode.SAME_STEP:
            return self._after_reset._replace(first=done, any_first=True)
        if self._mode is AutoresetMode.NEXT_STEP:
            first = self._is_resetting
            self._is_resetting = done
            obs = select_rows(first, self._after_reset.obs, self.current.obs)
            info = select_rows(first, self._after_reset.info, self.current.info)
            return Observation(obs, info, first, self._may_be_set(first))
        raw_obs, raw_info = self._reset_masked(done)
        obs = select_rows(done, self._convert_obs(raw_obs), self.current.obs)
        return Observation(obs, select_rows(done, self._convert_info(raw_info), self.current.info), done, True)

    def _reset_masked(self, mask: Array, seed: int | None = None) -> tuple[Any, dict[str, Any]]:
        options = {"reset_mask": self._converter.to_env_array(mask)}
        return self._call_env(lambda: self._env.reset(seed=seed, options=options), ", in reset")

    def _insert_final_values(self, done: Array, obs: Tree, info: Tree | None) -> tuple[Tree, Tree | None]:
        """Return `obs` and `info` with the rows `done` as they were before the env reset itself."""
        raw_final_obs, raw_final_info = read_final_values(self._raw_info, self.metadata.observation_space, obs)
        if raw_final_obs is None:
            self._report_failure(done.any(), _MISSING_FINAL_OBSERVATION)
            return obs, info
        if raw_final_info:
            self._raw_final_info = raw_final_info
            info = select_rows(done, self._convert_info(raw_final_info), info)
        return select_rows(done, self._convert_obs(raw_final_obs, done, obs), obs), info

    def _read_successes(self, done: Array, discard: Array) -> Array | None:
        xp = self._converter.xp
        success = self._convert_success(self._raw_info)
        if self._raw_final_info:
            success = xp.where(done, self._convert_success(self._raw_final_info), success)
        success = xp.where(discard, xp.nan, success)
        if not self._success_at_any_step:
            return success
        success = xp.fmax(success, self._episode_success)
        self._episode_success = xp.where(done, xp.nan, success)
        return success

    def _convert_success(self, raw_info: dict[str, Any]) -> Array:
        """Return 1 or 0 for every env, or NaN where `raw_info` reports neither."""
        converter = self._converter
        values, is_reported = get_batched_success(raw_info)
        if values is None:
            return converter.xp.full_like(self._episode_success, np.nan)
        failure = "reported an invalid success: it must be a boolean, 0 or 1"
        try:
            success = converter.to_floats(values)
        except ValueError, TypeError:
            raise self._make_error(None, failure) from None
        is_invalid = (success != 0) & (success != 1)
        if is_reported is not None:
            is_reported = converter.to_mask(is_reported)
            is_invalid &= is_reported
            success = converter.xp.where(is_reported, success, np.nan)
        self._report_failure(is_invalid.any(), failure)
        return success

    def _convert_obs(self, raw_obs: Any, mask: Array | None = None, default: Tree = None) -> Tree:
        """Validate and copy `raw_obs`. With `mask`, the other rows may hold anything, and are taken from `default`."""
        try:
            obs = self._converter.to_observation(raw_obs)
        except Exception as error:
            raise self._make_error(None, f"{INVALID_OBSERVATION}: {error}") from error
        checked_obs = obs if mask is None else select_rows(mask, obs, default)
        self._require_finite(checked_obs, NON_FINITE_OBSERVATION, self._action)
        return obs

    def _convert_info(self, raw_info: dict[str, Any]) -> Tree | None:
        return self._converter.to_info(raw_info) if self.options.stacks_info else None

    def _set_raw_info(self, raw_info: Any) -> None:
        if not isinstance(raw_info, dict):
            failure = f"returned its info as a {type(raw_info).__name__}, not as one dict of arrays"
            raise self._make_error(None, failure)
        self._raw_info = raw_info

    def _reports_discard(self, raw_info: dict[str, Any]) -> bool:
        """Another library's env may use the key for something else."""
        return bool(self._batched_layers) and DISCARD_KEY in raw_info

    def _may_be_set(self, mask: Array) -> bool:
        return self.array_device is not None or bool(np.count_nonzero(mask))

    def _require_finite(self, arrays: Tree, failure: str, action: Tree = None) -> None:
        if self.array_device is None:
            super()._require_finite(arrays, failure, action)
            return
        for tensor in list_leaves(arrays):
            if tensor.is_floating_point():
                self._report_failure(~tensor.isfinite().all(), failure.format("NaN or infinity"))

    def _report_failure(self, has_occurred: Array, failure: str) -> None:
        """Raise the error `failure` if the scalar `has_occurred` is set: at once, or on a GPU in `check_errors`."""
        if self.array_device is not None:
            self._deferred_failures[failure] = has_occurred | self._deferred_failures.get(failure, has_occurred)
        elif has_occurred:
            raise self._make_error(None, failure)

    def _call_env(self, function: Callable[[], Any], context: str = "") -> Any:
        try:
            return function()
        except (Exception, SystemExit) as error:
            raise self._make_error(None, f"raised {describe_exception(error)}{context}", self._action) from error
