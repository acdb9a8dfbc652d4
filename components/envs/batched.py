"""The base class of the built-in envs that step a whole batch with array operations."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from components.envs.cuda_graphs import CudaGraphRunner
from components.protocols import StateDict
from components.trees import Tree, map_tree

Array = Any
"""A NumPy array, or a tensor on the env's device."""
Info = dict[str, Array]
"""Every entry is `[num_envs, ...]`."""
VectorStep = tuple[Tree, Array, Array, Array, Info]
"""The observations, rewards, `terminated`, `truncated` and `info` of a step."""

DISCARD_KEY = "discard"
"""The entry of `info` that marks the envs whose step is invalid, as after a divergence. They are also truncated."""


class BatchedStep(NamedTuple):
    """The result of `BatchedEnv.finish_step`. Every array is `[num_envs, ...]`."""

    reward: Array
    terminated: Array
    discard: Array | None = None
    """The envs whose step is invalid. Their observation must be finite, but its value is ignored."""


class BatchedEnv(gymnasium.vector.VectorEnv, ABC):
    """A Gymnasium vector env whose values are NumPy arrays or, if `device` is given, tensors on that device.

    `xp` is the array library, `numpy` or `torch`. `autoreset_mode` is `NextStep`, or `Disabled` for resets by
    `options["reset_mask"]`. On a GPU, `reset_envs`, `start_step`, `finish_step` and `observe` are captured as CUDA
    graphs. They must therefore modify their state in place, and transfer no value to or from the host.
    """

    metadata: dict[str, Any] = {"render_modes": []}

    def __init__(
        self,
        num_envs: int,
        observation_space: gymnasium.Space,
        action_space: gymnasium.Space,
        *,
        max_episode_steps: int | None = None,
        device: str | torch.device | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    ) -> None:
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            raise ValueError("'autoreset_mode' must be NextStep or Disabled, not SameStep")
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.num_envs = num_envs
        self.single_observation_space = observation_space
        self.single_action_space = action_space
        self.observation_space = batch_space(observation_space, num_envs)
        self.action_space = batch_space(action_space, num_envs)
        self.max_episode_steps = max_episode_steps
        self.device = None if device is None else torch.device(device)
        self.xp: Any = np if device is None else torch
        self.generator = None if device is None else torch.Generator(self.device)
        self.elapsed_steps = self.to_array(np.zeros(num_envs, np.int64))
        self.is_done = self.to_array(np.zeros(num_envs, bool))
        self._graph_runners: dict[str, CudaGraphRunner] = {}

    @abstractmethod
    def reset_envs(self, mask: Array) -> None:
        """Start an episode in the envs of the `[num_envs]` `mask`, which may be all false."""

    @abstractmethod
    def start_step(self, actions: Tree) -> None:
        """Apply `actions`, of shape `[num_envs, ...]`."""

    @abstractmethod
    def finish_step(self) -> BatchedStep:
        """Return the result of the step that `start_step` began."""

    @abstractmethod
    def observe(self) -> tuple[Tree, Info]:
        """Return the observations and `info` of the current state, in arrays that no later call modifies."""

    @abstractmethod
    def get_state_arrays(self) -> dict[str, Array]:
        """Return, by name and without copying, every array that `reset_envs` or a step modifies."""

    def launch_simulation(self) -> None:
        """Start the work of a step that follows `start_step` and may run in the background. It is not captured."""

    def wait_for_simulation(self) -> None:
        """Order all later array operations after the work of `launch_simulation`, if any is pending."""

    def refresh_derived_state(self) -> None:
        """Recompute what derives from the arrays of `get_state_arrays`, after `load_state_dict` has written them."""

    def check_errors(self) -> None:
        """Raise a `RuntimeError` for an error that a step could only record on the device. This may synchronize."""

    def seed_generators(self, seed: int) -> None:
        """Seed the generators of `sample_uniform` and `sample_normal`."""
        super().reset(seed=seed)
        if self.generator is not None:
            self.generator.manual_seed(seed)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Tree, Info]:
        """Start an episode in every env, or in those of `options["reset_mask"]`."""
        self.wait_for_simulation()
        if seed is not None:
            self.seed_generators(seed)
        mask = (options or {}).get("reset_mask")
        mask = self.xp.ones_like(self.is_done) if mask is None else self.to_array(mask)
        return self._run_array_code(self._reset_and_observe, mask)

    def step(self, actions: Tree) -> VectorStep:
        """Take one step in every env."""
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Tree) -> None:
        """Begin a step. The caller may compute anything else until `step_wait`."""
        self._run_array_code(self.start_step, actions)
        self.launch_simulation()

    def step_wait(self) -> VectorStep:
        """Return the result of the step that `step_async` began."""
        self.wait_for_simulation()
        return self._run_array_code(self._finish_and_observe)

    def to_array(self, values: Any, dtype: Any = None) -> Array:
        """Convert `values` to an array of `xp` on the env's device, without copying where possible."""
        return self.xp.asarray(values, dtype=dtype, device=self.device)

    def sample_uniform(self, low: float, high: float, shape: tuple[int, ...]) -> Array:
        """Sample uniformly from [`low`, `high`), with the generator that `reset` seeds."""
        if self.generator is None:
            return self.np_random.uniform(low, high, shape)
        return low + (high - low) * torch.rand(shape, generator=self.generator, device=self.device)

    def sample_normal(self, shape: tuple[int, ...]) -> Array:
        """Sample from the standard normal distribution, with the generator that `reset` seeds."""
        if self.generator is None:
            return self.np_random.standard_normal(shape)
        return torch.randn(shape, generator=self.generator, device=self.device)

    def state_dict(self) -> StateDict:
        """Return a copy of the state as NumPy arrays, with that of the random number generators."""
        self.wait_for_simulation()
        arrays = {name: _copy_to_numpy(array) for name, array in self._get_all_state_arrays().items()}
        device_rng = None if self.generator is None else self.generator.get_state().numpy()
        return {"arrays": arrays, "rng": self.np_random.bit_generator.state, "device_rng": device_rng}

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`. Raise `ValueError` if it is that of another model or simulator."""
        self.wait_for_simulation()
        arrays = self._get_all_state_arrays()
        expected_shapes = {name: tuple(array.shape) for name, array in arrays.items()}
        stored_shapes = {name: array.shape for name, array in state["arrays"].items()}
        if stored_shapes != expected_shapes:
            raise ValueError(f"the stored arrays have the shapes {stored_shapes}, not {expected_shapes}")
        for name, array in arrays.items():
            array[...] = self.to_array(state["arrays"][name])
        self.refresh_derived_state()
        self.np_random.bit_generator.state = state["rng"]
        if self.generator is not None and state["device_rng"] is not None:
            self.generator.set_state(torch.tensor(state["device_rng"], device="cpu"))

    def _run_array_code(self, method: Callable[..., Any], *inputs: Tree) -> Any:
        """Return `method(*inputs)`, computed by a CUDA graph on a GPU."""
        if self.generator is None or self.generator.device.type != "cuda":
            return method(*inputs)
        if method.__name__ not in self._graph_runners:
            self._graph_runners[method.__name__] = CudaGraphRunner(self.is_done.device, self.generator)
        return self._graph_runners[method.__name__].run(method, *map_tree(self.to_array, inputs))

    def _reset_and_observe(self, mask: Array) -> tuple[Tree, Info]:
        self._start_episodes(mask)
        return self.observe()

    def _finish_and_observe(self) -> VectorStep:
        reward, terminated, discard = self.finish_step()
        self.elapsed_steps += 1
        truncated = self.elapsed_steps >= (self.max_episode_steps or np.iinfo(np.int64).max)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            was_running = ~self.is_done
            self._start_episodes(~was_running)
            reward = self.xp.where(was_running, reward, 0.0)
            terminated = terminated & was_running
            truncated = truncated & was_running
            discard = None if discard is None else discard & was_running
        obs, info = self.observe()
        if discard is not None:
            reward = self.xp.where(discard, 0.0, reward)
            terminated = terminated & ~discard
            truncated = truncated | discard
            info[DISCARD_KEY] = discard
        self.is_done[...] = terminated | truncated
        return obs, reward, terminated, truncated, info

    def _start_episodes(self, mask: Array) -> None:
        self.reset_envs(mask)
        self.elapsed_steps *= ~mask
        self.is_done &= ~mask

    def _get_all_state_arrays(self) -> dict[str, Array]:
        return {"elapsed_steps": self.elapsed_steps, "is_done": self.is_done, **self.get_state_arrays()}


def _copy_to_numpy(array: Array) -> np.ndarray:
    return np.array(array.numpy(force=True) if isinstance(array, torch.Tensor) else array)
