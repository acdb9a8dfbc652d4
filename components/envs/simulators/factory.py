"""Selecting and creating the simulator of a batch."""

import importlib.util

import torch

from components.envs.simulators.base import Simulator, SimulatorConfig
from components.envs.simulators.cpu import CpuSimulator

_CPU_PHYSICS_HINT = "set 'run.device' to cpu, or 'env.vectorized' to false to keep only the physics on the CPU"


def create_simulator(config: SimulatorConfig, device: torch.device) -> Simulator:
    """Return the simulator that `config.settings` selects for `device`, or raise a `ValueError` with the remedy."""
    backend = config.settings.backend or ("mujoco" if device.type == "cpu" else "warp")
    if backend == "mujoco":
        if device.type != "cpu":
            raise ValueError(
                f"the backend mujoco of 'simulator' cannot run on {device}; use warp, or {_CPU_PHYSICS_HINT}"
            )
        return CpuSimulator(config)

    if importlib.util.find_spec("mujoco_warp") is None:
        raise ValueError(
            "MuJoCo Warp, which simulates a batch on a GPU, needs the extra 'warp'; "
            'in a clone run pip install ".[warp]", or anywhere pip install mujoco-warp'
        )
    from components.envs.simulators.warp import WarpSimulator

    try:
        return WarpSimulator(config, device)
    except (NotImplementedError, ValueError) as error:
        reason = str(error).rstrip(".")
        raise ValueError(
            f"MuJoCo Warp cannot run this model: {reason}; change that in the model, or {_CPU_PHYSICS_HINT}"
        ) from error
