"""What an env held when it was constructed: its absolute paths, and digests of the attributes of users' wrappers."""

import hashlib
import json
import os
import sys
import weakref
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import attrs
import gymnasium

from components.envs.adapters.layers import list_layers
from components.serialization import Serializer, type_checks
from components.serialization.object_graph import get_children, get_state_attributes, iterate_values

_WRAPPER_BASE_ATTRIBUTES = frozenset(("env", "_metadata", "_cached_spec", "_saved_kwargs"))


@attrs.frozen
class ConstructionRecord:
    """The values from which an env started."""

    paths: dict[str, str] = attrs.field(factory=dict)
    """The absolute paths that the layers held and the directories of their modules, by a label with no such path."""
    digests: dict[int, dict[str, str]] = attrs.field(factory=dict)
    """The result of `compute_attribute_digests` for each user-defined wrapper, by its `id`."""


_records: dict[int, ConstructionRecord] = {}
"""By the `id` of the env, which may be unhashable."""


def record_construction(env: gymnasium.Env | gymnasium.vector.VectorEnv) -> None:
    """Record the newly constructed `env`, for as long as it exists."""
    layers = list_layers(env)
    user_wrappers = [wrapper for wrapper in layers[:-1] if type_checks.is_user_defined(type(wrapper))]
    digests = {id(wrapper): compute_attribute_digests(wrapper) for wrapper in user_wrappers}
    _records[id(env)] = ConstructionRecord(dict(_iterate_absolute_paths(layers)), digests)
    weakref.finalize(env, _records.pop, id(env), None)


def get_construction_record(env: gymnasium.Env) -> ConstructionRecord:
    """Return the record of `env`, or an empty one if `record_construction` was not called."""
    return _records.get(id(env), ConstructionRecord())


def name_inner_layers(wrapper: gymnasium.Env) -> dict[str, object]:
    """Return `wrapper` and the layers inside it, by names that do not depend on the layers outside it."""
    *wrappers, unwrapped = list_layers(wrapper)
    return {f"layer {depth}": layer for depth, layer in enumerate(wrappers)} | {"unwrapped": unwrapped}


def create_layer_serializer(layers: Mapping[str, object]) -> Serializer:
    """Return a serializer that stores each of `layers` as a reference to its name."""
    return Serializer(references={id(layer): (name,) for name, layer in layers.items()})


def compute_attribute_digests(wrapper: gymnasium.Env) -> dict[str, str]:
    """Return a digest of each attribute of `wrapper` that can be copied to another instance of its class.

    Spaces, RNGs, simulations and handles belong to one env, and are omitted.
    """
    digests = {}
    for name, value in get_state_attributes(wrapper).items():
        if name in _WRAPPER_BASE_ATTRIBUTES or isinstance(value, (gymnasium.Space, *type_checks.RNG_TYPES)):
            continue
        serializer = create_layer_serializer(name_inner_layers(wrapper))
        serializer.add_value(name, value)
        if any(node["kind"] in ("opaque", "simulation") for node in serializer.state.nodes):
            continue
        digest = hashlib.sha256(json.dumps(serializer.state.to_json()).encode())
        for chunk in serializer.state.chunks.values():
            digest.update(chunk.tobytes())
        digests[name] = digest.hexdigest()
    return digests


def is_absolute_path(value: object) -> bool:
    """Return whether `value` is a string or a path object that names something below the root directory."""
    return isinstance(value, str | PurePath) and PurePath(value).is_absolute() and bool(PurePath(value).name)


def _iterate_absolute_paths(layers: list[gymnasium.Env]) -> Iterator[tuple[str, str]]:
    roots = {f"layer {depth}": layer for depth, layer in enumerate(layers)}
    for object_path, value in iterate_values(roots):
        for key, item in _get_items(value).items():
            if is_absolute_path(item):
                parts = (PurePath(part).name for part in (*object_path, str(key)))
                yield ".".join(parts), str(item).rstrip(os.sep)
    for name, layer in roots.items():
        module_file = vars(sys.modules.get(type(layer).__module__, sys)).get("__file__")
        if module_file and is_absolute_path(directory := PurePath(module_file).parent):
            yield f"{name} module directory", str(directory)


def _get_items(value: Any) -> dict[Any, Any]:
    """Return what `value` refers to directly. Unlike `get_children`, this includes a list's strings and dict keys."""
    if isinstance(value, list | tuple | deque):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return get_children(value) | {f"key {index}": key for index, key in enumerate(value)}
    return get_children(value)
