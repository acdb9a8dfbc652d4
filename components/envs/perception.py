"""Tasks with image observations or partial observability."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import PendulumEnv

from components.envs import scalar_math
from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_variant import BatchedVariant

_GRID_SIZE = 16
_PIXELS_PER_CELL = 2
_PIXEL_CELLS = np.arange(_GRID_SIZE).repeat(_PIXELS_PER_CELL)
_BALL_PIXELS = np.uint8(255) * (np.arange(_GRID_SIZE)[:, None] == _PIXEL_CELLS)
"""For each coordinate of the ball, 255 at the pixels that it covers along that axis."""
_PADDLE_IMAGES = np.uint8(255) * (
    (_PIXEL_CELLS[:, None] == _GRID_SIZE - 1) & (abs(np.arange(_GRID_SIZE)[:, None, None] - _PIXEL_CELLS) <= 1)
)
"""For each position of the paddle, its image."""


class Catch(gymnasium.Env):
    """A ball falls through a 16x16 grid and bounces off its sides. The reward is 1 for a catch and -1 for a miss.

    The paddle is 3 cells wide, and the actions move it left, not at all, or right. The observation is a 32x32 image,
    which does not show the ball's horizontal velocity, `slant`.
    """

    def __init__(self) -> None:
        image_size = _GRID_SIZE * _PIXELS_PER_CELL
        self.observation_space = spaces.Box(0, 255, (image_size, image_size), np.uint8)
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.row = 0
        self.column = int(self.np_random.integers(_GRID_SIZE))
        self.paddle = _GRID_SIZE // 2
        self.slant = int(self.np_random.integers(-1, 2))
        return self._render_image(), {"is_success": False}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.row, self.column, self.slant = _move_ball(scalar_math, self.row, self.column, self.slant)
        self.paddle = _move_paddle(scalar_math, self.paddle, int(action))
        reward, terminated, is_caught = _evaluate_catch(scalar_math, self.row, self.column, self.paddle)
        return self._render_image(), reward, terminated, False, {"is_success": is_caught}

    def _render_image(self) -> np.ndarray:
        return _compose_image(_BALL_PIXELS[self.row], _BALL_PIXELS[self.column], _PADDLE_IMAGES[self.paddle])


class BatchedCatch(BatchedVariant[Catch]):
    """A batch of `Catch` envs."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(Catch, num_envs, **options)
        self.row = self.create_zeros(self.xp.int64)
        self.column = self.create_zeros(self.xp.int64)
        self.slant = self.create_zeros(self.xp.int64)
        self.paddle = self.create_zeros(self.xp.int64)
        self._ball_pixels = self.to_array(_BALL_PIXELS)
        self._paddle_images = self.to_array(_PADDLE_IMAGES)

    def reset_envs(self, mask: Array) -> None:
        self.row *= ~mask
        self.column[...] = self.xp.where(mask, self.sample_integers(0, _GRID_SIZE, (self.num_envs,)), self.column)
        self.slant[...] = self.xp.where(mask, self.sample_integers(-1, 2, (self.num_envs,)), self.slant)
        self.paddle[...] = self.xp.where(mask, _GRID_SIZE // 2, self.paddle)

    def start_step(self, actions: Array) -> None:
        self.row[...], self.column[...], self.slant[...] = _move_ball(self.xp, self.row, self.column, self.slant)
        self.paddle[...] = _move_paddle(self.xp, self.paddle, self.to_array(actions, self.xp.int64))

    def finish_step(self) -> BatchedStep:
        reward, terminated, _ = _evaluate_catch(self.xp, self.row, self.column, self.paddle)
        return BatchedStep(reward, terminated)

    def observe(self) -> tuple[Array, Info]:
        _, _, is_caught = _evaluate_catch(self.xp, self.row, self.column, self.paddle)
        ball_pixels = self._ball_pixels
        images = _compose_image(ball_pixels[self.row], ball_pixels[self.column], self._paddle_images[self.paddle])
        return images, {"is_success": is_caught}

    def get_state_arrays(self) -> dict[str, Array]:
        return {"row": self.row, "column": self.column, "slant": self.slant, "paddle": self.paddle}


def _move_ball(xp: Any, row: Array, column: Array, slant: Array) -> tuple[Array, Array, Array]:
    """Return the ball's next row, column and slant. It stays in the last row, since a batch also steps ended envs."""
    is_inside = (column + slant >= 0) & (column + slant < _GRID_SIZE)
    slant = xp.where(is_inside, slant, -slant)
    return xp.clip(row + 1, 0, _GRID_SIZE - 1), column + slant, slant


def _move_paddle(xp: Any, paddle: Array, action: Array) -> Array:
    return xp.clip(paddle + action - 1, 1, _GRID_SIZE - 2)


def _evaluate_catch(xp: Any, row: Array, column: Array, paddle: Array) -> tuple[Array, Array, Array]:
    """Return the reward, whether the episode has terminated, and whether the ball was caught."""
    terminated = row == _GRID_SIZE - 1
    is_caught = terminated & (abs(column - paddle) <= 1)
    return xp.where(is_caught, 1.0, -1.0) * terminated, terminated, is_caught


def _compose_image(row_pixels: Array, column_pixels: Array, paddle_image: Array) -> Array:
    """Return `paddle_image` `[..., 32, 32]` with the ball, whose pixels along each axis are `[..., 32]`."""
    return (row_pixels[..., None] & column_pixels[..., None, :]) | paddle_image


class BlindPendulum(PendulumEnv):
    """Gymnasium's pendulum, whose observation omits the angular velocity."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.observation_space = spaces.Box(-1, 1, (2,))

    def _get_obs(self) -> np.ndarray:
        return super()._get_obs()[:2]
