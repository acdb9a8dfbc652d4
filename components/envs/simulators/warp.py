"""The simulator on MuJoCo Warp, in float32. It is meant for a GPU; on a CPU it is only fast enough for tests."""

from collections.abc import Mapping
from typing import Any

import mujoco
import mujoco_warp
import numpy as np
import torch
import warp
from mujoco_warp import OverflowType

from components.envs.batched import Array
from components.envs.simulators.base import Simulator, SimulatorConfig, copy_rows

_STATE_FIELDS = ("qpos", "qvel", "act", "time", "qacc_warmstart", "history", "plastic")
_KEYFRAME_FIELDS = ("qpos", "qvel", "act")
"""The fields that `reset` writes itself, so that the first observation needs no Warp kernel."""
_INERTIAL_FIELDS = frozenset(("body_mass", "body_inertia", "body_ipos", "dof_armature", "actuator_gear"))
"""The randomizable fields from which `set_const` derives `_DERIVED_FIELDS`."""
_DERIVED_FIELDS = ("body_subtreemass", "body_invweight0", "dof_invweight0", "tendon_invweight0", "actuator_acc0")

_BUFFER_OVERFLOWS = OverflowType.ALL & ~(OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS | OverflowType.BADQACC)
"""Reaching the solver's iteration limit is not an error: models set low limits for speed."""
_DIVERGED_SQUARED_SPEED = 1000.0**2
_DIVERGED_SQUARED_SPEED_GROWTH = 1.2
"""A step diverges if the squared norm of `qvel` grows by this factor to more than `_DIVERGED_SQUARED_SPEED`."""
_CONTACTS_PER_GEOM = 2
_MIN_CONTACT_COUNT = 48
_MIN_ROW_COUNT = 64


