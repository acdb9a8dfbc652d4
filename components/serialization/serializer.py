"""Converting objects to `SerializedState`."""

import array
import functools
import hashlib
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from components import BUILT_IN
from components.envs.adapters.mujoco import is_simulation, read_simulation
from components.serialization import arrays, object_graph, type_checks
from components.serialization.names import CONSTRUCTOR_ARGUMENTS, NameResolver, get_code_name
from components.serialization.object_graph import ObjectPath
from components.serialization.state import Encoded, Node, SerializedState, StateError
from components.serialization.type_checks import SCALAR_TYPES, get_qualified_name


class Serializer:
    """Accumulates objects and values in `state`. Arrays are not copied, so write `state` before they change.

    The values in `references`, by `id`, exist wherever the state is restored, so only their paths are stored. Likewise
    only the names of `weights` are stored. With a `resolver`, a value that could not be restored raises `StateError`.
    Without one it is stored as an `opaque` node, which raises when it is restored.
    """

    def __init__(
        self,
        references: Mapping[int, ObjectPath] | None = None,
        weight_names: Mapping[int, str] | None = None,
        resolver: NameResolver | None = None,
    ) -> None:
        self._references = references or {}
        self._weight_names = weight_names or {}
        self._resolver = resolver
        self._chunks: dict[str, np.ndarray] = {}
        self._indices: dict[int, int] = {}
        self._encoded_values: list[Any] = []  # Keeping them alive keeps their ids unique.
        self._arrays_by_content: dict[tuple[Any, ...], np.ndarray] = {}
        self.state = SerializedState(chunks=self._chunks)

    def add_value(self, name: str, value: object) -> None:
        """Store a value that `Deserializer.read_value` constructs."""
        self.state.values[name] = self.encode(value, name)

    def add_object(
        self, path: ObjectPath, instance: object, attributes: Mapping[str, Any], removed_names: Iterable[str] = ()
    ) -> None:
        """Store an update of the object at `path`: `attributes`, and its `state_dict` if it declares one."""
        label = ".".join(path)
        update = {"path": list(path), "attributes": self._encode_mapping(attributes, label)}
        update |= self._encode_declared_state(instance, label)
        if removed_names:
            update["removed"] = sorted(removed_names)
        self.state.objects.append(update)

    def deduplicate(self, value: np.ndarray) -> np.ndarray:
        """Return the first array passed here that equals `value`, so that equal read-only arrays are stored once."""
        key = value.dtype, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).digest()
        return self._arrays_by_content.setdefault(key, value)

    def encode(self, value: Any, label: str) -> Encoded:
        """Return the encoded form of `value`. `label` is its path, for error messages."""
        if type(value) in SCALAR_TYPES:
            return value
        if id(value) not in self._indices:
            nodes = self.state.nodes
            index = self._indices[id(value)] = len(nodes)
            self._encoded_values.append(value)
            nodes.append({})
            try:
                node = self._make_node(value, label)
            except RecursionError:
                if self._resolver:
                    raise StateError(label[:200], "is nested too deeply to be saved") from None
                node = None
            nodes[index] = node or self._make_opaque_node(value, label)
        return [self._indices[id(value)]]

    def _make_opaque_node(self, value: object, label: str) -> Node:
        if self._resolver:
            description = value.__qualname__ if isinstance(value, type) else f"a {type(value).__qualname__}"
            raise StateError(label, f"is {description}, which cannot be saved")
        return {"kind": "opaque", "class": get_qualified_name(type(value))}

    def _make_node(self, value: Any, label: str) -> Node | None:
        if id(value) in self._weight_names:
            return {"kind": "weight", "name": self._weight_names[id(value)], **_describe_tensor(value)}
        if type_checks.is_definition(value) and not type_checks.is_bound_method(value):
            return self._make_definition_node(value, label)
        if id(value) in self._references:
            return self._make_reference_node(value)
        if is_simulation(value):
            simulation = {name: self.deduplicate(item) for name, item in read_simulation(value).items()}
            return {"kind": "simulation", "state": self.encode(simulation, label)}
        if type_checks.is_stateless(value):
            return None if self._resolver else {"kind": "stateless"}
        if isinstance(value, Tensor):
            return self._make_tensor_node(value, label)
        if isinstance(value, np.ndarray | np.generic):
            return self._make_array_node(value, label)
        if isinstance(value, np.dtype):
            return {"kind": "dtype", "dtype": np.lib.format.dtype_to_descr(value)}
        if isinstance(value, torch.dtype):
            return {"kind": "torch_dtype", "dtype": str(value)}
        if type(value) in (bytes, bytearray):
            return {"kind": type(value).__name__, "hex": value.hex()}
        if type(value) is array.array:
            data = self.encode(np.frombuffer(value.tobytes(), np.uint8), label)
            return {"kind": "typed_array", "typecode": value.typecode, "bytes": data}
        if type_checks.is_bound_method(value):
            return {"kind": "method", "name": value.__name__, "instance": self.encode(value.__self__, label)}
        if type(value) is functools.partial:
            return {"kind": "partial", "attributes": self._encode_mapping(object_graph.get_children(value), label)}
        if isinstance(value, types.CellType):
            return {"kind": "cell", "attributes": self._encode_mapping(object_graph.get_all_attributes(value), label)}
        if type_checks.is_built_in_component(value):
            return self._make_built_in_node(value, label)
        return self._make_instance_node(value, label)

    def _make_reference_node(self, value: Any) -> Node:
        definition = value if type_checks.is_definition(value) else type(value)
        return {"kind": "reference", "path": list(self._references[id(value)]), "class": get_qualified_name(definition)}

    def _make_definition_node(self, value: Any, label: str) -> Node | None:
        name = get_qualified_name(value)
        is_nested = type_checks.is_user_function(value) and "<" in value.__code__.co_qualname
        if not is_nested and self._is_resolvable(value):
            return {"kind": "definition", "name": name}
        if id(value) in self._references:
            return self._make_reference_node(value)
        if not is_nested:
            return None
        name = get_code_name(value, value.__code__)
        resolver = self._resolver or NameResolver([value])
        candidates = [code for code, _ in resolver.find_code(name)]
        if value.__code__ not in candidates:
            return None
        return {
            "kind": "closure",
            "name": name,
            "index": candidates.index(value.__code__),
            "cells": self._encode_mapping(object_graph.get_children(value), label),
            "defaults": self.encode((value.__defaults__, value.__kwdefaults__), label),
        }

    def _is_resolvable(self, definition: Any) -> bool:
        return not self._resolver or self._resolver.find_definition(get_qualified_name(definition)) == definition

    def _make_built_in_node(self, component: Any, label: str) -> Node:
        """A built-in component is stored by its `type` in a spec, so its module and attributes can change."""
        type_name = type(component).__name__
        return {
            "kind": "built_in",
            "type": type_name if type_name in BUILT_IN else None,
            "options": self._encode_mapping(object_graph.get_options(component), label),
            "members": self._encode_mapping(object_graph.get_module_members(component), label),
            **self._encode_declared_state(component, label),
        }

    def _make_instance_node(self, value: Any, label: str) -> Node | None:
        cls = type(value)
        if not self._is_resolvable(cls):
            return None
        node: Node = {"class": get_qualified_name(cls)}
        if isinstance(value, type_checks.RNG_TYPES):
            return node | {"kind": "rng", "state": self.encode(arrays.get_rng_state(value), label)}
        if cls in CONSTRUCTOR_ARGUMENTS:
            return node | {"kind": "collection", "items": self._encode_items(CONSTRUCTOR_ARGUMENTS[cls](value), label)}
        if isinstance(value, dict | list | tuple | set | frozenset | deque):
            return node | self._encode_container(value, label)
        if type_checks.has_user_state_dict(value) and not self._resolver:
            return node | {"kind": "object", "attributes": {}, **self._encode_declared_state(value, label)}
        if not type_checks.is_transparent(cls):
            return None
        # The object is restored without calling its constructor, which `load_state_dict` would rely on.
        excluded_names = object_graph.get_unsaved_names(cls)
        attributes = object_graph.get_all_attributes(value)
        attributes = {name: item for name, item in attributes.items() if name not in excluded_names}
        return node | {"kind": "object", "attributes": self._encode_mapping(attributes, label)}

    def _encode_container(self, container: Any, label: str) -> Node:
        node: Node
        if isinstance(container, dict):
            items = []
            for key, item in container.items():
                items.append(self.encode(key, label))
                items.append(item if type(item) in SCALAR_TYPES else self.encode(item, f"{label}.{key}"))
            node = {"kind": "dict", "items": items}
        else:
            node = {"kind": "collection", "items": self._encode_items(container, label)}
        if isinstance(container, defaultdict):
            node["default_factory"] = self.encode(container.default_factory, f"{label}.default_factory")
        if isinstance(container, deque):
            node["maxlen"] = container.maxlen
        if attributes := getattr(container, "__dict__", None):
            node["attributes"] = self._encode_mapping(attributes, label)
        return node

    def _encode_declared_state(self, instance: object, label: str) -> Node:
        if not type_checks.has_declared_state(instance):
            return {}
        return {"state": self.encode(instance.state_dict(), f"{label}.state_dict()")}

    def _encode_mapping(self, mapping: Mapping[str, Any], label: str) -> dict[str, Encoded]:
        return {name: self.encode(value, f"{label}.{name}") for name, value in mapping.items()}

    def _encode_items(self, items: Iterable[Any], label: str) -> list[Encoded]:
        return [
            item if type(item) in SCALAR_TYPES else self.encode(item, f"{label}.{index}")
            for index, item in enumerate(items)
        ]

    def _make_tensor_node(self, tensor: Tensor, label: str) -> Node | None:
        if tensor.layout is not torch.strided or nn.parameter.is_lazy(tensor):
            return None
        # The copy has unit strides, which a view as bytes needs even if there is only one element.
        elements = tensor.detach().reshape(-1).to("cpu", copy=True, memory_format=torch.contiguous_format)
        data = elements.view(torch.uint8).numpy()
        return {"kind": "tensor", "bytes": self.encode(data, label), **_describe_tensor(tensor)}

    def _make_array_node(self, value: np.ndarray | np.generic, label: str) -> Node | None:
        if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
            return None  # A subclass, such as a masked array, has more state than its elements.
        elements = np.asarray(value)
        node = arrays.describe_array(elements)
        if elements.dtype.hasobject:
            if elements.dtype.fields:
                return None
            return node | {"kind": "object_array", "items": self._encode_items(elements.flat, label)}
        if isinstance(value, np.generic):
            return node | {"kind": "numpy_scalar", "hex": value.tobytes().hex()}
        base = arrays.get_base_array(elements)
        if base is not elements and base.base is None and base.flags.c_contiguous and elements.size:
            offset = elements.ctypes.data - base.ctypes.data
            view = {"base": self.encode(base, label), "offset": offset, "strides": elements.strides}
            return node | {"kind": "view", **view}
        order = "F" if elements.flags.f_contiguous and not elements.flags.c_contiguous else "C"
        chunk_keys = []
        for offset, chunk in arrays.iterate_chunks(elements, order):
            key = str(len(self._chunks))
            self._chunks[key] = chunk
            chunk_keys.append((offset, key))
        return node | {"kind": "array", "chunks": chunk_keys, "order": order, "is_external": base.base is not None}


def _describe_tensor(tensor: Tensor) -> Node:
    is_lazy = nn.parameter.is_lazy(tensor)
    return {
        "dtype": str(tensor.dtype),
        "shape": None if is_lazy else list(tensor.shape),
        "requires_grad": tensor.requires_grad and tensor.is_leaf,
        "is_parameter": isinstance(tensor, nn.Parameter),
    }
