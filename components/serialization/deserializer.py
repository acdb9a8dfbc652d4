"""Restoring objects and values from `SerializedState`."""

import array
import contextlib
import functools
import os
import types
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from components import BUILT_IN
from components.envs.adapters.mujoco import is_simulation, write_simulation
from components.serialization import arrays, object_graph, type_checks
from components.serialization.names import CONSTRUCTOR_ARGUMENTS, NameResolver
from components.serialization.state import Encoded, Node, SerializedState, StateError
from components.serialization.type_checks import get_qualified_name

_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")}

Register = Callable[[Any], Any]
"""Records a container or an object before it is filled, so that it can refer to itself."""


class Deserializer:
    """Restores `state` into the objects under `roots`, or raises `StateError`.

    Each stored value is matched with the *live* value at the same position, which is updated in place where its
    identity can matter. `weights` are the tensors to which the state refers by name.
    """

    def __init__(
        self,
        state: SerializedState,
        roots: Mapping[str, object] | None = None,
        weights: Mapping[str, Tensor] | None = None,
    ) -> None:
        self._state = state
        self._weights = weights or {}
        self._restored: dict[int, Any] = {}
        self._claimed = {id(root): root for root in (roots or {}).values()}
        self._resolver = NameResolver([value for _, value in object_graph.iterate_values(roots or {})])
        self._paths = object_graph.PathResolver(roots or {})
        # The resolver caches, so every path is looked up before any object changes.
        for node in (*state.objects, *state.nodes):
            if "path" in node:
                with contextlib.suppress(StateError):
                    target = self._paths.resolve(node["path"])
                    self._claimed[id(target)] = target

    def read_value(self, name: str) -> Any:
        """Construct the value that `Serializer.add_value` stored."""
        return self.decode(self._state.values[name], None, name)

    def apply_update(self, update: Node, skipped_names: Collection[str] = ()) -> None:
        """Apply one of `SerializedState.objects`, except to the attributes `skipped_names`."""
        self._fill_object(self._paths.resolve(update["path"]), update, ".".join(update["path"]), skipped_names)

    def decode(self, encoded: Encoded, live: Any, label: str) -> Any:
        """Return the value of `encoded`. `label` is its path, for error messages."""
        if not isinstance(encoded, list):
            return encoded
        (index,) = encoded
        node = self._state.nodes[index]
        if _is_unchanged(node, live):
            return live
        if index not in self._restored:
            with _report_errors_at(label):
                register = functools.partial(self._restored.setdefault, index)
                self._restored[index] = self._construct(node, live, label, register)
        return self._restored[index]

    def _construct(self, node: Node, live: Any, label: str, register: Register) -> Any:
        match node["kind"]:
            case "reference":
                return self._resolve_reference(node, live)
            case "weight" if node["name"] in self._weights:
                return _set_tensor_type(self._weights[node["name"]], node)
            case "weight" if isinstance(live, Tensor):  # It belongs to a component that is not being restored.
                return live
            case "definition":
                return self._find_definition(node["name"])
            case "closure":
                return self._construct_closure(node, live, label, register)
            case "cell":
                cell = live if isinstance(live, types.CellType) and self._try_claim(live, node) else types.CellType()
                return self._fill_object(register(cell), node, label)
            case "method":
                instance = self.decode(node["instance"], getattr(live, "__self__", None), label)
                if type_checks.is_bound_method(method := getattr(instance, node["name"])):
                    return method
            case "partial":
                parts = self._decode_mapping(node["attributes"], object_graph.get_children(live), label)
                return functools.partial(parts["func"], *parts["args"], **parts["keywords"])
            case "bytes":
                return bytes.fromhex(node["hex"])
            case "bytearray":
                return bytearray.fromhex(node["hex"])
            case "typed_array":
                return array.array(node["typecode"], self.decode(node["bytes"], None, label).tobytes())
            case "dtype":
                return np.dtype(object) if node["dtype"] == "|O" else arrays.parse_dtype(node)
            case "torch_dtype":
                return _parse_torch_dtype(node)
            case "numpy_scalar":
                return np.frombuffer(bytes.fromhex(node["hex"]), arrays.parse_dtype(node))[0]
            case "array":
                return self._construct_array(node, live)
            case "view":
                base = self.decode(node["base"], None, label).reshape(-1).view(np.uint8)
                return np.ndarray(node["shape"], arrays.parse_dtype(node), base, node["offset"], node["strides"])
            case "object_array":
                items = (self.decode(item, None, label) for item in node["items"])
                return np.fromiter(items, object).reshape(node["shape"])
            case "tensor":
                return self._construct_tensor(node, live, label)
            case "rng":
                return self._construct_rng(node, live, label)
            case "simulation" if is_simulation(live):
                simulation = self.decode(node["state"], None, label)
                write_simulation(live, node["convert"](simulation, live) if "convert" in node else simulation)
                return live
            case "dict":
                return self._construct_dict(node, live, label, register)
            case "collection":
                return self._construct_collection(node, live, label, register)
            case "built_in":
                return self._construct_built_in(node, live, label, register)
            case "object":
                is_reusable = object_graph.has_attributes(live) and self._try_claim(live, node)
                return self._fill_object(register(live if is_reusable else self._allocate_object(node)), node, label)
        class_name = str(node.get("class", node["kind"])).rpartition(":")[2]
        raise StateError(label, f"is a {class_name}, which cannot be restored")

    def _resolve_reference(self, node: Node, live: Any) -> Any:
        try:
            return self._paths.resolve(node["path"])
        except StateError:
            if live is None:
                raise
            return live  # It is a component that is not being restored.

    def _try_claim(self, live: Any, node: Node) -> bool:
        """Return whether `live` can be updated in place. It must have the stored class, and can match only one node."""
        class_name = type(live).__qualname__
        if id(live) in self._claimed or node.get("class", class_name).rpartition(":")[2] != class_name:
            return False
        self._claimed[id(live)] = live
        return True

    def _find_definition(self, name: str) -> Any:
        definition = self._resolver.find_definition(name)
        if definition is None:
            raise ValueError(f"it needs {name.rpartition(':')[2]}, which the run's code does not define")
        return definition

    def _find_class(self, node: Node, bases: Any) -> Any:
        cls = self._find_definition(node["class"])
        if not isinstance(cls, type) or not issubclass(cls, bases):
            raise ValueError(f"{node['class']} is not a class of the stored kind")
        return cls

    def _decode_mapping(self, encoded: Mapping[str, Encoded], live: Mapping[str, Any], label: str) -> dict[str, Any]:
        return {name: self.decode(item, live.get(name), f"{label}.{name}") for name, item in encoded.items()}

    def _allocate_object(self, node: Node) -> Any:
        cls = self._find_class(node, object)
        if not type_checks.is_transparent(cls) or "state" in node:
            raise ValueError(f"a {cls.__qualname__} cannot be created from stored attributes")
        instance = cls() if cls is types.SimpleNamespace else object.__new__(cls)
        if isinstance(instance, nn.Module):
            nn.Module.__init__(instance)
        return instance

    def _fill_object(self, instance: Any, node: Node, label: str, skipped_names: Collection[str] = ()) -> Any:
        """An attribute that `node` does not mention keeps the value that the constructor gave it."""
        live_attributes = object_graph.get_all_attributes(instance)
        unsaved_names = object_graph.get_unsaved_names(type(instance))
        live_options = object_graph.get_options(instance) if "options" in node else {}
        stored_attributes = {
            name: value
            for name, value in node.get("options", {}).items()
            if name in live_options and not isinstance(value, list)
        }
        for name, encoded in (stored_attributes | node.get("attributes", {})).items():
            if name in unsaved_names or name in skipped_names:
                continue
            value = self.decode(encoded, live_attributes.get(name), f"{label}.{name}")
            if _is_stale_path(value, live_attributes.get(name)):
                continue
            if name not in live_attributes or value is not live_attributes[name]:
                with _report_errors_at(f"{label}.{name}"):
                    object_graph.set_attribute(instance, name, value)
        for name in live_attributes.keys() & node.get("removed", ()):
            object_graph.delete_attribute(instance, name)
        for name, encoded in node.get("members", {}).items():
            self._restore_in_place(encoded, live_attributes.get(name), f"{label}.{name}")
        if "state" in node:
            self._load_declared_state(instance, self.decode(node["state"], None, label), label)
        return instance

    def _load_declared_state(self, instance: Any, state: Any, label: str) -> None:
        if not type_checks.has_declared_state(instance):
            raise StateError(label, f"was saved by `state_dict`, which a {type(instance).__name__} does not define")
        is_built_in = not type_checks.has_user_state_dict(instance)
        if is_built_in and (different_keys := state.keys() ^ instance.state_dict().keys()):
            raise StateError(label, f"was saved from another type: the keys {sorted(different_keys)} do not match")
        with _report_errors_at(label):
            instance.load_state_dict(state)

    def _restore_in_place(self, encoded: Encoded, live: Any, label: str) -> None:
        """Restore a member of a built-in component, which must keep the objects that its constructor made."""
        if not isinstance(encoded, list) or live is None:
            return
        node = self._state.nodes[encoded[0]]
        if node["kind"] == "built_in" and encoded[0] not in self._restored:
            self._restored[encoded[0]] = live
            self._fill_object(live, node, label)
        elif (value := self.decode(encoded, live, label)) is not live and isinstance(live, Tensor):
            live.detach().copy_(value)

    def _construct_built_in(self, node: Node, live: Any, label: str, register: Register) -> Any:
        is_same_type = type_checks.is_built_in_component(live) and node["type"] in (None, type(live).__name__)
        if is_same_type and (node["type"] is None or node.get("is_in_place")):
            return self._fill_object(register(live), node, label)
        cls = BUILT_IN[node["type"]]
        options = {name: value for name, value in node["options"].items() if name in attrs.fields_dict(cls)}
        component = cls(**self._decode_mapping(options, {}, label))
        return self._fill_object(register(component), node, label)

    def _construct_closure(self, node: Node, live: Any, label: str, register: Register) -> Any:
        candidates = self._resolver.find_code(node["name"])
        if node["index"] >= len(candidates):
            raise ValueError(f"it needs {node['name'].rpartition(':')[2]}, which the run's code does not define")
        code, global_variables = candidates[node["index"]]
        cells = self._decode_mapping(node["cells"], object_graph.get_children(live), label)
        closure = tuple(cells[name] for name in code.co_freevars)
        function = register(types.FunctionType(code, global_variables, closure=closure))
        function.__defaults__, function.__kwdefaults__ = self.decode(node["defaults"], None, label)
        return function

    def _construct_dict(self, node: Node, live: Any, label: str, register: Register) -> Any:
        cls = self._find_class(node, dict)
        result = register(cls.__new__(cls))
        live_items = live if isinstance(live, dict) else {}
        if isinstance(result, defaultdict):
            live_factory = getattr(live, "default_factory", None)
            if "default_factory" not in node and live_factory is None:
                raise ValueError("the default factory of this defaultdict was not stored")
            has_factory = "default_factory" in node
            result.default_factory = (
                self.decode(node["default_factory"], live_factory, label) if has_factory else live_factory
            )
        self._fill_container_attributes(result, node, live, label)
        for encoded_key, encoded in zip(node["items"][::2], node["items"][1::2], strict=True):
            key = self.decode(encoded_key, None, label)
            live_item = live_items.get(key)
            if live_item is None and isinstance(result, defaultdict) and self._lacks_default_factory(encoded):
                live_item = result.default_factory()  # type: ignore[misc]
            result[key] = self.decode(encoded, live_item, f"{label}.{key}")
        return result

    def _lacks_default_factory(self, encoded: Encoded) -> bool:
        node = self._state.nodes[encoded[0]] if isinstance(encoded, list) else {}
        return node.get("class") == get_qualified_name(defaultdict) and "default_factory" not in node

    def _construct_collection(self, node: Node, live: Any, label: str, register: Register) -> Any:
        live_items = object_graph.get_children(live) if isinstance(live, list | tuple | deque) else {}
        items = (
            self.decode(item, live_items.get(str(index)), f"{label}.{index}") if isinstance(item, list) else item
            for index, item in enumerate(node["items"])
        )
        cls = self._find_class(node, (*CONSTRUCTOR_ARGUMENTS, list, deque, tuple, set, frozenset))
        if cls in CONSTRUCTOR_ARGUMENTS:
            return cls(*items)
        if issubclass(cls, tuple | frozenset):
            result = getattr(cls, "_make", cls)(list(items))
        else:
            result = register(cls.__new__(cls))
            base = next(base for base in (deque, list, set) if issubclass(cls, base))
            base.__init__(result, items, *([node["maxlen"]] if base is deque else []))
        self._fill_container_attributes(result, node, live, label)
        return result

    def _fill_container_attributes(self, container: Any, node: Node, live: Any, label: str) -> None:
        live_attributes = getattr(live, "__dict__", {}) if type(live) is type(container) else {}
        if attributes := live_attributes | self._decode_mapping(node.get("attributes", {}), live_attributes, label):
            vars(container).update(attributes)

    def _construct_array(self, node: Node, live: Any) -> np.ndarray:
        result = arrays.join_chunks(node, self._state.chunks)
        # Restore in place only if `live` is a view of MuJoCo or torch memory. Other arrays may be shared constants.
        if not node["is_external"] or not isinstance(live, np.ndarray) or arrays.get_base_array(live).base is None:
            return result
        if live.shape != result.shape or live.dtype != result.dtype or not live.flags.writeable:
            return result
        live[...] = result
        return live

    def _construct_tensor(self, node: Node, live: Any, label: str) -> Tensor:
        tensor = torch.empty(node["shape"], dtype=_parse_torch_dtype(node))
        tensor.view(-1).view(torch.uint8).numpy()[:] = self.decode(node["bytes"], None, label)
        if isinstance(live, nn.Parameter) and live.shape == tensor.shape and self._try_claim(live, node):
            live.detach().copy_(tensor)
            return live
        return _set_tensor_type(tensor, node)

    def _construct_rng(self, node: Node, live: Any, label: str) -> Any:
        state = self.decode(node["state"], None, label)
        cls = self._find_class(node, type_checks.RNG_TYPES)
        is_reusable = self._try_claim(live, node)
        if cls is np.random.Generator:
            bit_generator = _BIT_GENERATORS[state["bit_generator"]]
            is_reusable = is_reusable and type(live.bit_generator) is bit_generator
            rng = live if is_reusable else np.random.Generator(bit_generator(0))
        else:
            rng = live if is_reusable else cls()
        arrays.set_rng_state(rng, state)
        return rng


