"""Saving and restoring a MuJoCo simulation, and detecting its divergence.

MuJoCo is imported inside functions, because it selects its OpenGL backend on import.
"""

import functools
import re
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

_VERSION_KEY = "model.mujoco_version"

_PRIMARY_DATA_FIELDS = (
    *("qpos", "qvel", "act", "history", "plastic", "qacc_warmstart", "plugin_state", "tree_asleep"),
    *("ctrl", "qfrc_applied", "xfrc_applied", "eq_active", "mocap_pos", "mocap_quat", "userdata"),
)
"""The arrays of `MjData` that `mj_forward` cannot recompute."""

_NON_FLOAT_DATA_FIELDS = ("flexvert_conage", "flex_hessian_valid")
"""The other integer and boolean arrays of `MjData` that persist from one step to the next."""

_SKIPPED_MODEL_FIELDS = re.compile(r"^(mesh_(?!vert$)|oct_)")
"""Large arrays that the model compiler derives from meshes."""

_MODEL_SETTINGS = re.compile(
    r"_(contype|conaffinity|priority|group|sameframe|selfcollide|sleep_policy|castshadow|texuniform)$"
    r"|(limited|_active|_active0|_actearly|_actgravcomp)$"
    r"|^(tex_data|cam_mode|light_mode|light_type)$"
)
"""The integer and boolean arrays of `MjModel` whose values never select a memory address."""

_PRIMITIVE_GEOM_TYPES = (2, 3, 4, 5, 6)  # Sphere, capsule, ellipsoid, cylinder and box.
_CONTACT_DIMENSIONS = (1, 3, 4, 6)
_INTERCHANGEABLE_VALUES: dict[str, tuple[int, ...]] = {
    "geom_type": _PRIMITIVE_GEOM_TYPES,
    "site_type": _PRIMITIVE_GEOM_TYPES,
    "geom_condim": _CONTACT_DIMENSIONS,
    "flex_condim": _CONTACT_DIMENSIONS,
    "pair_dim": _CONTACT_DIMENSIONS,
    "actuator_gaintype": (0, 1),  # Fixed and affine.
    "actuator_biastype": (0, 1),  # None and affine.
    **dict.fromkeys(("body_parentid", "jnt_type", "jnt_bodyid", "geom_bodyid", "hfield_nrow", "hfield_ncol"), ()),
    **dict.fromkeys(("geom_dataid", "geom_matid", "mat_texid", "pair_geom1", "pair_geom2"), ()),
    **dict.fromkeys(("eq_obj1id", "eq_obj2id", "actuator_trnid"), ()),
}
"""Integer arrays of `MjModel` in which a wrong value can corrupt memory, with the values that may replace one another.

An index array has none. It is saved only so that a mismatch is detected.
"""

_VERSION_SPECIFIC_KEY_PREFIXES = (
    *("model.bvh_", "model.mesh_", "model.efm", "model.flexe", "model.flexv"),
    *("model.flex_bending", "model.flex_stiffness", "model.flex_node", "model.flex_vert"),
    *("data.bvh_", "data.flex", "data.geom_x"),
    "model.vis.headlight.active",
)
"""Fields whose layout, reference frame or encoding can change between MuJoCo versions."""

_MESH_FRAME_KEYS = tuple(f"model.geom_{name}" for name in ("pos", "quat", "size", "aabb", "rbound", "sameframe"))
"""Arrays whose row for a mesh geom depends on how the MuJoCo version aligns the mesh."""


def is_simulation(value: object) -> bool:
    """Return whether `value` is an `MjData`, without importing MuJoCo."""
    mujoco = sys.modules.get("mujoco")
    return mujoco is not None and isinstance(value, mujoco.MjData)


def get_instability_counters(env: gymnasium.Env) -> np.ndarray | None:
    """Return a writable view of MuJoCo's warning counters for a bad `qpos`, `qvel` and `qacc`; None for other envs.

    MuJoCo resets a simulation that diverges without raising, so only these counters reveal it.
    """
    data: Any = getattr(env.unwrapped, "data", None)
    return get_warning_counters(data) if is_simulation(data) else None


def get_warning_counters(data: Any) -> np.ndarray:
    """Return the counters of `get_instability_counters` for an `MjData`."""
    return data.warning.number[get_instability_warnings()]


@functools.cache
def get_instability_warnings() -> slice:
    """Return the indices of the warnings for a bad `qpos`, `qvel` and `qacc`."""
    warning_types = sys.modules["mujoco"].mjtWarning
    return slice(int(warning_types.mjWARN_BADQPOS), int(warning_types.mjWARN_BADQACC) + 1)


