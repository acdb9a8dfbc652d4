"""An env for any MuJoCo model."""

import collections
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco import MujocoEnv

from components.envs.adapters.info_keys import POSITION_KEYS
from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_mujoco import BatchedMujocoEnv
from components.envs.simulators.base import Simulator
from components.envs.simulators.kinematics import PositionIntegrator
from components.envs.simulators.randomization import ModelRandomizer, create_randomizer
from components.envs.simulators.settings import parse_simulator_settings

_MIN_AXIS_ALIGNMENT = 0.99
"""The cosine above which a slide joint counts as parallel to the x or y axis."""


class Robot(MujocoEnv):
    """The model in `xml_file`, with no reward and no termination. The observation is `qpos`, `qvel` and `act`.

    A step is `frame_skip` simulation steps. An episode starts in the state of the first keyframe, if there is one, with
    uniform noise of up to `reset_noise` on the joints of actuated bodies. `info` has the x and y coordinates of the
    free joint or the slide joints that move the robot.

    Unless `observe_activations`, the observation omits `act`. Unless `full_keyframe`, only the keyframe's `qpos` is
    used. With `include_objects`, every body is perturbed, and the position is that of the first that can move.
    `randomize` describes model fields to sample for each episode. `simulator` affects only `BatchedRobot`.
    """

    defines_reward = False
    metadata = {"render_modes": ["human", "rgb_array"]}
    randomizer: ModelRandomizer | None = None

    def __init__(
        self,
        xml_file: str,
        frame_skip: int = 5,
        reset_noise: float = 0.1,
        observe_activations: bool = True,
        full_keyframe: bool = True,
        include_objects: bool = False,
        randomize: Mapping[str, Any] | None = None,
        simulator: Mapping[str, Any] | None = None,
        **render_options: Any,
    ) -> None:
        parse_simulator_settings(simulator)
        self.metadata = dict(self.metadata)  # `render_fps` depends on the model, so every instance needs a copy.
        model_path = Path(xml_file).expanduser().resolve()
        super().__init__(str(model_path), frame_skip, None, **render_options)
        self.metadata["render_fps"] = round(1 / self.dt)
        self.reset_noise = reset_noise

        model = self.model
        if not model.nu or not model.actuator_ctrllimited.all():
            raise ValueError("the model needs actuators, each with a 'ctrlrange'")
        self.resets_to_keyframe = bool(model.nkey) and full_keyframe
        if model.nkey:
            self.init_qpos = model.key_qpos[0].copy()
        if self.resets_to_keyframe:
            self.init_qvel = model.key_qvel[0].copy()
        observation_size = model.nq + model.nv + (model.na if observe_activations else 0)
        self.observation_space = spaces.Box(-np.inf, np.inf, (observation_size,), np.float64)
        reference_data = mujoco.MjData(model)
        mujoco.mj_fwdPosition(model, reference_data)
        all_root_ids = np.unique(model.body_rootid[model.dof_bodyid]).tolist()
        root_ids = all_root_ids if include_objects else _list_actuated_roots(model, reference_data)
        self.axes = _find_position_indices(model, reference_data, root_ids)
        self.noise_mask = np.isin(model.body_rootid[model.dof_bodyid], root_ids)
        self.randomizer = create_randomizer(model, randomize)
        if not self.mujoco_renderer.default_cam_config:
            self.mujoco_renderer.default_cam_config = {"distance": 2 * model.stat.extent}

    def reset_model(self) -> np.ndarray:
        model = self.model
        if self.randomizer:
            self.randomizer.randomize_model(self.data, self.np_random)
        if self.resets_to_keyframe:
            mujoco.mj_resetDataKeyframe(model, self.data, 0)
        qpos_noise, qvel_noise = self.sample_reset_noise(self.np_random.uniform, self.noise_mask)
        qpos = self.init_qpos.copy()
        mujoco.mj_integratePos(model, qpos, qpos_noise, 1)  # Addition would denormalize the quaternions.
        self.set_state(qpos, self.init_qvel + qvel_noise)
        return self.observe_state(np, self.data)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, Any, bool, bool, dict]:
        self.do_simulation(action, self.frame_skip)
        if self.render_mode == "human":
            self.render()
        return self.observe_state(np, self.data), 0.0, False, False, self._get_reset_info()

    def sample_reset_noise(self, uniform: Callable[..., Array], noise_mask: Array) -> Array:
        """Sample the noise on the positions and on the velocities, as `[2, *noise_mask.shape]`."""
        return uniform(-self.reset_noise, self.reset_noise, (2, *noise_mask.shape)) * noise_mask

    def observe_state(self, xp: Any, state: mujoco.MjData | Simulator) -> Array:
        """Return the observation of one simulation, or the observations of a batch, in the array library `xp`."""
        assert self.observation_space.shape is not None
        return xp.concatenate([state.qpos, state.qvel, state.act], -1)[..., : self.observation_space.shape[0]]

    def _get_reset_info(self) -> dict[str, float]:
        return {key: float(self.data.qpos[index]) for key, index in self.axes.items()}


