"""The bit-flipping task of hindsight experience replay (Andrychowicz et al. 2017)."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_variant import BatchedVariant
from components.protocols import accepts_tensors


class BitFlip(gymnasium.Env):
    """An action flips one of `bits` bits. An episode ends when all match the goal, or after `bits` steps.

    The reward is 0 on reaching the goal, and -1 otherwise. The observation is a goal dictionary.
    """

    def __init__(self, bits: int = 20) -> None:
        self.bits = bits
        self.action_space = spaces.Discrete(bits)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(bits) for key in keys})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.state = self._sample_bits()
        self.goal = self._sample_bits()
        while np.array_equal(self.state, self.goal):
            self.goal = self._sample_bits()
        self.steps = 0
        return self._get_observation(), {"is_success": False}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.state[action] ^= 1
        self.steps += 1
        is_success = self.state.tobytes() == self.goal.tobytes()  # Faster than `np.array_equal`.
        truncated = not is_success and self.steps >= self.bits
        return self._get_observation(), is_success - 1.0, is_success, truncated, {"is_success": is_success}

    @accepts_tensors
    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return whether the goals `[..., bits]` are equal, as `[...]`."""
        return (achieved_goal == desired_goal).all(-1)

    @accepts_tensors
    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return 0 where the goals `[..., bits]` are equal and -1 elsewhere, as `[...]`."""
        xp: Any = torch if isinstance(achieved_goal, torch.Tensor) else np
        return xp.where(self.compute_terminated(achieved_goal, desired_goal, info), 0.0, -1.0)

    def _sample_bits(self) -> np.ndarray:
        return self.np_random.integers(2, size=self.bits, dtype=np.int8)

    def _get_observation(self) -> dict[str, np.ndarray]:
        return {"observation": self.state.copy(), "achieved_goal": self.state.copy(), "desired_goal": self.goal.copy()}


class BatchedBitFlip(BatchedVariant[BitFlip]):
    """A batch of `BitFlip` envs. `bits` is a time limit, so a success at the last step also sets `truncated`."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(BitFlip, num_envs, **options)
        bits = self.single_env.bits
        self.max_episode_steps = min(self.max_episode_steps or bits, bits)
        self.compute_terminated = self.single_env.compute_terminated
        self.compute_reward = self.single_env.compute_reward
        self.state = self.create_zeros(self.xp.int8, bits)
        self.goal = self.create_zeros(self.xp.int8, bits)
        self._bit_indices = self.to_array(np.arange(bits))
        self._first_difference_cdf = self.to_array((1 - 0.5 ** np.arange(1, bits + 1)) / (1 - 0.5**bits))

    def reset_envs(self, mask: Array) -> None:
        # The goal is uniform over the other bit strings. Rejection sampling would read a value on the host, so this
        # samples the index of the first bit that differs, from a truncated geometric distribution.
        state = self.sample_integers(0, 2, self.state.shape)
        quantile = self.sample_uniform(0.0, 1.0, (self.num_envs, 1))
        first_index = (quantile >= self._first_difference_cdf).sum(-1)[:, None]
        later_differences = self.sample_integers(0, 2, self.state.shape) * (self._bit_indices > first_index)
        goal = state ^ (later_differences | (self._bit_indices == first_index))
        self.state[...] = self.xp.where(mask[:, None], state, self.state)
        self.goal[...] = self.xp.where(mask[:, None], goal, self.goal)

    def start_step(self, actions: Array) -> None:
        self.state ^= self._bit_indices == self.to_array(actions)[:, None]

    def finish_step(self) -> BatchedStep:
        reward = self.compute_reward(self.state, self.goal, None)
        return BatchedStep(reward, self.compute_terminated(self.state, self.goal, None))

    def observe(self) -> tuple[dict[str, Array], Info]:
        arrays = {"observation": self.state, "achieved_goal": self.state, "desired_goal": self.goal}
        obs = {key: self.xp.asarray(array, device=self.device, copy=True) for key, array in arrays.items()}
        return obs, {"is_success": self.compute_terminated(self.state, self.goal, None)}

    def get_state_arrays(self) -> dict[str, Array]:
        return {"state": self.state, "goal": self.goal}
