"""The base class of the batched MuJoCo envs, whose tasks are written once for every simulator."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from gymnasium.envs.mujoco import MujocoEnv

from components.envs.batched import Array
from components.envs.batched_variant import BatchedVariant
from components.envs.simulators.base import SimulatorConfig
from components.envs.simulators.factory import create_simulator
from components.envs.simulators.randomization import create_randomizer
from components.envs.simulators.settings import parse_simulator_settings


class BatchedMujocoEnv[SingleEnv: MujocoEnv](BatchedVariant[SingleEnv]):
    """A batch with the model of `single_env`. A subclass's constructor must call `create_simulator`.

    `simulator` holds the fields of `SimulatorSettings`, and `randomize` is the argument of `create_randomizer`.
    """

    def __init__(
        self,
        single_env_class: type[SingleEnv],
        num_envs: int,
        *,
        simulator: Mapping[str, Any] | None = None,
        randomize: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self._simulator_settings = parse_simulator_settings(simulator)
        super().__init__(single_env_class, num_envs, **options)
        self.model = self.single_env.model
        self.initial_qpos = self.to_array(self.single_env.init_qpos)
        self.initial_qvel = self.to_array(self.single_env.init_qvel)
        self._host_randomizer = create_randomizer(self.model, randomize)
        self._randomizer = self._host_randomizer and self._host_randomizer.convert_arrays(self.to_array)

    def create_simulator(
        self, keyframe: int | None = None, computes_displacements: bool = False, computes_contact_forces: bool = False
    ) -> None:
        """Create `self.simulator`. The arguments are those of `SimulatorConfig`."""
        config = SimulatorConfig(
            model=self.model,
            num_envs=self.num_envs,
            frame_skip=self.single_env.frame_skip,
            keyframe=keyframe,
            randomizer=self._host_randomizer,
            computes_displacements=computes_displacements,
            computes_contact_forces=computes_contact_forces,
            settings=self._simulator_settings,
            xp=self.xp,
            to_array=functools.partial(self.xp.asarray, device=self.device),
        )
        self.simulator = create_simulator(config, self.device or torch.device("cpu"))

    @abstractmethod
    def sample_initial_state(self) -> tuple[Array, Array]:
        """Return a new `qpos` and `qvel` for every env."""

    def reset_envs(self, mask: Array) -> None:
        if self.device is None and not mask.any():
            return
        model_fields = self._randomizer.sample_fields(self.sample_uniform, (self.num_envs,)) if self._randomizer else {}
        self.simulator.reset(mask, *self.sample_initial_state(), model_fields)

    def start_step(self, actions: Array) -> None:
        expected_shape = (self.num_envs, self.model.nu)
        if tuple(actions.shape) != expected_shape:
            raise ValueError(f"'actions' must have the shape {expected_shape}, not {tuple(actions.shape)}")
        self.simulator.set_controls(self.to_array(actions))

    def launch_simulation(self) -> None:
        self.simulator.launch_step()

    def wait_for_simulation(self) -> None:
        self.simulator.wait_for_step()

    def get_state_arrays(self) -> dict[str, Array]:
        return self.simulator.get_state_arrays()

    def refresh_derived_state(self) -> None:
        self.simulator.refresh_derived_state()

    def check_errors(self) -> None:
        self.simulator.check_errors()

    def close_extras(self) -> None:
        self.simulator.close()
        self.single_env.close()