class BatchedRobot(BatchedMujocoEnv[Robot]):
    """A batch of `Robot` envs."""

    defines_reward = False

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(Robot, num_envs, **options)
        self._noise_mask = self.to_array(np.tile(self.single_env.noise_mask, (num_envs, 1)))
        self._integrator = PositionIntegrator(self.model, self.xp, self.to_array)
        self.create_simulator(keyframe=0 if self.single_env.resets_to_keyframe else None)

    def sample_initial_state(self) -> tuple[Array, Array]:
        qpos_noise, qvel_noise = self.single_env.sample_reset_noise(self.sample_uniform, self._noise_mask)
        return self._integrator.integrate(self.initial_qpos, qpos_noise), self.initial_qvel + qvel_noise

    def finish_step(self) -> BatchedStep:
        discard = self.simulator.finish_step()
        return BatchedStep(self.create_zeros(self.xp.float64), self.create_zeros(self.xp.bool), discard)

    def observe(self) -> tuple[Array, Info]:
        obs = self.single_env.observe_state(self.xp, self.simulator)
        return obs, {key: obs[:, index] for key, index in self.single_env.axes.items()}


def _list_actuated_roots(model: mujoco.MjModel, data: mujoco.MjData) -> list[int]:
    """Return the top-level bodies that actuators drive, in descending order of their number of driven dofs."""
    rows = zip(data.moment_rowadr, data.moment_rownnz, strict=True)
    dof_ids = {int(dof_id) for start, count in rows for dof_id in data.moment_colind[start : start + count]}
    root_ids = model.body_rootid[model.dof_bodyid]
    # Adhesion drives no dof until there is a contact.
    counts = collections.Counter(root_ids[sorted(dof_ids) or slice(None)].tolist())
    return [root_id for root_id, _ in counts.most_common()]


def _find_position_indices(model: mujoco.MjModel, data: mujoco.MjData, root_ids: list[int]) -> dict[str, int]:
    """Return the indices in `qpos` of x and y, by `info` key, for the first of `root_ids` that moves along either."""
    for root_id in root_ids:
        indices: dict[str, int] = {}
        for joint_id in _list_base_joints(model, root_id):
            joint_type = model.jnt_type[joint_id]
            qpos_index = int(model.jnt_qposadr[joint_id])
            for axis, key in enumerate(POSITION_KEYS):
                is_aligned = abs(data.xaxis[joint_id, axis]) > _MIN_AXIS_ALIGNMENT
                if joint_type == mujoco.mjtJoint.mjJNT_FREE:
                    indices[key] = qpos_index + axis
                elif joint_type == mujoco.mjtJoint.mjJNT_SLIDE and is_aligned:
                    indices.setdefault(key, qpos_index)
        if indices:
            return dict(sorted(indices.items()))
    return {}


def _list_base_joints(model: mujoco.MjModel, root_id: int) -> list[int]:
    """Return the joints of the bodies under `root_id` that no ancestor's joint rotates."""
    joint_ids = []
    unrotated_body_ids = {0}
    for body_id in np.flatnonzero(model.body_rootid == root_id):
        if model.body_parentid[body_id] in unrotated_body_ids:
            body_joint_ids = np.flatnonzero(model.jnt_bodyid == body_id)
            joint_ids += body_joint_ids.tolist()
            if (model.jnt_type[body_joint_ids] == int(mujoco.mjtJoint.mjJNT_SLIDE)).all():
                unrotated_body_ids.add(int(body_id))
    return joint_ids
