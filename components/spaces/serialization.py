"""Lossless conversion between spaces and the JSON data that checkpoints store."""

import math
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from components.memory_limits import require_memory
from components.spaces.boolean import Boolean
from components.spaces.constructors import SPACE_TYPES

_DEFAULT_DISCRETE_DTYPE = "int64"


def serialize_space(space: Space) -> dict[str, Any]:
    """Return a description of `space` in strict JSON, from which `deserialize_space` rebuilds it exactly.

    Optional keys are written only where they differ from their defaults. Raises `ValueError` for an unsupported space.
    """
    match space:
        case spaces.Box():
            return _serialize_box(space)
        case spaces.Discrete():
            return {"type": "Discrete", "n": int(space.n), "start": int(space.start)} | _serialize_dtype(space)
        case spaces.MultiDiscrete():
            description = {"type": "MultiDiscrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return description | _serialize_dtype(space)
        case spaces.MultiBinary():
            description = {"type": "MultiBinary", "shape": list(space.shape)}
            # `MultiBinary(3)` and `MultiBinary([3])` have the same shape, but compare unequal.
            if space.n != _get_default_n(space.shape):
                description["n"] = list(space.shape)
            return description
        case Boolean():
            return {"type": "Boolean"}
        case spaces.Dict():
            return _serialize_dict(space)
        case spaces.Tuple():
            return {"type": "Tuple", "spaces": [serialize_space(subspace) for subspace in space.spaces]}
    raise ValueError(f"{type(space).__name__} spaces are not supported; use {', '.join(SPACE_TYPES)}")


def deserialize_space(description: dict[str, Any]) -> Space:
    """Rebuild a space from the result of `serialize_space`. Raises `ValueError` if `description` is malformed."""
    match description:
        case {"type": "Box", "low": low, "high": high, "shape": shape, "dtype": dtype}:
            return _deserialize_box(low, high, tuple(shape), np.dtype(dtype))
        case {"type": "Discrete", "n": n, "start": start}:
            return spaces.Discrete(n, start=start, dtype=description.get("dtype", _DEFAULT_DISCRETE_DTYPE))
        case {"type": "MultiDiscrete", "nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, start=start, dtype=description.get("dtype", _DEFAULT_DISCRETE_DTYPE))
        case {"type": "MultiBinary", "shape": shape}:
            return spaces.MultiBinary(description.get("n", _get_default_n(tuple(shape))))
        case {"type": "Boolean"}:
            return Boolean()
        case {"type": "Dict", "spaces": entries}:
            # Gymnasium sorts the keys of a mapping, but keeps the order of pairs.
            return spaces.Dict([(key, deserialize_space(entry)) for key, entry in dict(entries).items()])
        case {"type": "Tuple", "spaces": entries}:
            return spaces.Tuple([deserialize_space(entry) for entry in entries])
    raise ValueError(f"invalid description of a space: {description!r:.200}")


def _serialize_dtype(space: spaces.Discrete | spaces.MultiDiscrete) -> dict[str, Any]:
    name = np.dtype(space.dtype).name
    return {} if name == _DEFAULT_DISCRETE_DTYPE else {"dtype": name}


def _get_default_n(shape: tuple[int, ...]) -> int | tuple[int, ...]:
    """Return the `n` of a MultiBinary whose description has only `shape`."""
    return shape[0] if len(shape) == 1 else shape


def _serialize_dict(space: spaces.Dict) -> dict[str, Any]:
    """Describe the subspaces as a JSON object, or as `[key, description]` pairs if a key is not a string."""
    entries = {_serialize_key(key): serialize_space(subspace) for key, subspace in space.items()}
    if all(isinstance(key, str) for key in entries):
        return {"type": "Dict", "spaces": entries}
    return {"type": "Dict", "spaces": [[key, entry] for key, entry in entries.items()]}


def _serialize_key(key: object) -> str | int | float | None:
    """Return a JSON scalar that equals `key`."""
    if isinstance(key, np.generic):
        key = key.item()
    if key is None or isinstance(key, str | int) or (isinstance(key, float) and math.isfinite(key)):
        return key
    raise ValueError(f"a key of a Dict space must be a string, a finite number, a boolean or None, not {key!r}")


def _serialize_box(space: spaces.Box) -> dict[str, Any]:
    dtype = space.low.dtype
    if dtype.itemsize > 8:
        raise ValueError(f"a Box with dtype {dtype.name} is not supported; use float64")
    return {
        "type": "Box",
        "low": _serialize_bound(space.low, space.bounded_below, "-inf"),
        "high": _serialize_bound(space.high, space.bounded_above, "inf"),
        "shape": list(space.shape),
        "dtype": dtype.name,
    }


def _serialize_bound(bound: np.ndarray, is_bounded: np.ndarray, infinity: str) -> Any:
    """Return `bound` as nested lists, or as one scalar if all elements are equal.

    JSON has no infinity, so infinite elements are the strings "inf" and "-inf". An integer Box stores an infinite bound
    as the limit of its dtype, and records it only in `is_bounded`; such elements become `infinity`.
    """
    if not bound.size:
        return 0  # An empty list would lose the axes that follow the empty one.
    # Python integers keep all 64 bits, which floats would not.
    elements = bound.astype(object)
    if bound.dtype.kind == "f":
        elements[np.isposinf(bound)] = "inf"
        elements[np.isneginf(bound)] = "-inf"
    elif bound.dtype.kind == "i":
        elements[~is_bounded & (bound == _get_integer_limit(bound.dtype, infinity))] = infinity
    first_element = elements.flat[0]
    return first_element if np.all(elements == first_element) else elements.tolist()


def _get_integer_limit(dtype: np.dtype, infinity: str) -> int:
    """Return the value of `dtype` that Gymnasium substitutes for `infinity`, which is "-inf" or "inf"."""
    limits = np.iinfo(dtype)
    return limits.min if infinity == "-inf" else limits.max


def _deserialize_box(low: Any, high: Any, shape: tuple[int, ...], dtype: np.dtype) -> spaces.Box:
    # A Box allocates two bounds and two boolean masks.
    byte_count = 2 * math.prod(shape) * (dtype.itemsize + 1)
    require_memory(f"a Box of shape {list(shape)}", byte_count, "open the run on a machine with more memory")
    low, is_bounded_below = _deserialize_bound(low, shape, dtype, "-inf")
    high, is_bounded_above = _deserialize_bound(high, shape, dtype, "inf")
    space = spaces.Box(low, high, shape, dtype.type)
    space.bounded_below = is_bounded_below
    space.bounded_above = is_bounded_above
    return space


def _deserialize_bound(
    data: Any, shape: tuple[int, ...], dtype: np.dtype, infinity: str
) -> tuple[np.ndarray, np.ndarray]:
    """Invert `_serialize_bound`: return the bound and the mask of its elements that are not `infinity`."""
    elements = np.array(data, dtype=object)
    is_infinite = np.asarray(elements == infinity)
    if dtype.kind == "i":
        elements[is_infinite] = _get_integer_limit(dtype, infinity)
    bound = np.broadcast_to(elements.astype(dtype), shape).copy()
    return bound, np.broadcast_to(~is_infinite, shape).copy()
