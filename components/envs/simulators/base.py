"""The interface between a batched MuJoCo task and its physics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import mujoco

from components.envs.batched import Array
from components.envs.simulators.randomization import ModelRandomizer
from components.envs.simulators.settings import SimulatorSettings


@attrs.frozen(kw_only=True)
class SimulatorConfig:
    """What to simulate, and in which arrays."""

    model: mujoco.MjModel
    num_envs: int
    frame_skip: int
    keyframe: int | None
    """The keyframe to which an env is reset, or None for the model's defaults."""
    randomizer: ModelRandomizer | None
    computes_displacements: bool
    computes_contact_forces: bool
    settings: SimulatorSettings
    xp: Any
    to_array: Callable[..., Array]
    """`BatchedEnv.to_array`. On the CPU, its result shares memory with a NumPy argument."""


class Simulator(ABC):
    """`num_envs` simulations of one model. Every array is `[num_envs, ...]`, and is modified in place.

    A step is `set_controls`, `launch_step`, `wait_for_step` and `finish_step`. On a GPU, no method but `check_errors`
    synchronizes, and `reset`, `set_controls` and `finish_step` can be captured in a CUDA graph.
    """

    qpos: Array
    qvel: Array
    act: Array
    displacements: Array
    """With `computes_displacements`: the change of `MjData.xpos` in the latest step, `[num_envs, nbody, 3]`."""
    contact_forces: Array
    """With `computes_contact_forces`: `MjData.cfrc_ext` after the latest step, and 0 after a reset."""

    @abstractmethod
    def reset(self, mask: Array, qpos: Array, qvel: Array, model_fields: Mapping[str, Array]) -> None:
        """Reset the envs of `mask`, and give them their rows of `qpos`, `qvel` and the randomized `model_fields`."""

    @abstractmethod
    def set_controls(self, controls: Array) -> None:
        """Set the controls `[num_envs, nu]` of the next step."""

    @abstractmethod
    def launch_step(self) -> None:
        """Start `frame_skip` physics steps. No array may be accessed until `wait_for_step`."""

    @abstractmethod
    def wait_for_step(self) -> None:
        """Order all later array operations after the launched step, if there is one."""

    @abstractmethod
    def finish_step(self) -> Array:
        """Return the mask of the envs that diverged or overflowed a buffer, and restore their qpos, qvel and act."""

    @abstractmethod
    def get_state_arrays(self) -> dict[str, Array]:
        """Return, without copying, the arrays that determine all later steps."""

    @abstractmethod
    def refresh_derived_state(self) -> None:
        """Recompute the model's derived constants after the arrays of `get_state_arrays` were overwritten."""

    @abstractmethod
    def check_errors(self) -> None:
        """Raise a `RuntimeError` if a buffer has overflowed since the previous call."""

    @abstractmethod
    def close(self) -> None:
        """Wait for a launched step, and stop every thread."""


def copy_rows(xp: Any, mask: Array, source: Array | float, destination: Array) -> None:
    """Copy the rows of `source` that the `[num_envs]` `mask` selects to `destination` `[num_envs, ...]`."""
    row_mask = mask.reshape((-1,) + (1,) * (destination.ndim - 1))
    destination[...] = xp.where(row_mask, source, destination)
