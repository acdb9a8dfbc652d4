"""The simulator on `mujoco.batch`: plain MuJoCo on a thread pool, with the same bits at any number of threads."""

import contextlib
import copy
import functools
import warnings
from collections.abc import Mapping

import mujoco
import numpy as np
import torch
from mujoco.batch import Batch, SimulationError

from components.envs.adapters.divergence import LOOKAHEAD_SQUARED_SPEED, predict_divergence
from components.envs.adapters.mujoco import get_instability_warnings
from components.envs.batched import Array
from components.envs.simulators.background import StepRunner
from components.envs.simulators.base import Simulator, SimulatorConfig

_OVERFLOW_WARNINGS = [int(mujoco.mjtWarning.mjWARN_CONTACTFULL), int(mujoco.mjtWarning.mjWARN_CNSTRFULL)]
_PERSISTENT_FLAGS = int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC)
"""The features whose bookkeeping is in `MjData`, and not in the integration state."""


class CpuSimulator(Simulator):
    """Implements `Simulator` with NumPy arrays or CPU tensors.

    An env costs a row of state. It costs a whole `MjData` only with contact forces, sleeping, IPC or plugins.
    """

    def __init__(self, config: SimulatorConfig) -> None:
        model = config.model
        self._config = config
        thread_count = min(config.settings.threads or torch.get_num_threads(), config.num_envs)
        is_persistent = config.computes_contact_forces or model.nplugin or model.opt.enableflags & _PERSISTENT_FLAGS
        self._batch = Batch(model, config.num_envs, thread_count, persistent=bool(is_persistent))
        background = config.settings.background
        is_single_threaded = config.settings.threads is None and torch.get_num_threads() == 1
        self._runner = StepRunner(False if background is None and is_single_threaded else background)
        self._field_names = list(config.randomizer.fields) if config.randomizer else []
        for name in self._field_names:
            self._batch.expand(name)
        self._has_overflowed = False

        # A view of the batch's memory would keep its threads alive after `close`, so the public arrays are copies.
        self._views = {name: self._batch.bind(name) for name in ("qpos", "qvel", "act", "ctrl")}
        self._state = {name: self._views[name].copy() for name in ("qpos", "qvel", "act")}
        self.qpos, self.qvel, self.act = map(config.to_array, self._state.values())
        self._xpos = np.zeros((config.num_envs, model.nbody if config.computes_displacements else 0, 3))
        self._displacements = np.zeros_like(self._xpos)
        self.displacements = config.to_array(self._displacements)
        self._contact_forces = np.zeros((config.num_envs, model.nbody if config.computes_contact_forces else 0, 6))
        self.contact_forces = config.to_array(self._contact_forces)
        if config.computes_displacements:
            self._views["xpos"] = self._batch.bind("xpos")

    def reset(self, mask: Array, qpos: Array, qvel: Array, model_fields: Mapping[str, Array]) -> None:
        batch = self._batch
        env_ids = np.flatnonzero(np.asarray(mask))
        for name, values in model_fields.items():
            batch.expand(name)[env_ids] = np.asarray(values)[env_ids]
        if model_fields:
            batch.set_const(env_ids)
        keyframe = self._config.keyframe
        batch.reset(env_ids, -1 if keyframe is None else keyframe, int(mujoco.mjtStage.mjSTAGE_NONE))
        self._views["qpos"][env_ids] = np.asarray(qpos)[env_ids]
        self._views["qvel"][env_ids] = np.asarray(qvel)[env_ids]
        if self._config.computes_displacements:
            with contextlib.suppress(SimulationError):  # The next step fails too, and is discarded.
                batch.forward(env_ids, int(mujoco.mjtStage.mjSTAGE_POS))
            self._xpos[env_ids] = self._views["xpos"][env_ids]
        self._contact_forces[env_ids] = 0
        self._copy_state_from_batch()

    def set_controls(self, controls: Array) -> None:
        self._views["ctrl"][...] = np.asarray(controls)

    def launch_step(self) -> None:
        self._runner.launch(self._step_batch)

    def wait_for_step(self) -> None:
        self._runner.wait()

    def finish_step(self) -> Array:
        is_invalid = self._find_invalid_envs()
        if self._config.computes_displacements:
            np.subtract(self._views["xpos"], self._xpos, out=self._displacements)
            self._xpos[...] = self._views["xpos"]
        if self._config.computes_contact_forces:
            self._compute_contact_forces(np.flatnonzero(~is_invalid).tolist())
        if np.count_nonzero(is_invalid):
            for name, previous_values in self._state.items():
                self._views[name][is_invalid] = previous_values[is_invalid]
            self._displacements[is_invalid] = 0
        self._copy_state_from_batch()
        return self._config.to_array(is_invalid)

    def get_state_arrays(self) -> dict[str, Array]:
        arrays = {"state": self._batch.state, "xpos": self._xpos, "contact_forces": self._contact_forces}
        arrays |= {name: self._batch.expand(name) for name in self._field_names}
        return {name: self._config.to_array(array) for name, array in arrays.items()}

    def refresh_derived_state(self) -> None:
        if self._field_names:
            self._batch.set_const()
        self._copy_state_from_batch()

    def check_errors(self) -> None:
        if self._has_overflowed:
            self._has_overflowed = False
            raise RuntimeError(
                "MuJoCo ran out of memory for contacts and constraints, and the affected steps were discarded; "
                f'set <size memory="..."/> in the model to more than {self._config.model.narena:,} bytes'
            )

    def close(self) -> None:
        self._runner.close()
        self._views.clear()
        del self._batch  # Its destructor joins the threads.

    def _step_batch(self) -> None:
        self._batch.warning[...] = 0
        with contextlib.suppress(SimulationError):  # `_find_invalid_envs` reads the status of each env.
            self._batch.step(nstep=self._config.frame_skip)

    def _find_invalid_envs(self) -> np.ndarray:
        """Return the mask of the envs whose step diverged, will diverge, overflowed or raised."""
        batch = self._batch
        qvel = self._views["qvel"]
        with np.errstate(over="ignore", invalid="ignore"):
            is_slow = np.vecdot(qvel, qvel) <= LOOKAHEAD_SQUARED_SPEED  # False for NaN.
        warning_counts = batch.warning[:, :, 1]
        has_failed = batch.status != 0
        if not np.count_nonzero(warning_counts) and not np.count_nonzero(has_failed | ~is_slow):
            return has_failed

        has_diverged = warning_counts[:, get_instability_warnings()].any(1)
        for env_id in np.flatnonzero(~(is_slow | has_diverged | has_failed)).tolist():
            try:
                has_diverged[env_id] = predict_divergence(self._load_env(env_id))
            except mujoco.FatalError:
                has_diverged[env_id] = True

        has_overflowed = warning_counts[:, _OVERFLOW_WARNINGS].any(1)
        for env_id in np.flatnonzero(has_failed & ~has_diverged).tolist():
            message = batch.error(env_id)
            if "out of memory" in message:
                has_overflowed[env_id] = True
            else:
                warnings.warn(f"a step was discarded, because MuJoCo raised: {message}", RuntimeWarning, stacklevel=1)
        self._has_overflowed |= bool((has_overflowed & ~has_diverged).any())
        return has_diverged | has_failed | has_overflowed

    def _compute_contact_forces(self, env_ids: list[int]) -> None:
        """Run `mj_rnePostConstraint` after the step, as Gymnasium does.

        A sensor would make the batch call it, but with RK4 that gives the forces of the first stage, not the last.
        """
        for env_id in env_ids:
            data = self._load_env(env_id)
            mujoco.mj_rnePostConstraint(data.model, data)
            self._contact_forces[env_id] = data.cfrc_ext

    def _load_env(self, env_id: int) -> mujoco.MjData:
        """Return the scratch `MjData`, overwritten with the data and the model of an env."""
        if self._field_names:
            self._batch.get_model(env_id, self._scratch_data.model)
        return self._batch.get_data(env_id, self._scratch_data)

    @functools.cached_property
    def _scratch_data(self) -> mujoco.MjData:
        return mujoco.MjData(copy.copy(self._config.model))

    def _copy_state_from_batch(self) -> None:
        for name, values in self._state.items():
            values[...] = self._views[name]