def read_simulation(data: Any) -> dict[str, np.ndarray]:
    """Return a copy of the state of the `MjData` and of its model, keyed by `data.NAME`, `model.NAME` or `opt.NAME`.

    A scalar has the shape `()`. Empty arrays are omitted. So are contacts and constraints, which a step recomputes.
    """
    import mujoco

    state = {_VERSION_KEY: np.array(mujoco.mj_version())}
    for key, (struct, name) in _locate_fields(data).items():
        value = np.array(_get_field(struct, name))
        if value.size:
            state[key] = value
    return state


def write_simulation(data: Any, state: dict[str, np.ndarray]) -> None:
    """Restore the result of `read_simulation` into the `MjData` and its model, so that it continues bit for bit.

    A field that `state` lacks keeps its value, or is recomputed if it is derived. An unknown key is ignored. If `state`
    belongs to another model, this raises a `ValueError` that names the array, and changes nothing.
    """
    import mujoco

    values = _select_values(data, state)
    _write_fields(data, values)
    tree_asleep = data.tree_asleep.copy()

    # MuJoCo skips sleeping and static bodies while sleeping is enabled, so disable it to recompute every derived array.
    options = data.model.opt
    enable_flags = options.enableflags
    options.enableflags = enable_flags & ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    mujoco.mj_forward(data.model, data)
    options.enableflags = enable_flags

    # After `mj_step`, derived arrays describe the state before integration. Envs read them, so they are restored too.
    _write_fields(data, values)
    _set_sleep_state(data, tree_asleep)

    if data.ntree_awake < data.model.ntree:
        # Remove the contacts and constraints of sleeping bodies, which `mj_step2` would otherwise solve.
        mujoco.mj_forward(data.model, data)
        _write_fields(data, values)
        _set_sleep_state(data, tree_asleep)


def _get_structs(data: Any) -> dict[str, Any]:
    """Return the MuJoCo structs that hold state, by key prefix."""
    model = data.model
    return {
        "data": data,
        "model": model,
        "model.stat": model.stat,
        "model.vis.headlight": model.vis.headlight,
        "opt": model.opt,
    }


@functools.cache
def _list_saved_fields() -> dict[str, list[str]]:
    """Return the names of the saved fields by key prefix. They depend on the MuJoCo version, and not on the model."""
    import mujoco

    empty_data = mujoco.MjData(mujoco.MjModel.from_xml_string("<mujoco/>"))
    return {
        prefix: [name for name in dir(struct) if not name.startswith("_") and _is_saved_field(prefix, struct, name)]
        for prefix, struct in _get_structs(empty_data).items()
    }


def _is_saved_field(prefix: str, struct: Any, name: str) -> bool:
    value = getattr(struct, name)
    is_float_array = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    if prefix == "data":
        if name == "time" or name in _PRIMARY_DATA_FIELDS or name in _NON_FLOAT_DATA_FIELDS:
            return True
        # An array in the arena is reallocated in every step, so the bindings return a new view on every access.
        return is_float_array and value is getattr(struct, name)
    if prefix == "model":
        if is_float_array:
            return not _SKIPPED_MODEL_FIELDS.search(name)
        if isinstance(value, np.ndarray):
            return name in _INTERCHANGEABLE_VALUES or bool(_MODEL_SETTINGS.search(name))
        return isinstance(value, bool)
    return isinstance(value, int | float | np.ndarray)


def _locate_fields(data: Any) -> dict[str, tuple[Any, str]]:
    """Return the struct and the attribute name of every saved field, by key."""
    return {
        f"{prefix}.{name}": (struct, name)
        for prefix, struct in _get_structs(data).items()
        for name in _list_saved_fields()[prefix]
    }


def _get_field(struct: Any, name: str) -> Any:
    """Return a scalar, or a writable view of the saved part of an array."""
    if name == "bvh_aabb":
        # The bounding volumes of bodies come first. Those of meshes follow, and take megabytes.
        body_node_count = (struct.body_bvhadr + struct.body_bvhnum).max(initial=0)
        return struct.bvh_aabb[:body_node_count]
    return getattr(struct, name)


def _write_fields(data: Any, values: Mapping[str, np.ndarray]) -> None:
    fields = _locate_fields(data)
    for key, value in values.items():
        struct, name = fields[key]
        current = _get_field(struct, name)
        if isinstance(current, np.ndarray):
            current[...] = value
        else:
            setattr(struct, name, type(current)(value))


