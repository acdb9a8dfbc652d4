"""The interface through which the loop, evaluation and probes step a batch of envs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import gymnasium
import numpy as np
import torch
from torch import Tensor

from components.envs.batched import Array
from components.protocols import StateDict
from components.trees import Tree, list_leaves, map_tree
from graphs.assembly.env_metadata import EnvMetadata
from graphs.errors import RunError
from graphs.runtime.device_context import CPU
from graphs.runtime.executor import StepResult


@attrs.frozen
class VectorEnvOptions:
    """What the caller of a `VectorEnv` needs from it."""

    metadata: EnvMetadata
    stacks_info: bool = False
    """Whether the graph reads `info`."""
    reports_task_reward: bool = True
    """Whether `task_reward` is from before the reward wrappers. Otherwise it equals `reward`."""
    device: torch.device = CPU
    """The device of the graph's tensors."""


class EnvStep(NamedTuple):
    """The result of one step, in the arrays of the env: NumPy's, or tensors if it runs on a GPU. See `StepResult`."""

    reward: Array
    next_obs: Tree
    terminated: Array
    truncated: Array
    discard: Array
    done: Array
    info: Tree | None
    any_done: bool
    task_reward: Array
    """The reward in which returns are reported, as float64."""
    success: Array | None
    """For the envs in `done`: 1, 0, or NaN if `info` reports neither. None if no env reports it."""


class Observation(NamedTuple):
    """The inputs of the next action, in the arrays of the env."""

    obs: Tree
    info: Tree | None
    first: Array
    any_first: bool