def _is_unchanged(node: Node, live: Any) -> bool:
    """Return whether `live` already is the value that `node` stands for."""
    if node["kind"] == "stateless":
        return True
    if node["kind"] == "definition":
        return get_qualified_name(live) == node["name"]
    return node["kind"] in ("opaque", "object") and type_checks.is_stateless(live)


def _is_stale_path(value: object, live: object) -> bool:
    """Return whether a stored absolute path no longer exists, as after the run has moved, and `live` replaces it."""
    if not isinstance(value, str | Path) or not isinstance(live, str | Path):
        return False
    return Path(value).is_absolute() and Path(live).is_absolute() and not os.path.lexists(value)


@contextlib.contextmanager
def _report_errors_at(label: str) -> Iterator[None]:
    try:
        yield
    except StateError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise StateError(label, f"cannot be restored: {reason}") from error


def _parse_torch_dtype(node: Node) -> torch.dtype:
    dtype = getattr(torch, node["dtype"].removeprefix("torch."))
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"{node['dtype']} is not a dtype")
    return dtype


def _set_tensor_type(tensor: Tensor, node: Node) -> Tensor:
    """Make a tensor that was read from a file a parameter, or make it require gradients, as the stored one did."""
    if isinstance(tensor, nn.Parameter):
        return tensor
    if node.get("is_parameter"):
        return nn.Parameter(tensor, node["requires_grad"])
    return tensor.requires_grad_() if node.get("requires_grad") else tensor
