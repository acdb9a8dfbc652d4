"""A point in the plane: the fastest env for testing a skill discovery method."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from components.envs import scalar_math
from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_variant import BatchedVariant

_IMAGE_SIZE = 160
_POINT_COLOR = (37, 99, 235)
_BACKGROUND_GRAY = 245


class Point(gymnasium.Env):
    """A point that starts at the center of a square of side `side`, and moves up to `speed` per step on each axis.

    The observation is its x and y. The reward is always 0.
    """

    defines_reward = False
    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(self, side: float = 20.0, speed: float = 0.5, render_mode: str | None = None) -> None:
        self.edge = side / 2
        self.speed = speed
        self.render_mode = render_mode
        self.observation_space = spaces.Box(-self.edge, self.edge, (2,))
        self.action_space = spaces.Box(-1.0, 1.0, (2,))
        self.x = 0.0
        self.y = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.x = 0.0
        self.y = 0.0
        return self._get_observation_and_info()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        x_control, y_control = action
        self.x = self.move_coordinate(scalar_math, self.x, float(x_control))
        self.y = self.move_coordinate(scalar_math, self.y, float(y_control))
        obs, info = self._get_observation_and_info()
        return obs, 0.0, False, False, info

    def move_coordinate(self, xp: Any, coordinate: Array, control: Array) -> Array:
        """Return `coordinate` after a step with `control`, elementwise, using the array library `xp`."""
        return xp.clip(coordinate + self.speed * xp.clip(control, -1.0, 1.0), -self.edge, self.edge)

    def render(self) -> Any:
        """Return an image of the square with the point as a disk, as uint8 `[160, 160, 3]`."""
        pixel_x = np.linspace(-self.edge, self.edge, _IMAGE_SIZE)
        pixel_y = pixel_x[::-1, None]
        is_inside_disk = np.hypot(pixel_x - self.x, pixel_y - self.y) < self.edge / 20
        return np.where(is_inside_disk[..., None], _POINT_COLOR, _BACKGROUND_GRAY).astype(np.uint8)

    def _get_observation_and_info(self) -> tuple[np.ndarray, dict]:
        return np.array([self.x, self.y], np.float32), {"x_position": self.x, "y_position": self.y}


class BatchedPoint(BatchedVariant[Point]):
    """A batch of `Point` envs."""

    defines_reward = False

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(Point, num_envs, **options)
        self.position = self.create_zeros(self.xp.float64, 2)

    def reset_envs(self, mask: Array) -> None:
        self.position[...] = self.xp.where(mask[:, None], 0.0, self.position)

    def start_step(self, actions: Array) -> None:
        controls = self.to_array(actions, self.xp.float64)
        self.position[...] = self.single_env.move_coordinate(self.xp, self.position, controls)

    def finish_step(self) -> BatchedStep:
        return BatchedStep(self.create_zeros(self.xp.float64), self.create_zeros(self.xp.bool))

    def observe(self) -> tuple[Array, Info]:
        position = self.xp.asarray(self.position, device=self.device, copy=True)
        return self.to_array(position, self.xp.float32), {"x_position": position[:, 0], "y_position": position[:, 1]}

    def get_state_arrays(self) -> dict[str, Array]:
        return {"position": self.position}
