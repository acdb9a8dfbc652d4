"""The layout and task of AntMaze, with a point as the body."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from components.envs import scalar_math
from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_variant import BatchedVariant
from components.envs.mazes import (
    CELL_SIZE,
    MAZES,
    BatchedMazeTask,
    MazeTask,
    compute_distance_reward,
    compute_no_termination,
)

_MAX_SPEED = 0.5
_SUCCESS_RADIUS = 2.0
_START_NOISE = 0.1
_WALL_MARGIN = 1e-3
"""The distance at which the point stops before a wall, so that its position still rounds to a free cell."""


class PointMaze(gymnasium.Env):
    """A point that moves at most 0.5 per step on each axis, and slides along walls. Success is a distance below 2.

    The observation is a goal dictionary. Unless `goal` fixes it, the goal is uniform over the free cells.
    """

    compute_reward = staticmethod(compute_distance_reward)
    compute_terminated = staticmethod(compute_no_termination)

    def __init__(self, goal: Sequence[float] | None = None) -> None:
        self.maze = MAZES["maze"]
        self.task = MazeTask(self.maze, _SUCCESS_RADIUS, goal)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: self.maze.make_goal_space() for key in keys})
        self.action_space = spaces.Box(-1.0, 1.0, (2,))
        self.position = [0.0, 0.0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-_START_NOISE, _START_NOISE, 2).tolist()
        if self.task.fixed_goal is None:
            cell_center = self.maze.floor[self.np_random.integers(len(self.maze.floor))]
            offset = self.np_random.uniform(-CELL_SIZE / 2, CELL_SIZE / 2, 2)
            self.task.goal = (cell_center + offset).astype(np.float32)
        obs, _, info = self.task.evaluate_state(np.array(self.position, np.float32))
        return obs, info

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        _move_point(scalar_math, self.position, action.tolist(), self._is_floor)
        obs, reward, info = self.task.evaluate_state(np.array(self.position, np.float32))
        return obs, reward, False, False, info

    def _is_floor(self, x: float, y: float) -> bool:
        return (x, y) in self.maze.floor


class BatchedPointMaze(BatchedVariant[PointMaze]):
    """A batch of `PointMaze` envs."""

    compute_reward = staticmethod(compute_distance_reward)
    compute_terminated = staticmethod(compute_no_termination)

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(PointMaze, num_envs, **options)
        maze = self.single_env.maze
        self.task = BatchedMazeTask(self, maze, _SUCCESS_RADIUS, self.single_env.task.fixed_goal)
        self.position = self.create_zeros(self.xp.float64, 2)
        self._floor = self.to_array(maze.floor, self.xp.float64)

    def reset_envs(self, mask: Array) -> None:
        start = self.sample_uniform(-_START_NOISE, _START_NOISE, (self.num_envs, 2))
        self.position[...] = self.xp.where(mask[:, None], start, self.position)
        if self.task.fixed_goal is None:
            cell_center = self._floor[self.sample_integers(0, len(self._floor), (self.num_envs,))]
            offset = self.sample_uniform(-CELL_SIZE / 2, CELL_SIZE / 2, (self.num_envs, 2))
            self.task.set_goals(mask, cell_center + offset)

    def start_step(self, actions: Array) -> None:
        _move_point(self.xp, self.position.T, self.to_array(actions, self.xp.float64).T, self._is_floor)

    def finish_step(self) -> BatchedStep:
        return BatchedStep(self.task.compute_reward(self.position), self.create_zeros(self.xp.bool))

    def observe(self) -> tuple[dict[str, Array], Info]:
        return self.task.observe(self.position)

    def get_state_arrays(self) -> dict[str, Array]:
        return {"position": self.position, "goal": self.task.goal}

    def _is_floor(self, x: Array, y: Array) -> Array:
        return ((self._floor[:, :1] == x) & (self._floor[:, 1:] == y)).any(0)


def _move_point(xp: Any, position: Array, controls: Array, is_floor: Callable[[Array, Array], Array]) -> None:
    """Apply `controls` `[2, ...]` to `position` `[2, ...]` in place. `is_floor` takes a cell center's x and y."""
    # The axes move in turn, so that a wall blocks only the motion toward it.
    for axis, control in enumerate(controls):
        limit = _round_to_cell_center(xp, position[axis]) + xp.sign(control) * (CELL_SIZE / 2 - _WALL_MARGIN)
        position[axis] += _MAX_SPEED * xp.clip(control, -1.0, 1.0)
        is_free = is_floor(_round_to_cell_center(xp, position[0]), _round_to_cell_center(xp, position[1]))
        position[axis] = xp.where(is_free, position[axis], limit)


def _round_to_cell_center(xp: Any, coordinate: Array) -> Array:
    return CELL_SIZE * xp.round(coordinate / CELL_SIZE)
