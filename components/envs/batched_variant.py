"""The base class of the batched envs that are configured by a single env."""

from typing import Any

import gymnasium
import torch
from gymnasium.vector import AutoresetMode

from components.envs.batched import Array, BatchedEnv


class BatchedVariant[SingleEnv: gymnasium.Env](BatchedEnv):
    """A batch with the spaces and parameters of `single_env`, which is `single_env_class(**kwargs)`.

    The batch and the single env therefore have the same arguments, defaults and validation.
    """

    def __init__(
        self,
        single_env_class: type[SingleEnv],
        num_envs: int,
        *,
        max_episode_steps: int | None = None,
        device: str | torch.device | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **kwargs: Any,
    ) -> None:
        self.single_env = single_env_class(**kwargs)
        if self.single_env.render_mode is not None:
            raise ValueError("a batched env does not render; remove 'render_mode', or create single envs")
        super().__init__(
            num_envs,
            self.single_env.observation_space,
            self.single_env.action_space,
            max_episode_steps=max_episode_steps,
            device=device,
            autoreset_mode=autoreset_mode,
        )

    def create_zeros(self, dtype: Any, *shape: int) -> Array:
        """Return zeros of shape `[num_envs, *shape]` on the env's device."""
        return self.xp.zeros((self.num_envs, *shape), dtype=dtype, device=self.device)

    def sample_integers(self, low: int, high: int, shape: tuple[int, ...]) -> Array:
        """Sample uniformly from the integers in [`low`, `high`), with the generator that `reset` seeds."""
        if self.generator is None:
            return self.np_random.integers(low, high, shape)
        return torch.randint(low, high, shape, generator=self.generator, device=self.device)
