"""A sparse-reward navigation task for any env that reports its position."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from components.envs.adapters.info_keys import POSITION_KEYS
from components.envs.batched import Array, BatchedEnv, BatchedStep, Info
from components.envs.batched_wrapper import BatchedWrapper
from components.protocols import accepts_tensors

_DEFAULT_RADIUS = 1.5


class _NavigationTask:
    """The goals, reward and termination that `Navigation` and `BatchedNavigation` share."""

    defines_reward = True

    def configure_task(self, distance: float | None, side: float | None, radius: float, info: Info) -> None:
        """Validate and store the options. `info` is any `info` of the wrapped env."""
        if (distance is None) == (side is None):
            raise ValueError("set exactly one of 'distance' and 'side'")
        for name, value in {"distance": distance, "side": side, "radius": radius}.items():
            if value is not None and not value > 0:
                raise ValueError(f"'{name}' must be positive, not {value}")
        self.distance = distance
        self.reach = distance or (side or 0) / 2
        """The goal's distance from the start, or half the side of its square."""
        self.radius = radius
        self.axes = [key for key in POSITION_KEYS if key in info]
        if not self.axes:
            raise ValueError(f"the env's info has no '{POSITION_KEYS[0]}', so the position of the body is unknown")

    def make_observation_space(self, inner_space: gymnasium.Space) -> spaces.Dict:
        """Return the space of goal dictionaries whose entry `observation` is in `inner_space`."""
        goal_space = spaces.Box(-np.inf, np.inf, (len(self.axes),))
        return spaces.Dict(observation=inner_space, achieved_goal=goal_space, desired_goal=goal_space)

    def sample_goal(self, start: Array, uniform: Callable[..., Array], normal: Callable[..., Array]) -> Array:
        """Sample goals for the positions `start` `[..., goal_size]`, with the given sampling functions."""
        if self.distance is None:
            return uniform(-self.reach, self.reach, tuple(start.shape))
        direction = normal(tuple(start.shape))
        return start + self.reach * direction / _compute_norm(direction)[..., None]

    @accepts_tensors
    def compute_terminated(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return whether the goals `[..., goal_size]` are within `radius` of each other, as `[...]`."""
        return _compute_norm(achieved_goal - desired_goal) < self.radius

    @accepts_tensors
    def compute_reward(self, achieved_goal: Array, desired_goal: Array, info: Any) -> Array:
        """Return 1 where the goals `[..., goal_size]` are within `radius` and 0 elsewhere, as `[...]`."""
        return 1.0 * self.compute_terminated(achieved_goal, desired_goal, info)


class BatchedNavigation(_NavigationTask, BatchedWrapper):
    """`Navigation` for each env of the batch `env`."""

    def __init__(
        self, env: BatchedEnv, distance: float | None = None, side: float | None = None, radius: float = _DEFAULT_RADIUS
    ) -> None:
        _, info = env.observe()
        self.configure_task(distance, side, radius, info)
        super().__init__(env, self.make_observation_space(env.single_observation_space))
        self.goal = self.to_array(np.zeros((env.num_envs, len(self.axes)), np.float32))
        self.is_success = self.to_array(np.zeros(env.num_envs, bool))

    def reset_envs(self, mask: Array) -> None:
        self.env.reset_envs(mask)
        _, info = self.env.observe()
        goal = self.sample_goal(self._get_position(info), self.sample_uniform, self.sample_normal)
        self.goal[...] = self.xp.where(mask[:, None], goal, self.goal)
        self.is_success &= ~mask

    def finish_step(self) -> BatchedStep:
        _, terminated, discard = self.env.finish_step()
        _, info = self.env.observe()
        position = self._get_position(info)
        self.is_success[...] = self.compute_terminated(position, self.goal, info)
        return BatchedStep(self.compute_reward(position, self.goal, info), terminated | self.is_success, discard)

    def observe(self) -> tuple[dict[str, Any], Info]:
        obs, info = self.env.observe()
        goal = self.xp.asarray(self.goal, device=self.device, copy=True)
        is_success = self.xp.asarray(self.is_success, device=self.device, copy=True)
        return _make_goal_observation(obs, self._get_position(info), goal), info | {"is_success": is_success}

    def get_state_arrays(self) -> dict[str, Array]:
        arrays = {f"env.{name}": array for name, array in self.env.get_state_arrays().items()}
        return arrays | {"goal": self.goal, "is_success": self.is_success}

    def _get_position(self, info: Info) -> Array:
        return self.to_array(self.xp.stack([info[key] for key in self.axes], -1), self.xp.float32)


class Navigation(_NavigationTask, gymnasium.Wrapper):
    """Replaces the reward of `env` by 1 for coming within `radius` of a goal, which terminates the episode.

    The goal is at `distance` from the start in a uniform direction, or uniform in a square of side `side` around the
    origin. The observation becomes a goal dictionary. The env's `info` needs `x_position`; `y_position` is optional.
    """

    batched = BatchedNavigation

    def __init__(
        self,
        env: gymnasium.Env,
        distance: float | None = None,
        side: float | None = None,
        radius: float = _DEFAULT_RADIUS,
    ) -> None:
        super().__init__(env)
        _, info = env.reset(seed=0)
        self.configure_task(distance, side, radius, info)
        self.goal = np.zeros(len(self.axes), np.float32)
        self.observation_space = self.make_observation_space(env.observation_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        obs, info = self.env.reset(seed=seed, options=options)
        position = self._get_position(info)
        goal = self.sample_goal(position, self.np_random.uniform, self.np_random.standard_normal)
        self.goal = goal.astype(np.float32)
        return _make_goal_observation(obs, position, self.goal), info | {"is_success": False}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        obs, _, terminated, truncated, info = self.env.step(action)
        position = self._get_position(info)
        is_success = bool(self.compute_terminated(position, self.goal, info))
        goal_obs = _make_goal_observation(obs, position, self.goal)
        return goal_obs, float(is_success), terminated or is_success, truncated, info | {"is_success": is_success}

    def _get_position(self, info: dict[str, Any]) -> np.ndarray:
        return np.array([info[key] for key in self.axes], np.float32)


def _make_goal_observation(obs: Any, position: Array, goal: Array) -> dict[str, Any]:
    return {"observation": obs, "achieved_goal": position, "desired_goal": goal}


def _compute_norm(vectors: Array) -> Array:
    """Return the Euclidean norms of `vectors` `[..., size]`, a NumPy array or a tensor, as `[...]`."""
    return (vectors * vectors).sum(-1) ** 0.5
