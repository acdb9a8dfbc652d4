"""A batched implementation of Gymnasium's `Ant-v5`."""

from typing import Any

from gymnasium.envs.mujoco.ant_v5 import AntEnv

from components.envs.batched import Array, BatchedStep, Info
from components.envs.batched_mujoco import BatchedMujocoEnv
from components.envs.simulators.base import copy_rows

_STEP_INFO_KEYS = ("x_velocity", "y_velocity", "reward_forward", "reward_ctrl", "reward_contact", "reward_survive")
"""The entries of `info` that describe the latest step. They are 0 after a reset."""


class BatchedAnt(BatchedMujocoEnv[AntEnv]):
    """`num_envs` copies of `Ant-v5`, with its arguments. On plain MuJoCo, a step equals Gymnasium's bit for bit.

    Contact forces are computed only if they are observed or `contact_cost_weight` is not 0.
    """

    def __init__(
        self,
        num_envs: int,
        forward_reward_weight: float = 1,
        ctrl_cost_weight: float = 0.5,
        contact_cost_weight: float = 5e-4,
        healthy_reward: float = 1.0,
        main_body: int | str = 1,
        terminate_when_unhealthy: bool = True,
        healthy_z_range: tuple[float, float] = (0.2, 1.0),
        contact_force_range: tuple[float, float] = (-1.0, 1.0),
        reset_noise_scale: float = 0.1,
        exclude_current_positions_from_observation: bool = True,
        include_cfrc_ext_in_observation: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(
            AntEnv,
            num_envs,
            exclude_current_positions_from_observation=exclude_current_positions_from_observation,
            include_cfrc_ext_in_observation=include_cfrc_ext_in_observation,
            **options,
        )
        self._forward_reward_weight = forward_reward_weight
        self._ctrl_cost_weight = ctrl_cost_weight
        self._contact_cost_weight = contact_cost_weight
        self._healthy_reward = healthy_reward
        self._main_body_id = self.model.body(main_body).id
        self._terminate_when_unhealthy = bool(terminate_when_unhealthy)
        self._min_z, self._max_z = healthy_z_range
        self._min_force, self._max_force = contact_force_range
        self._reset_noise_scale = reset_noise_scale
        self._skipped_qpos_count = 2 if exclude_current_positions_from_observation else 0
        self._observes_contact_forces = include_cfrc_ext_in_observation

        self._control_cost = self.create_zeros(self.xp.float64)
        self._step_info = self.create_zeros(self.xp.float64, len(_STEP_INFO_KEYS))
        needs_contact_forces = include_cfrc_ext_in_observation or contact_cost_weight != 0
        self.create_simulator(computes_displacements=True, computes_contact_forces=needs_contact_forces)

    def sample_initial_state(self) -> tuple[Array, Array]:
        scale = self._reset_noise_scale
        qpos = self.initial_qpos + self.sample_uniform(-scale, scale, (self.num_envs, self.model.nq))
        qvel = self.initial_qvel + scale * self.sample_normal((self.num_envs, self.model.nv))
        return qpos, qvel

    def reset_envs(self, mask: Array) -> None:
        super().reset_envs(mask)
        copy_rows(self.xp, mask, 0.0, self._step_info)

    def start_step(self, actions: Array) -> None:
        super().start_step(actions)
        self._control_cost[...] = self._ctrl_cost_weight * self.xp.square(self.to_array(actions)).sum(-1)

    def finish_step(self) -> BatchedStep:
        xp = self.xp
        simulator = self.simulator
        discard = simulator.finish_step()  # This leaves only finite states.
        velocity = simulator.displacements[:, self._main_body_id, :2] / self.single_env.dt
        z = simulator.qpos[:, 2]
        is_healthy = (self._min_z <= z) & (z <= self._max_z)

        forward_reward = velocity[:, 0] * self._forward_reward_weight
        healthy_reward = self.to_array(is_healthy, xp.float64) * self._healthy_reward
        contact_cost = self._compute_contact_cost()
        reward = (forward_reward + healthy_reward) - (self._control_cost + contact_cost)
        step_info = [*velocity.T, forward_reward, -self._control_cost, -contact_cost, healthy_reward]
        for index, values in enumerate(step_info):
            self._step_info[:, index] = values
        return BatchedStep(reward, ~is_healthy & self._terminate_when_unhealthy, discard)

    def observe(self) -> tuple[Array, Info]:
        xp = self.xp
        qpos = self.simulator.qpos
        parts = [qpos[:, self._skipped_qpos_count :], self.simulator.qvel]
        if self._observes_contact_forces:
            parts.append(self._clip_contact_forces(first_body_id=1))
        position = xp.asarray(qpos[:, :2], device=self.device, copy=True)
        step_info = xp.asarray(self._step_info, device=self.device, copy=True)
        info = {
            "x_position": position[:, 0],
            "y_position": position[:, 1],
            "distance_from_origin": xp.sqrt(xp.linalg.vecdot(position, position)),
            **dict(zip(_STEP_INFO_KEYS, step_info.T, strict=True)),
        }
        return xp.concatenate(parts, -1), info

    def get_state_arrays(self) -> dict[str, Array]:
        return super().get_state_arrays() | {"step_info": self._step_info}

    def _compute_contact_cost(self) -> Array:
        if self._contact_cost_weight == 0:
            return self.create_zeros(self.xp.float64)
        return self._contact_cost_weight * self.xp.square(self._clip_contact_forces(first_body_id=0)).sum(-1)

    def _clip_contact_forces(self, first_body_id: int) -> Array:
        """Return the clipped contact forces on the bodies from `first_body_id` on, as `[num_envs, 6 * body_count]`."""
        forces = self.simulator.contact_forces[:, first_body_id:]
        return self.xp.clip(forces, self._min_force, self._max_force).reshape(self.num_envs, 6 * forces.shape[1])