class VectorEnv(ABC):
    """Steps `num_envs` envs as one batch. Call `reset`, then `step_async`, `step_wait` and `reset_finished` in turn.

    `obs`, `info` and `first` are the inputs of the next action, as tensors `[num_envs, ...]` on the graph's device that
    share no memory with the envs. `any_first` and `any_done` are always true for an env that runs on a GPU, since the
    host never reads its masks.
    """

    def __init__(self, num_envs: int, options: VectorEnvOptions, local_envs: Sequence[Any] = ()) -> None:
        self.num_envs = num_envs
        self.options = options
        self.metadata = options.metadata
        self.device = options.device
        self.local_envs = local_envs
        """The Gymnasium objects in this process: one for each env, one for the batch, or none if they are remote."""
        self.global_step = 0
        """The global step that error messages report. The caller keeps it current."""
        self.array_device: torch.device | None = None
        """The device of the arrays in `last_step`, or None if they are NumPy's. `reset` sets it."""

        self._is_on_cpu = self.device == CPU
        self._false_mask = np.zeros(num_envs, bool)
        self._false_tensor = torch.zeros(num_envs, dtype=torch.bool, device=self.device)
        self.last_step: EnvStep
        self.current = Observation(None, None, self._false_mask, False)
        self.obs: Tree = None
        self.info: Tree = None
        self.first = self._false_tensor
        self.any_first = False

    @property
    @abstractmethod
    def time_limit(self) -> int | None:
        """The envs' `max_episode_steps`, or None if they have no time limit."""

    @property
    def instance_count(self) -> int:
        """The number of Gymnasium objects that `apply` can reach."""
        return len(self.local_envs)

    def reset(self, seeds: Sequence[int]) -> None:
        """Start an episode in every env, with one seed for each."""
        self._set_observation(self._reset_all(seeds))

    def step_async(self, action: Tree) -> None:
        """Start a step with `action`, of shape `[num_envs, ...]`. The envs may continue in the background."""
        if not self._is_on_cpu:
            action = map_tree(lambda tensor: tensor.to(self.array_device or CPU), action)
        self._start_step(action)

    def step_wait(self) -> StepResult:
        """Complete the step. An env whose episode has ended keeps its final observation until `reset_finished`."""
        step = self.last_step = self._finish_step()
        self._set_observation(Observation(step.next_obs, step.info, self._false_mask, False))
        to_tensor = self._to_tensor
        return StepResult(
            to_tensor(step.reward),
            self.obs,
            to_tensor(step.terminated),
            to_tensor(step.truncated),
            to_tensor(step.discard),
            to_tensor(step.done),
            self.info,
            step.any_done,
        )

    def reset_finished(self) -> None:
        """Start new episodes in the envs that the latest step ended. Call it only if `any_done` was true."""
        self._set_observation(self._reset_finished())

    @abstractmethod
    def retire_finished(self) -> None:
        """In place of `reset_finished`: declare that all later results of those envs will be ignored."""

    @abstractmethod
    def get_infos(self, env_indices: Sequence[int]) -> list[dict[str, Any]]:
        """Return a copy of the latest `info` of each of `env_indices`, whatever its entries."""

    def apply(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Return `function(env, *arguments[i])` for the first `len(arguments)` Gymnasium objects, wherever they run."""
        return [function(env, *env_arguments) for env, env_arguments in zip(self.local_envs, arguments, strict=False)]

    def check_errors(self) -> None:  # noqa: B027 (most envs raise at once)
        """Raise `RunError` for a failure that a step could not report without waiting for the GPU."""

    def state_dict(self) -> StateDict:
        """Return the inputs of the next action. The state of the envs themselves is saved separately."""
        state = {"obs": self.obs, "info": self.info, "first": self.first}
        return map_tree(lambda tensor: None if tensor is None else tensor.cpu(), state)

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`, after `reset`."""
        obs, info, first = map_tree(self._to_env_array, (state["obs"], state["info"], state["first"]))
        self._set_observation(Observation(obs, info, first, bool(state["first"].any())))

    def close(self) -> None:
        """Close every env."""
        for env in self.local_envs:
            env.close()

    @abstractmethod
    def _reset_all(self, seeds: Sequence[int]) -> Observation: ...

    @abstractmethod
    def _start_step(self, action: Tree) -> None: ...

    @abstractmethod
    def _finish_step(self) -> EnvStep: ...

    @abstractmethod
    def _reset_finished(self) -> Observation: ...

    def _set_observation(self, observation: Observation) -> None:
        self.current = observation
        self.obs = map_tree(self._to_tensor, observation.obs)
        self.info = None if observation.info is None else map_tree(self._to_tensor, observation.info)
        self.first = self._to_tensor(observation.first)
        self.any_first = observation.any_first

    def _to_tensor(self, array: Array) -> Tensor:
        if array is self._false_mask:
            return self._false_tensor
        if self.array_device:
            return array
        tensor = torch.from_numpy(array)
        return tensor if self._is_on_cpu else tensor.to(self.device, non_blocking=True)

    def _to_env_array(self, tensor: Tensor | None) -> Array:
        if tensor is None:
            return None
        return tensor.to(self.array_device) if self.array_device else tensor.numpy(force=True)

    def _require_finite(self, arrays: Tree, failure: str, action: Tree = None) -> None:
        """Raise the error `failure` for the first env with NaN or infinity in `arrays`, which are NumPy's."""
        for array in list_leaves(arrays):
            if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:  # Faster than `all`.
                index = tuple(np.argwhere(~np.isfinite(array))[0])
                raise self._make_error(int(index[0]), failure.format(array[index]), action)

    def _make_error(self, env_index: int | None, failure: str, action: Tree = None) -> RunError:
        """Return the error for `failure`, a phrase that continues the subject "the env". `action` is the batch's."""
        location = "" if env_index is None else f"env index {env_index} and "
        message = f"the env {self.metadata.id}, at {location}step {self.global_step:,}, {failure}"
        if action is not None and not all(leaf.isfinite().all() for leaf in list_leaves(action)):
            message += ". Its action was not finite, so the policy has diverged"
        return RunError(message)


NON_FINITE_OBSERVATION = "returned an observation with NaN or infinity"
NON_FINITE_REWARD = "returned the reward {}"
INVALID_OBSERVATION = "returned an observation that does not match its observation space"


def select_rows(mask: Array, if_true: Tree, if_false: Tree) -> Tree:
    """Return the rows of `if_true` where the `[num_envs]` `mask` is set, and those of `if_false` elsewhere."""
    if if_true is None or if_false is None:
        return None
    xp: Any = torch if isinstance(mask, Tensor) else np

    def select_leaf(true_leaf: Array, false_leaf: Array) -> Array:
        return xp.where(mask.reshape((-1,) + (1,) * (true_leaf.ndim - 1)), true_leaf, false_leaf)

    return map_tree(select_leaf, if_true, if_false)


def get_time_limit(env: gymnasium.Env) -> int | None:
    """Return the `max_episode_steps` with which `env` was created, or None."""
    return None if env.spec is None else env.spec.max_episode_steps
