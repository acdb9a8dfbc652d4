"""The `randomize` argument of the MuJoCo envs: model fields that are sampled for each episode of each env."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import attrs
import mujoco
import numpy as np

from components.envs.batched import Array

_OPERATIONS = ("scale", "offset", "value")
_OPTIONS = (*_OPERATIONS, "names", "shared")


class _FieldInfo(NamedTuple):
    object_type: str
    """The type of the objects that `names` selects."""
    column_count: int = 1
    """The number of leading columns that are randomized."""
    is_signed: bool = False
    dependent_field: str | None = None
    """A field whose first three columns are scaled by the same ratio."""


_FIELDS = {
    "body_mass": _FieldInfo("body", dependent_field="body_inertia"),
    "body_ipos": _FieldInfo("body", column_count=3, is_signed=True),
    "geom_friction": _FieldInfo("geom"),
    "dof_damping": _FieldInfo("joint"),
    "dof_armature": _FieldInfo("joint"),
    "dof_frictionloss": _FieldInfo("joint"),
    "jnt_stiffness": _FieldInfo("joint"),
    "tendon_stiffness": _FieldInfo("tendon"),
    "tendon_damping": _FieldInfo("tendon"),
    "actuator_gear": _FieldInfo("actuator", is_signed=True),
    "actuator_gainprm": _FieldInfo("actuator", is_signed=True, dependent_field="actuator_biasprm"),
}


@attrs.frozen(eq=False)
class RandomField:
    """A field whose value is `low + width * u[sample_index]`, for uniform samples `u`. Each has the field's shape."""

    low: Array
    width: Array
    sample_index: Array


@attrs.define(eq=False)
class ModelRandomizer:
    """The distribution of the `fields` of a model, as a function of `sample_count` uniform samples."""

    fields: dict[str, RandomField] = attrs.field(factory=dict)
    sample_count: int = 0

    def sample_fields(self, uniform: Callable[..., Array], batch_shape: tuple[int, ...] = ()) -> dict[str, Array]:
        """Return values `[*batch_shape, ...]` for each field, sampled with `uniform(low, high, shape)`."""
        samples = uniform(0.0, 1.0, (*batch_shape, self.sample_count))
        return {name: field.low + field.width * samples[..., field.sample_index] for name, field in self.fields.items()}

    def randomize_model(self, data: mujoco.MjData, rng: np.random.Generator) -> None:
        """Sample the fields of `data.model`, update its derived constants, and reset `data`."""
        _write_fields(data, self.sample_fields(rng.uniform))

    def create_bound_model(self, model: mujoco.MjModel, sample: float) -> mujoco.MjModel:
        """Return a copy of `model` with each field at the lower bound if `sample` is 0, or the upper bound if 1."""
        data = mujoco.MjData(copy.copy(model))
        _write_fields(data, {name: field.low + field.width * sample for name, field in self.fields.items()})
        return data.model

    def convert_arrays(self, to_array: Callable[[np.ndarray], Array]) -> ModelRandomizer:
        """Return a copy whose arrays are converted by `to_array`."""
        fields = {name: RandomField(*map(to_array, attrs.astuple(field))) for name, field in self.fields.items()}
        return ModelRandomizer(fields, self.sample_count)


def create_randomizer(model: mujoco.MjModel, randomize: Mapping[str, Any] | None) -> ModelRandomizer | None:
    """Return the randomizer that the env argument `randomize` describes, or None if it describes no field.

    `randomize` maps a field to a rule, or to a list of rules of which the last takes precedence. A rule has bounds
    `[low, high]` under `scale`, `offset` or `value`, and optionally `names` and `shared`. Raise a `ValueError` that
    names the entry if it is invalid.
    """
    if randomize is None:
        return None
    if not isinstance(randomize, Mapping):
        raise ValueError(
            f"'randomize' must be a mapping, as in {{body_mass: {{scale: [0.8, 1.2]}}}}, not {randomize!r}"
        )
    randomizer = ModelRandomizer()
    for name, rules in randomize.items():
        if name not in _FIELDS:
            raise ValueError(f"'randomize' has no field {name!r}; the fields are {', '.join(_FIELDS)}")
        if rules is None:  # This disables a field that the spec inherits.
            continue
        for rule in rules if isinstance(rules, list) else [rules]:
            try:
                _add_rule(randomizer, model, name, rule)
            except ValueError as error:
                raise ValueError(f"{name} in 'randomize': {error}") from None
    if not randomizer.fields:
        return None
    for sample in (0.0, 1.0):
        try:
            randomizer.create_bound_model(model, sample)
        except mujoco.FatalError as error:
            raise ValueError(f"MuJoCo rejects the bounds of 'randomize': {error}") from None
    return randomizer


def _write_fields(data: mujoco.MjData, values: Mapping[str, np.ndarray]) -> None:
    for name, value in values.items():
        getattr(data.model, name)[...] = value
    mujoco.mj_setConst(data.model, data)
    mujoco.mj_resetData(data.model, data)


