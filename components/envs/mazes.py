"""The maze layouts and the goal-reaching task of HIRO (Nachum et al. 2018), for the Ant and for the point."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import torch
from gymnasium import spaces

from components.envs.batched import Array, BatchedEnv, Info
from components.protocols import accepts_tensors

CELL_SIZE = 8.0
Cell = tuple[int, int]
"""The x and y of a cell's center."""

_REWARD_PER_DISTANCE = -0.1


@attrs.frozen
class Maze:
    """A layout of square cells of side `CELL_SIZE`. The start is the origin, and an unlisted cell is a wall."""

    floor: tuple[Cell, ...]
    goal: tuple[float, ...]
    """The evaluation goal: x, y and optionally z."""
    block: Cell | None = None
    """The initial cell of the movable block."""
    pit: tuple[Cell, ...] = ()

    @property
    def open_cells(self) -> tuple[Cell, ...]:
        """The cells that are not walls."""
        block_cells = (self.block,) if self.block else ()
        return (*self.floor, *self.pit, *block_cells)

    @property
    def walls(self) -> list[Cell]:
        """The wall cells that touch an open cell, including diagonally."""
        spacing = int(CELL_SIZE)
        offsets = list(itertools.product((-spacing, 0, spacing), repeat=2))
        neighbors = {(x + dx, y + dy) for x, y in self.open_cells for dx, dy in offsets}
        return sorted(neighbors - set(self.open_cells))

    def list_wall_rectangles(self) -> list[list[float]]:
        """Return `[x, y, width, height]` for each wall, as probes plot them."""
        return [[x - CELL_SIZE / 2, y - CELL_SIZE / 2, CELL_SIZE, CELL_SIZE] for x, y in self.walls]

    def make_goal_space(self) -> spaces.Box:
        """Return the bounding box of the open cells, with a z from 0 to `CELL_SIZE` if the goal has one."""
        centers = np.array(self.open_cells, np.float32)
        low = (centers.min(0) - CELL_SIZE / 2).tolist()
        high = (centers.max(0) + CELL_SIZE / 2).tolist()
        if len(self.goal) == 3:
            low.append(0.0)
            high.append(CELL_SIZE)
        return spaces.Box(np.array(low, np.float32), np.array(high, np.float32))


MAZES = {
    "maze": Maze(floor=((0, 0), (8, 0), (16, 0), (16, 8), (16, 16), (8, 16), (0, 16)), goal=(0, 16)),
    "push": Maze(floor=((-8, 0), (0, 0), (-8, 8), (8, 8), (0, 16)), goal=(0, 19), block=(0, 8)),
    "fall": Maze(
        floor=((0, 0), (8, 0), (0, 8), (0, 24), (8, 24)), goal=(0, 27, 4.5), block=(8, 8), pit=((0, 16), (8, 16))
    ),
}


class MazeTask:
    """Reaching a goal in `maze`. The reward is -0.1 times the distance to it, and success is a distance below `radius`.

    If `goal` is None, the goal starts as the maze's evaluation goal, and the env may replace it in `reset`.
    """

    def __init__(self, maze: Maze, radius: float, goal: Sequence[float] | None) -> None:
        if goal is not None and len(goal) != len(maze.goal):
            raise ValueError(f"'goal' must have {len(maze.goal)} coordinates, not {len(goal)}")
        self.radius = radius
        self.fixed_goal = goal
        self.goal = np.array(maze.goal if goal is None else goal, np.float32)
        self._walls = maze.list_wall_rectangles()

    def evaluate_state(self, state: np.ndarray) -> tuple[dict[str, np.ndarray], float, dict[str, Any]]:
        """Return the goal dictionary, the reward and the info of `state`, which starts with the position."""
        achieved_goal = state[: len(self.goal)].copy()
        distance = math.dist(achieved_goal.tolist(), self.goal.tolist())
        obs = {"observation": state, "achieved_goal": achieved_goal, "desired_goal": self.goal.copy()}
        reward, is_success = self.evaluate_distance(distance)
        return obs, reward, {"is_success": is_success, "walls": self._walls.copy()}

    def evaluate_distance(self, distance: Array) -> tuple[Array, Array]:
        """Return the reward and the success at `distance` from the goal, elementwise."""
        return _REWARD_PER_DISTANCE * distance, distance < self.radius


class BatchedMazeTask:
    """A `MazeTask` for each env of the batch `env`. `goal`, float32 `[num_envs, goal_size]`, is its only state."""

    def __init__(self, env: BatchedEnv, maze: Maze, radius: float, goal: Sequence[float] | None) -> None:
        self._task = MazeTask(maze, radius, goal)
        self._xp = env.xp
        self._device = env.device
        self.fixed_goal = goal
        self.goal = env.to_array(np.tile(self._task.goal, (env.num_envs, 1)))
        walls = env.to_array(maze.list_wall_rectangles(), env.xp.float64)
        self._walls = env.xp.broadcast_to(walls, (env.num_envs, *walls.shape))

    def set_goals(self, mask: Array, goals: Array) -> None:
        """Copy `goals` `[num_envs, goal_size]` to the envs of the `[num_envs]` `mask`."""
        self.goal[...] = self._xp.where(mask[:, None], goals, self.goal)

    def compute_reward(self, state: Array) -> Array:
        """Return the rewards `[num_envs]` of `state` `[num_envs, state_size]`, whose rows start with the position."""
        reward, _ = self._evaluate_position(state[:, : self.goal.shape[1]])
        return reward

    def observe(self, state: Array) -> tuple[dict[str, Array], Info]:
        """Return the goal dictionary and the info of `state` `[num_envs, state_size]`, in new float32 arrays."""
        achieved_goal = self._copy_as_float32(state[:, : self.goal.shape[1]])
        obs = {
            "observation": self._copy_as_float32(state),
            "achieved_goal": achieved_goal,
            "desired_goal": self._copy_as_float32(self.goal),
        }
        _, is_success = self._evaluate_position(achieved_goal)
        return obs, {"is_success": is_success, "walls": self._walls}

    def _evaluate_position(self, position: Array) -> tuple[Array, Array]:
        # As in `MazeTask`, this is the float64 distance between the observed float32 goals.
        xp = self._xp
        achieved_goal = xp.asarray(position, dtype=xp.float32, device=self._device)
        offset = xp.asarray(achieved_goal, dtype=xp.float64, device=self._device) - self.goal
        return self._task.evaluate_distance(xp.linalg.norm(offset, axis=-1))

    def _copy_as_float32(self, values: Array) -> Array:
        return self._xp.asarray(values, dtype=self._xp.float32, device=self._device, copy=True)


@accepts_tensors
def compute_distance_reward(achieved_goal: Array, desired_goal: Array, info: Any = None) -> Array:
    """Return -0.1 times the Euclidean distance between the goals `[..., goal_size]`, as `[...]`."""
    xp: Any = torch if isinstance(achieved_goal, torch.Tensor) else np
    return _REWARD_PER_DISTANCE * xp.linalg.norm(achieved_goal - desired_goal, axis=-1)


@accepts_tensors
def compute_no_termination(achieved_goal: Array, desired_goal: Array, info: Any = None) -> Array:
    """Return False for each of the goals `[..., goal_size]`, as `[...]`: reaching a maze's goal ends no episode."""
    xp: Any = torch if isinstance(achieved_goal, torch.Tensor) else np
    return xp.zeros_like(achieved_goal[..., 0], dtype=xp.bool)