def _select_values(data: Any, state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Validate `state` against the model of `data`, and return the values to write, in that model's shapes."""
    import mujoco

    # Both are False for a state that does not record its version.
    is_same_version = _VERSION_KEY in state and state[_VERSION_KEY] == mujoco.mj_version()
    is_other_version = _VERSION_KEY in state and not is_same_version

    values = {}
    for key, (struct, name) in _locate_fields(data).items():
        is_version_specific = key.startswith(_VERSION_SPECIFIC_KEY_PREFIXES)
        if key not in state or (is_version_specific and is_other_version):
            continue
        saved = np.asarray(state[key])
        current = np.asarray(_get_field(struct, name))
        if saved.shape != current.shape:
            if struct is data and name not in _PRIMARY_DATA_FIELDS:
                continue
            if is_version_specific and not is_same_version:
                continue
            if is_same_version or not _has_same_rows(saved, current):
                raise _make_mismatch_error(key, f"has the saved shape {saved.shape}, but {current.shape} in this env")
            saved = _merge_columns(saved, current)
        if is_other_version and key in _MESH_FRAME_KEYS:
            is_mesh = data.model.geom_type == int(mujoco.mjtGeom.mjGEOM_MESH)
            saved = saved.copy()
            # A mesh keeps the frame that this version compiled, so it must not reuse the restored inertial frame.
            saved[is_mesh] = 0 if name == "geom_sameframe" else current[is_mesh]
        _validate_integers(key, name, saved, current)
        values[key] = saved
    return values


def _has_same_rows(saved: np.ndarray, current: np.ndarray) -> bool:
    return saved.ndim == current.ndim == 2 and len(saved) == len(current)


def _merge_columns(saved: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return `current` with its first columns from `saved`. MuJoCo appends parameters: `eq_data` grew from 11 to 12."""
    column_count = min(saved.shape[1], current.shape[1])
    merged = current.copy()
    merged[:, :column_count] = saved[:, :column_count]
    return merged


def _validate_integers(key: str, name: str, saved: np.ndarray, current: np.ndarray) -> None:
    """Raise a `ValueError` if replacing `current` by `saved` could make MuJoCo access invalid memory."""
    if name in _INTERCHANGEABLE_VALUES:
        is_changed = saved != current
        if not np.isin([saved[is_changed], current[is_changed]], _INTERCHANGEABLE_VALUES[name]).all():
            raise _make_mismatch_error(key, "has other saved values than in this env, and they are unsafe to restore")
    if name == "tree_asleep":
        # A sleeping tree holds the index of the next tree of its island, so those entries form a permutation.
        is_asleep = saved >= 0
        if not np.array_equal(np.sort(saved[is_asleep]), np.flatnonzero(is_asleep)):
            raise _make_mismatch_error(key, "does not link the sleeping trees in cycles")


def _make_mismatch_error(key: str, reason: str) -> ValueError:
    return ValueError(f"the saved MuJoCo state does not match the env's model: '{key}' {reason}")


def _set_sleep_state(data: Any, tree_asleep: np.ndarray) -> None:
    """Put the trees that `tree_asleep` marks to sleep, and update the derived index lists. The others must be awake.

    The Python bindings lack `mj_updateSleep`, and a step calls it only when a tree wakes or falls asleep.
    """
    import mujoco

    model = data.model
    data.tree_asleep[:] = tree_asleep
    data.tree_awake[:] = tree_asleep < 0
    data.ntree_awake = np.count_nonzero(data.tree_awake)

    sleeping_trees = np.flatnonzero(tree_asleep >= 0)
    is_body_asleep = np.isin(model.body_treeid, sleeping_trees)
    data.body_awake[is_body_asleep] = int(mujoco.mjtSleepState.mjS_ASLEEP)

    body_indices = np.flatnonzero(~is_body_asleep)
    data.nbody_awake = len(body_indices)
    data.body_awake_ind[: len(body_indices)] = body_indices

    child_indices = np.flatnonzero(~is_body_asleep[model.body_parentid])[1:]  # The world is listed as its own parent.
    data.nparent_awake = len(child_indices)
    data.parent_awake_ind[: len(child_indices)] = child_indices

    dof_indices = np.flatnonzero(~is_body_asleep[model.dof_bodyid])
    data.nv_awake = len(dof_indices)
    data.dof_awake_ind[: len(dof_indices)] = dof_indices