class WarpSimulator(Simulator):
    """Implements `Simulator` on `device`. A step is one Warp graph, which runs on its own stream on a GPU.

    `reset` is tensor code that marks its envs. The graph completes their reset before it steps.
    """

    def __init__(self, config: SimulatorConfig, device: torch.device) -> None:
        self._config = config
        self._field_names = list(config.randomizer.fields) if config.randomizer else []
        self._updates_constants = not _INERTIAL_FIELDS.isdisjoint(self._field_names)
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        warp.config.log_level = max(warp.config.log_level, warp.LOG_WARNING)
        warp.init()
        self._warp_stream = None if self._stream is None else warp.stream_from_torch(self._stream)

        with warp.ScopedDevice(warp.device_from_torch(device)):
            self._model = self._create_model()
            self._data = self._create_data()
            self._is_reset_pending = warp.ones(config.num_envs, dtype=bool)
            self._keyframe_ids = warp.zeros(config.num_envs, dtype=int)
            self._reset_xpos = warp.zeros_like(self._data.xpos)
            self._graph = self._capture_step()
            warp.synchronize_device()

        xp = config.xp
        self._views = {name: self._view(getattr(self._data, name)) for name in _STATE_FIELDS}
        self._views |= {name: self._view(getattr(self._model, name)) for name in self._field_names}
        self._views["is_reset_pending"] = self._view(self._is_reset_pending)
        self.qpos, self.qvel, self.act = (self._views[name] for name in _KEYFRAME_FIELDS)
        self._previous_state = {name: xp.zeros_like(self._views[name]) for name in _KEYFRAME_FIELDS}
        initial_act = np.zeros(config.model.na) if config.keyframe is None else config.model.key_act[config.keyframe]
        self._initial_act = config.to_array(initial_act.astype(np.float32))
        self._controls = self._view(self._data.ctrl)
        self._keyframe_ids_view = self._view(self._keyframe_ids)

        self._step_overflows = self._view(self._data.overflow)
        self._overflows = xp.zeros_like(self._step_overflows)
        self._step_xpos = self._view(self._data.xpos)
        self._reset_xpos_view = self._view(self._reset_xpos)
        self._step_contact_forces = self._view(self._data.cfrc_ext)
        self._xpos = xp.zeros_like(self._step_xpos)
        self.displacements = xp.zeros_like(self._step_xpos)
        self.contact_forces = xp.zeros_like(self._step_contact_forces)

    def reset(self, mask: Array, qpos: Array, qvel: Array, model_fields: Mapping[str, Array]) -> None:
        xp = self._config.xp
        for name, values in {"qpos": qpos, "qvel": qvel, "act": self._initial_act, **model_fields}.items():
            copy_rows(xp, mask, values, self._views[name])
        if self._config.computes_contact_forces:
            copy_rows(xp, mask, 0.0, self.contact_forces)
        self._views["is_reset_pending"] |= mask

    def set_controls(self, controls: Array) -> None:
        self._controls[...] = controls
        for name, previous_values in self._previous_state.items():
            previous_values[...] = self._views[name]
        if self._config.keyframe is not None:
            self._keyframe_ids_view[...] = self._config.xp.where(
                self._views["is_reset_pending"], self._config.keyframe, -1
            )

    def launch_step(self) -> None:
        if self._stream is not None:
            self._stream.wait_stream(torch.cuda.current_stream(self._stream.device))
        warp.capture_launch(self._graph, self._warp_stream)

    def wait_for_step(self) -> None:
        if self._stream is not None:
            torch.cuda.current_stream(self._stream.device).wait_stream(self._stream)

    def finish_step(self) -> Array:
        config = self._config
        xp = config.xp
        has_diverged = self._find_diverged_envs()
        overflows = self._step_overflows & int(_BUFFER_OVERFLOWS)
        self._overflows |= overflows * ~has_diverged
        is_invalid = has_diverged | (overflows != 0)
        for name, previous_values in self._previous_state.items():
            copy_rows(xp, is_invalid, previous_values, self._views[name])

        if config.computes_displacements:
            copy_rows(xp, self._views["is_reset_pending"], self._reset_xpos_view, self._xpos)
            self.displacements[...] = self._step_xpos - self._xpos
            copy_rows(xp, is_invalid, 0.0, self.displacements)
            self._xpos[...] = self._step_xpos
        if config.computes_contact_forces:
            copy_rows(xp, ~is_invalid, self._step_contact_forces, self.contact_forces)
        self._views["is_reset_pending"][...] = is_invalid  # Their solver state may be NaN.
        return is_invalid

    def get_state_arrays(self) -> dict[str, Array]:
        return self._views | {"xpos": self._xpos, "contact_forces": self.contact_forces}

    def refresh_derived_state(self) -> None:
        """Do nothing: each step recomputes the derived constants."""

    def check_errors(self) -> None:
        if not self._overflows.any():
            return
        overflows = OverflowType(int(np.bitwise_or.reduce(self._overflows.tolist())))
        self._overflows[...] = 0
        contact_count = self._data.naconmax // self._config.num_envs
        raise RuntimeError(
            f"MuJoCo Warp overflowed a buffer ({overflows.name}), and the affected steps were discarded; for NEFC or "
            f"NJMAX_NNZ, set 'env.kwargs.simulator.njmax' above {self._data.njmax}; for BROADPHASE, NARROWPHASE or "
            f"CCD, set 'env.kwargs.simulator.nconmax' above {contact_count}; otherwise simplify the colliding geoms"
        )

    def close(self) -> None:
        if self._stream is not None:
            self._stream.synchronize()  # Warp's memory must not be freed while the graph runs.

    def _create_model(self) -> mujoco_warp.Model:
        config = self._config
        batched_names = [*self._field_names, *(_DERIVED_FIELDS if self._updates_constants else ())]
        model = mujoco_warp.put_model(self._get_sizing_model(), dict.fromkeys(batched_names, config.num_envs))
        model.opt.warn_overflow = 0
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)  # No task reads them.
        return model

    def _create_data(self) -> mujoco_warp.Data:
        config = self._config
        model = self._get_sizing_model()
        contact_count, row_count = _estimate_buffer_sizes(model)
        return mujoco_warp.make_data(
            model,
            config.num_envs,
            nconmax=config.settings.nconmax or contact_count,
            njmax=config.settings.njmax or row_count,
        )

    def _get_sizing_model(self) -> mujoco.MjModel:
        """Return the model at the randomized upper bounds, because Warp allocates nothing for a field that is 0."""
        config = self._config
        return config.randomizer.create_bound_model(config.model, 1.0) if config.randomizer else config.model

    def _capture_step(self) -> Any:
        config = self._config
        model = self._model
        data = self._data
        with warp.ScopedCapture() as capture:
            self._complete_pending_resets()
            data.overflow.zero_()
            if self._updates_constants:
                groups = mujoco_warp.SetConstGroup.FIXED | mujoco_warp.SetConstGroup.INERT0
                mujoco_warp.set_const(model, data, groups, restore=False)
            if config.computes_displacements:
                mujoco_warp.kinematics(model, data)
                warp.copy(self._reset_xpos, data.xpos)
            for _ in range(config.frame_skip):
                mujoco_warp.step(model, data)
            if config.computes_contact_forces:
                mujoco_warp.rne_postconstraint(model, data)
        return capture.graph

    def _complete_pending_resets(self) -> None:
        """Reset the marked envs, except for the fields that `reset` and `set_controls` have written."""
        data = self._data
        written_arrays = [data.qpos, data.qvel, data.act, data.ctrl]
        copies = [warp.clone(array) for array in written_arrays]
        if self._config.keyframe is None:
            mujoco_warp.reset_data(self._model, data, self._is_reset_pending)
        else:
            mujoco_warp.reset_data_keyframe(self._model, data, self._keyframe_ids)
        for array, values in zip(written_arrays, copies, strict=True):
            warp.copy(array, values)

    def _find_diverged_envs(self) -> Array:
        """A lookahead as on the CPU would need the host, so this tests the speed's growth in the step itself."""
        previous_qvel = self._previous_state["qvel"]
        with np.errstate(over="ignore", invalid="ignore"):
            squared_speed = (self.qvel * self.qvel).sum(-1)
            max_squared_speed = _DIVERGED_SQUARED_SPEED_GROWTH * (previous_qvel * previous_qvel).sum(-1)
        is_stable = (squared_speed <= _DIVERGED_SQUARED_SPEED) | (squared_speed <= max_squared_speed)  # False for NaN.
        is_stable &= self._config.xp.isfinite(self.qpos).all(-1)
        return ~is_stable | (self._step_overflows & int(OverflowType.BADQACC) != 0)

    def _view(self, array: warp.array) -> Array:
        """Return an array of the env's library that shares memory with `array`."""
        if array.size == 0:
            return self._config.to_array(np.zeros(array.shape, np.float32))
        return array.numpy() if self._config.xp is np else warp.to_torch(array)


def _estimate_buffer_sizes(model: mujoco.MjModel) -> tuple[int, int]:
    """Return `nconmax` and `njmax` for two contacts on every moving geom, with every other constraint active."""
    can_collide = (model.geom_contype | model.geom_conaffinity) != 0
    is_moving = model.body_weldid[model.geom_bodyid] != 0
    static_dimension = model.geom_condim[can_collide & ~is_moving].max(initial=1)
    geom_dimensions = np.maximum(model.geom_condim[can_collide & is_moving], static_dimension)
    dimensions = np.concatenate([geom_dimensions, model.pair_dim])
    contact_row_count = _CONTACTS_PER_GEOM * np.maximum(1, 2 * (dimensions - 1)).sum()
    limit_row_count = model.jnt_limited.sum() + model.tendon_limited.sum()
    friction_row_count = np.count_nonzero(model.dof_frictionloss) + np.count_nonzero(model.tendon_frictionloss)
    row_count = contact_row_count + limit_row_count + friction_row_count + 6 * model.neq
    return max(_MIN_CONTACT_COUNT, _CONTACTS_PER_GEOM * len(dimensions)), max(_MIN_ROW_COUNT, int(row_count))
