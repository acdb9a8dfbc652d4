"""AntMaze, AntPush and AntFall: Gymnasium's Ant among walls, with the actuators and time step of HIRO."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco import MujocoEnv

from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_mujoco import BatchedMujocoEnv
from components.envs.mazes import (
    CELL_SIZE,
    MAZES,
    BatchedMazeTask,
    Cell,
    MazeTask,
    compute_distance_reward,
    compute_no_termination,
)
from components.envs.simulators.base import Simulator
from components.envs.simulators.randomization import ModelRandomizer, create_randomizer
from components.envs.simulators.settings import parse_simulator_settings

_WALL_HEIGHT = 4.0
_SUCCESS_RADIUS = 5.0
_FRAME_SKIP = 5
_RESET_NOISE = 0.1
_GOAL_BOUNDS = (-4, 20)
# The Ant's entries of `qpos` and `qvel`. Those of the movable block follow.
_ANT_QPOS_SIZE = 15
_ANT_QVEL_SIZE = 14


class AntMaze(MujocoEnv):
    """The Ant navigates to a goal in the layout `task`: `maze`, `push` or `fall` (Nachum et al. 2018).

    The observation is a goal dictionary with the Ant's 15 positions and 14 velocities. Success is a distance below 5.
    Unless `goal` fixes it, the goal of `maze` is uniform on [-4, 20]². The other tasks have a single goal.
    `randomize` describes model fields to sample for each episode. `simulator` affects only `BatchedAntMaze`.
    """

    compute_reward = staticmethod(compute_distance_reward)
    compute_terminated = staticmethod(compute_no_termination)
    randomizer: ModelRandomizer | None = None

    def __init__(
        self,
        task: str = "maze",
        goal: Sequence[float] | None = None,
        randomize: Mapping[str, Any] | None = None,
        simulator: Mapping[str, Any] | None = None,
        **render_options: Any,
    ) -> None:
        parse_simulator_settings(simulator)
        if task not in MAZES:
            raise ValueError(f"'task' must be one of {', '.join(MAZES)}, not {task!r}")
        self.maze = MAZES[task]
        self.task = MazeTask(self.maze, _SUCCESS_RADIUS, goal)
        self.metadata = {"render_modes": ["human", "rgb_array", "depth_array"], "render_fps": 10}
        observation_space = spaces.Dict(
            observation=spaces.Box(-np.inf, np.inf, (_ANT_QPOS_SIZE + _ANT_QVEL_SIZE,)),
            achieved_goal=spaces.Box(-np.inf, np.inf, (len(self.maze.goal),)),
            desired_goal=self.maze.make_goal_space(),
        )
        super().__init__("ant.xml", _FRAME_SKIP, observation_space, **render_options)
        self.randomizer = create_randomizer(self.model, randomize)

    @property
    def samples_goals(self) -> bool:
        """Whether each episode has a random goal."""
        return self.task.fixed_goal is None and self.maze.block is None

    def _initialize_simulation(self) -> tuple[mujoco.MjModel, mujoco.MjData]:
        maze = self.maze
        model_spec = mujoco.MjSpec.from_file(self.fullpath)
        model_spec.option.timestep = 0.02
        for actuator in model_spec.actuators:
            actuator.gear[0] = 1
            actuator.ctrlrange = (-30, 30)

        # A pit is a gap in a raised platform.
        floor_height = _WALL_HEIGHT if maze.pit else 0.0
        model_spec.body("torso").pos[2] += floor_height
        wall_top = floor_height + _WALL_HEIGHT
        for x, y in maze.walls:
            _add_box(model_spec.worldbody, (x, y, wall_top / 2), CELL_SIZE, wall_top)
        if maze.pit:
            for x, y in set(maze.open_cells) - set(maze.pit):
                _add_box(model_spec.worldbody, (x, y, floor_height / 2), CELL_SIZE, floor_height)
        if maze.block:
            _add_movable_block(model_spec, maze.block, floor_height, can_fall=bool(maze.pit))

        model = model_spec.compile()
        return model, mujoco.MjData(model)

    def reset_model(self) -> Any:
        if self.randomizer:
            self.randomizer.randomize_model(self.data, self.np_random)
        qpos = self.init_qpos.copy()
        qvel = self.init_qvel.copy()
        _perturb_ant(qpos, qvel, self.np_random.uniform, self.np_random.standard_normal)
        self.set_state(qpos, qvel)
        if self.samples_goals:
            self.task.goal = self.np_random.uniform(*_GOAL_BOUNDS, 2).astype(np.float32)
        obs, _, _ = self._evaluate_state()
        return obs

    def _get_reset_info(self) -> dict[str, Any]:
        _, _, info = self._evaluate_state()
        return info

    def step(self, action: np.ndarray) -> tuple[Any, Any, bool, bool, dict]:
        self.do_simulation(action, self.frame_skip)
        if self.render_mode == "human":
            self.render()
        obs, reward, info = self._evaluate_state()
        return obs, reward, False, False, info

    def _evaluate_state(self) -> tuple[dict[str, np.ndarray], float, dict[str, Any]]:
        return self.task.evaluate_state(_get_ant_state(np, self.data).astype(np.float32))


class BatchedAntMaze(BatchedMujocoEnv[AntMaze]):
    """A batch of `AntMaze` envs."""

    compute_reward = staticmethod(compute_distance_reward)
    compute_terminated = staticmethod(compute_no_termination)

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(AntMaze, num_envs, **options)
        self.task = BatchedMazeTask(self, self.single_env.maze, _SUCCESS_RADIUS, self.single_env.task.fixed_goal)
        self.create_simulator()

    def sample_initial_state(self) -> tuple[Array, Array]:
        qpos = self.xp.tile(self.initial_qpos, (self.num_envs, 1))
        qvel = self.xp.tile(self.initial_qvel, (self.num_envs, 1))
        _perturb_ant(qpos, qvel, self.sample_uniform, self.sample_normal)
        return qpos, qvel

    def reset_envs(self, mask: Array) -> None:
        super().reset_envs(mask)
        if self.single_env.samples_goals:
            self.task.set_goals(mask, self.sample_uniform(*_GOAL_BOUNDS, (self.num_envs, 2)))

    def finish_step(self) -> BatchedStep:
        discard = self.simulator.finish_step()
        return BatchedStep(self.task.compute_reward(self.simulator.qpos), self.create_zeros(self.xp.bool), discard)

    def observe(self) -> tuple[dict[str, Array], Info]:
        return self.task.observe(_get_ant_state(self.xp, self.simulator))

    def get_state_arrays(self) -> dict[str, Array]:
        return super().get_state_arrays() | {"goal": self.task.goal}


def _perturb_ant(qpos: Array, qvel: Array, uniform: Callable[..., Array], normal: Callable[..., Array]) -> None:
    """Add the reset noise to the Ant's entries of `qpos` `[..., nq]` and `qvel` `[..., nv]`, in place."""
    batch_shape = qpos.shape[:-1]
    qpos[..., :_ANT_QPOS_SIZE] += uniform(-_RESET_NOISE, _RESET_NOISE, (*batch_shape, _ANT_QPOS_SIZE))
    qvel[..., :_ANT_QVEL_SIZE] += _RESET_NOISE * normal((*batch_shape, _ANT_QVEL_SIZE))


