"""Reading the orientation and velocity of a MuJoCo body that moves freely."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from components.envs.adapters.info_keys import get_position
from components.envs.adapters.mujoco import is_simulation

_FREE_JOINT_TYPE = 0
"""`mjJNT_FREE`."""


def read_heading_values(env: gymnasium.Env, info: Mapping[str, Any]) -> list[float]:
    """Return the quaternion (w, x, y, z) and the x and y velocity of the free joint at the position in `info`.

    The result is empty if `env` has no such joint.
    """
    data: Any = getattr(env.unwrapped, "data", None)
    position = get_position(info)
    if position is None or not is_simulation(data):
        return []
    model = data.model
    for joint_id in np.flatnonzero(model.jnt_type == _FREE_JOINT_TYPE):
        qpos = data.qpos[model.jnt_qposadr[joint_id] :]
        qvel = data.qvel[model.jnt_dofadr[joint_id] :]
        if np.allclose(qpos[:2], position):
            return [*qpos[3:7].tolist(), *qvel[:2].tolist()]
    return []