def _add_rule(randomizer: ModelRandomizer, model: mujoco.MjModel, name: str, rule: Any) -> None:
    info = _FIELDS[name]
    operation, bounds = _parse_bounds(rule)
    rows = _select_rows(model, name, rule.get("names"))
    nominal = _as_matrix(getattr(model, name))[rows, : info.column_count]
    if operation == "scale":
        if not nominal.any():
            raise ValueError("'scale' has no effect, because the model's values are 0; use 'offset' or 'value'")
        low, high = (nominal * bound for bound in bounds)
    else:
        origin = nominal if operation == "offset" else np.zeros_like(nominal)
        low, high = (origin + bound for bound in bounds)
    if name == "body_mass" and low.min() <= 0:
        raise ValueError(f"the smallest mass would be {low.min():g}, but it must be positive")
    if not info.is_signed and low.min() < 0:
        raise ValueError(f"the smallest value would be {low.min():g}, but it must not be negative")

    sample_shape = (1 if rule.get("shared") else len(rows), info.column_count)
    sample_index = randomizer.sample_count + np.arange(math.prod(sample_shape)).reshape(sample_shape)
    randomizer.sample_count += sample_index.size
    _set_rows(randomizer, model, name, rows, RandomField(low, high - low, sample_index))
    if info.dependent_field:
        _validate_dependent_rows(model, name, rows, nominal)
        ratio = getattr(model, info.dependent_field)[rows, :3] / nominal
        dependent_values = RandomField(ratio * low, ratio * (high - low), sample_index)
        _set_rows(randomizer, model, info.dependent_field, rows, dependent_values)


def _parse_bounds(rule: Any) -> tuple[str, list[float]]:
    """Validate `rule`, and return its operation and that operation's bounds."""
    if not isinstance(rule, Mapping):
        raise ValueError(f"a rule must be a mapping such as {{scale: [0.8, 1.2]}}, not {rule!r}")
    for option in rule:
        if option not in _OPTIONS:
            raise ValueError(f"there is no option {option!r}; the options are {', '.join(_OPTIONS)}")
    if not isinstance(rule.get("shared", False), bool):
        raise ValueError(f"'shared' must be true or false, not {rule['shared']!r}")
    operations = [operation for operation in _OPERATIONS if rule.get(operation) is not None]
    if len(operations) != 1:
        raise ValueError(f"set exactly one of {', '.join(_OPERATIONS)}")
    [operation] = operations
    bounds = rule[operation]
    is_pair = isinstance(bounds, list | tuple) and len(bounds) == 2
    if not is_pair or not all(map(_is_finite_number, bounds)) or bounds[0] > bounds[1]:
        raise ValueError(f"'{operation}' must be two finite numbers [low, high] with low <= high, not {bounds!r}")
    return operation, list(bounds)


def _is_finite_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _select_rows(model: mujoco.MjModel, name: str, object_names: Any) -> np.ndarray:
    """Return the rows of the field `name` that belong to `object_names`, or to the default objects if that is None."""
    object_type = _FIELDS[name].object_type
    row_count = len(getattr(model, name))
    object_ids = model.dof_jntid if name.startswith("dof_") else np.arange(row_count)
    if object_names is not None:
        is_selected = np.isin(object_ids, _find_object_ids(model, object_type, object_names))
    elif object_type == "body":
        is_selected = (model.body_mass > 0) & (model.body_weldid != 0)
    elif object_type == "joint":
        is_selected = model.jnt_type[object_ids] != int(mujoco.mjtJoint.mjJNT_FREE)
    else:
        is_selected = np.ones(row_count, bool)
    if not is_selected.any():
        raise ValueError(f"the model has no {object_type} to randomize")
    return np.flatnonzero(is_selected)


def _find_object_ids(model: mujoco.MjModel, object_type: str, object_names: Any) -> list[int]:
    if not isinstance(object_names, list | tuple) or not object_names:
        raise ValueError(f"'names' must be a list of {object_type} names, not {object_names!r}")
    type_id = mujoco.mju_str2Type(object_type)
    counts = {
        "body": model.nbody,
        "geom": model.ngeom,
        "joint": model.njnt,
        "tendon": model.ntendon,
        "actuator": model.nactuator,
    }
    model_names = [mujoco.mj_id2name(model, type_id, object_id) for object_id in range(counts[object_type])]
    for object_name in object_names:
        if not object_name or object_name not in model_names:
            known_names = ", ".join(filter(None, model_names)) or "none"
            raise ValueError(
                f"the model has no {object_type} {object_name!r}; its {object_type} names are {known_names}"
            )
    return [model_names.index(object_name) for object_name in object_names]


def _validate_dependent_rows(model: mujoco.MjModel, name: str, rows: np.ndarray, nominal: np.ndarray) -> None:
    """Raise a `ValueError` unless the dependent field of `name` can be scaled by the ratio to `nominal`."""
    if not nominal.all():
        raise ValueError(f"a selected {_FIELDS[name].object_type} has the value 0; list the others under 'names'")
    if name == "actuator_gainprm":
        has_fixed_gain = model.actuator_gaintype[rows] == int(mujoco.mjtGain.mjGAIN_FIXED)
        has_affine_bias = model.actuator_biastype[rows] <= int(mujoco.mjtBias.mjBIAS_AFFINE)
        if not (has_fixed_gain & has_affine_bias).all():
            raise ValueError("only actuators with a fixed gain and an affine bias are supported; use actuator_gear")


def _set_rows(
    randomizer: ModelRandomizer, model: mujoco.MjModel, name: str, rows: np.ndarray, values: RandomField
) -> None:
    """Write `values` `[len(rows), column_count]` to the leading columns of the `rows` of the field `name`."""
    if name not in randomizer.fields:
        nominal = getattr(model, name)
        randomizer.fields[name] = RandomField(nominal.copy(), np.zeros_like(nominal), np.zeros(nominal.shape, np.int64))
    column_count = values.low.shape[1]
    for destination, source in zip(attrs.astuple(randomizer.fields[name]), attrs.astuple(values), strict=True):
        _as_matrix(destination)[rows, :column_count] = source


def _as_matrix(array: np.ndarray) -> np.ndarray:
    """Return a view of the field `array` as `[row_count, column_count]`."""
    return array[:, None] if array.ndim == 1 else array