def _get_ant_state(xp: Any, state: mujoco.MjData | Simulator) -> Array:
    """Return the Ant's positions and velocities in one simulation or a batch, as `[..., 29]`."""
    return xp.concatenate([state.qpos[..., :_ANT_QPOS_SIZE], state.qvel[..., :_ANT_QVEL_SIZE]], -1)


def _add_movable_block(model_spec: mujoco.MjSpec, cell: Cell, floor_height: float, can_fall: bool) -> None:
    """Add a block in `cell` that slides along x and y, or if `can_fall` along y and z."""
    block = model_spec.worldbody.add_body(name="block", pos=(*cell, floor_height + _WALL_HEIGHT / 2))
    width = 0.99 * CELL_SIZE if can_fall else CELL_SIZE  # It must fit into the pit.
    block_geom = _add_box(block, (0, 0, 0), width, _WALL_HEIGHT)
    block_geom.mass = 1e-3 if can_fall else 2e-4
    block_geom.rgba = (0.9, 0.1, 0.1, 1)

    axes = ((0, 1, 0), (0, 0, 1)) if can_fall else ((1, 0, 0), (0, 1, 0))
    for axis in axes:
        joint = block.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, armature=0, damping=0)
        joint.limited = can_fall
        joint.range = (-_WALL_HEIGHT, 0) if axis[2] else (-CELL_SIZE, CELL_SIZE)

    # With the default impedance, contacts with so light a body are soft and the Ant penetrates the block.
    for geom in model_spec.geoms:
        geom.solimp[:3] = 0.995, 0.995, 0.01


def _add_box(body: mujoco.MjsBody, center: Sequence[float], width: float, height: float) -> mujoco.MjsGeom:
    """Add a box with a square base to `body`, and return its geom."""
    half_sizes = (width / 2, width / 2, height / 2)
    return body.add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX, pos=center, size=half_sizes, conaffinity=1, rgba=(0.4, 0.4, 0.4, 1)
    )
