"""`mj_integratePos` for a batch, in NumPy or torch."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from components.envs.batched import Array

_MIN_NORM = 1e-15


class PositionIntegrator:
    """Displaces the joint positions of `model`. `to_array` converts a NumPy array to an array of the library `xp`."""

    def __init__(self, model: mujoco.MjModel, xp: Any, to_array: Callable[[np.ndarray], Array]) -> None:
        linear_addresses = []
        rotation_addresses = []
        for joint_type, *addresses in zip(model.jnt_type.tolist(), model.jnt_qposadr, model.jnt_dofadr, strict=True):
            start = np.array(addresses)
            if joint_type == int(mujoco.mjtJoint.mjJNT_FREE):
                linear_addresses += [start, start + 1, start + 2]
                rotation_addresses.append(start + 3)
            elif joint_type == int(mujoco.mjtJoint.mjJNT_BALL):
                rotation_addresses.append(start)
            else:
                linear_addresses.append(start)
        linear_qpos, linear_dofs = np.array(linear_addresses, np.int64).reshape(-1, 2).T
        rotation_qpos, rotation_dofs = np.array(rotation_addresses, np.int64).reshape(-1, 2).T
        self._xp = xp
        self._linear_qpos = to_array(linear_qpos)
        self._linear_dofs = to_array(linear_dofs)
        self._rotation_qpos = to_array(rotation_qpos[:, None] + np.arange(4))
        self._rotation_dofs = to_array(rotation_dofs[:, None] + np.arange(3))

    def integrate(self, qpos: Array, displacements: Array) -> Array:
        """Return `qpos` `[nq]` moved by each row of `displacements` `[num_envs, nv]`, as `[num_envs, nq]`."""
        xp = self._xp
        result = xp.tile(qpos, (len(displacements), 1))
        result[:, self._linear_qpos] += displacements[:, self._linear_dofs]
        result[:, self._rotation_qpos] = _rotate(
            xp, result[:, self._rotation_qpos], displacements[:, self._rotation_dofs]
        )
        return result


def _rotate(xp: Any, quaternions: Array, rotation_vectors: Array) -> Array:
    """Return the normalized `quaternions` `[..., 4]` times the exponentials of the `rotation_vectors` `[..., 3]`."""
    quaternions = quaternions / xp.linalg.norm(quaternions, axis=-1, keepdims=True)
    angles = xp.linalg.norm(rotation_vectors, axis=-1, keepdims=True)
    real = quaternions[..., :1]
    imaginary = quaternions[..., 1:]
    other_real = xp.cos(angles / 2)
    other_imaginary = rotation_vectors / xp.clip(angles, _MIN_NORM, None) * xp.sin(angles / 2)
    other_imaginary = xp.asarray(other_imaginary, dtype=quaternions.dtype, device=quaternions.device)
    product_real = real * other_real - (imaginary * other_imaginary).sum(-1)[..., None]
    product_imaginary = real * other_imaginary + other_real * imaginary + xp.linalg.cross(imaginary, other_imaginary)
    return xp.concatenate([product_real, product_imaginary], -1)
