"""A vector env of one env, as an ordinary Gymnasium env."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from components.envs.adapters.layers import TransparentLayer, list_layers
from components.spaces import sample, stack
from components.trees import Tree, zip_leaves
from graphs.assembly.env_metadata import EnvMetadata
from graphs.envs.batch_conversion import get_row
from graphs.envs.gymnasium_vector_env import GymnasiumVectorEnv, get_autoreset_mode
from graphs.envs.vector_env import VectorEnvOptions

_MAX_VALIDATION_STEPS = 1000


class SingleEnvView(TransparentLayer, gymnasium.Env):
    """The first env of the vector env `env`, whose other envs get the same action. `env_id` is for error messages."""

    def __init__(self, env: gymnasium.vector.VectorEnv, env_id: str) -> None:
        self.env = env
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.metadata = env.metadata
        self.render_mode = env.render_mode
        metadata = EnvMetadata(env_id, self.observation_space, self.action_space, spaces.Dict(), [])
        self._vector_env = GymnasiumVectorEnv(env, VectorEnvOptions(metadata))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._vector_env.reset([int(self.np_random.integers(2**32)) if seed is None else seed])
        return self._get_observation(), self._vector_env.get_infos([0])[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        vector_env = self._vector_env
        vector_env.step_async(stack(self.action_space, [action] * vector_env.num_envs))
        result = vector_env.step_wait()
        vector_env.check_errors()
        (info,) = vector_env.get_infos([0])
        obs = self._get_observation()
        if result.any_done:
            vector_env.retire_finished()
        return obs, float(result.reward[0]), bool(result.terminated[0]), bool(result.truncated[0]), info

    def validate_final_observation(self) -> None:
        """In the mode `SameStep`, finish an episode, which raises `RunError` if its final observation is lost."""
        if get_autoreset_mode(self.env) is not AutoresetMode.SAME_STEP:
            return
        vector_env = self._vector_env
        self.reset(seed=0)
        for _ in range(_MAX_VALIDATION_STEPS):
            vector_env.step_async(sample(self.action_space, vector_env.num_envs))
            if vector_env.step_wait().any_done:
                return

    def validate_reset_mask(self) -> None:
        """In the mode `Disabled`, raise `ValueError` if resetting the first env also resets the last."""
        if get_autoreset_mode(self.env) is not AutoresetMode.DISABLED:
            return
        vector_env = self._vector_env
        space = self.observation_space
        vector_env.reset([0])
        initial_obs = get_row(space, vector_env.obs, -1)
        vector_env.step_async(sample(self.action_space, vector_env.num_envs))
        result = vector_env.step_wait()
        if result.done[-1] or _is_equal(get_row(space, result.next_obs, -1), initial_obs):
            return  # A reset would not be visible.
        # With the same seed, an env that ignores the mask returns its initial observations again.
        obs = vector_env.reset_rows(np.arange(vector_env.num_envs) == 0, seed=0)
        if _is_equal(get_row(space, obs, -1), initial_obs):
            raise ValueError(
                "its autoreset mode is Disabled, but `reset` also resets the envs outside options['reset_mask']; "
                "apply that mask, or declare the mode in which the env resets itself"
            )

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.env.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return any(hasattr(layer, name) for layer in self._list_layers())

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(next((layer for layer in self._list_layers() if hasattr(layer, name)), self), name)

    def _list_layers(self) -> list[Any]:
        layers = [self, *list_layers(self.env)]
        if isinstance(layers[-1], SyncVectorEnv):
            layers += list_layers(layers[-1].envs[0])
        return layers

    def _get_observation(self) -> Any:
        return get_row(self.observation_space, self._vector_env.obs, 0)


def _is_equal(first: Tree, second: Tree) -> bool:
    return all(np.array_equal(*pair) for pair in zip_leaves(first, second))
