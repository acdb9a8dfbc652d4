"""Finding what has changed in some components since they were constructed."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

import attrs
from torch import Tensor, nn

from components.envs.adapters.mujoco import is_simulation
from components.introspection import collect_named_tensors
from components.serialization import object_graph, type_checks
from components.serialization.names import NameResolver
from components.serialization.object_graph import ObjectPath
from components.serialization.serializer import Serializer
from components.serialization.shared_variables import find_shared_variables
from components.serialization.state import SerializedState, StateError
from components.trees import list_leaves

Digest = str | None
"""None is for a value that cannot be saved or that is random. It never counts as unchanged."""


@attrs.define(eq=False)
class _ObjectRecord:
    instance: Any
    digests: dict[str, Digest]
    """Those of its attributes, after construction."""


class InitialState:
    """Digests of the attributes of newly constructed components, from which their state is saved as a difference.

    An attribute is *constant* if its constructor gives it the same value under any seed, and nothing has changed it
    since. It is then an option or derives from options, so it is not saved and always comes from the spec.
    """

    def __init__(self, roots: Mapping[str, object]) -> None:
        self._roots = roots
        self._values = dict(object_graph.iterate_values(roots))
        self._resolver = NameResolver(list(self._values.values()))
        self._paths = {id(value): path for path, value in self._values.items()}
        self._references = {
            id(value): path for path, value in self._values.items() if len(path) == 1 or _has_identity(value)
        }
        weight_names = self._get_weight_names()
        self._records: dict[ObjectPath, _ObjectRecord] = {}
        self._tensor_digests: dict[str, Digest] = {}
        for path, value in self._values.items():
            if len(path) == 1 or object_graph.has_attributes(value):
                self._record_object(path, value, weight_names)
        self._variables = find_shared_variables(self._values.values())
        self._variable_digests = {name: self._digest_variable(name) for name in self._variables}

    def _digest_variable(self, name: str) -> Digest:
        """A value that cannot be saved, such as a log writer, counts by its class."""
        return compute_digest(self._variables[name].get(), Serializer(self._references))

    def _record_object(self, path: ObjectPath, instance: object, weight_names: Mapping[int, str]) -> None:
        attributes = object_graph.get_state_attributes(instance)
        digests = {name: self._compute_digest(value, weight_names) for name, value in attributes.items()}
        self._records[path] = _ObjectRecord(instance, digests)
        if not type_checks.is_user_defined(type(instance)):
            return
        for leaf in list_leaves(attributes):
            if id(leaf) in weight_names and not isinstance(leaf, nn.Parameter):
                self._tensor_digests[weight_names[id(leaf)]] = self._compute_digest(leaf, {})

    def exclude_random_values(self, other: InitialState) -> None:
        """Stop treating as constant whatever differs in `other`, the same components constructed with another seed."""
        for path, value in self._values.items():
            if path not in other._values or type(other._values[path]).__qualname__ != type(value).__qualname__:
                self._records.pop(path, None)
                self._references.pop(id(value), None)
                self._paths.pop(id(value), None)
        for path, record in self._records.items():
            _clear_different_digests(record.digests, other._records[path].digests)
        _clear_different_digests(self._tensor_digests, other._tensor_digests)

    def serialize_changes(
        self,
        root_names: Collection[str],
        with_built_in_state: bool = True,
        values: Mapping[str, object] | None = None,
        with_shared_variables: bool = True,
    ) -> SerializedState:
        """Return all but the weights that the roots `root_names` need to be restored, or raise `StateError`.

        Without `with_built_in_state`, built-in memories are left out, which makes it a quick check of users' state.
        `values` are stored by name, as are the changed globals and class attributes if `with_shared_variables`.
        """
        weights = collect_named_tensors(self._roots)
        weight_names = {id(tensor): name for name, tensor in weights.items()}
        references = dict(self._references)
        updates = []
        for path, record in self._records.items():
            if path[0] not in root_names:
                continue
            attributes = object_graph.get_state_attributes(record.instance)
            changed = {}
            for name, value in attributes.items():
                if not self._is_constant(value, record.digests.get(name), weight_names):
                    changed[name] = value
                elif id(value) in self._paths:  # A changed attribute may refer to this constant.
                    references[id(value)] = self._paths[id(value)]
            updates.append((path, record.instance, changed, record.digests.keys() - attributes.keys()))
        serializer = Serializer(references, weight_names, self._resolver)
        for path, instance, changed, removed_names in updates:
            if not with_built_in_state and type_checks.is_built_in_component(instance):
                continue
            if changed or removed_names or type_checks.has_declared_state(instance):
                serializer.add_object(path, instance, changed, removed_names)
        for name, value in (values or {}).items():
            serializer.add_value(name, value)
        for name, digest in self._variable_digests.items():
            if with_shared_variables and self._digest_variable(name) != digest:
                serializer.add_value(name, self._variables[name].get())
        serializer.state.constant_tensors = [
            name for name, digest in self._tensor_digests.items() if self._is_constant(weights.get(name), digest, {})
        ]
        return serializer.state

    def _get_weight_names(self) -> dict[int, str]:
        return {id(tensor): name for name, tensor in collect_named_tensors(self._roots).items()}

    def _is_constant(self, value: object, initial_digest: Digest, weight_names: Mapping[int, str]) -> bool:
        return initial_digest is not None and initial_digest == self._compute_digest(value, weight_names)

    def _compute_digest(self, value: object, weight_names: Mapping[int, str]) -> Digest:
        """Objects that have a record of their own count by their path, and weights by their name and shape."""
        return compute_digest(value, Serializer(self._references, weight_names, self._resolver))


def compute_digest(value: object, serializer: Serializer | None = None) -> Digest:
    """Return a digest of `value` as the empty `serializer` encodes it, or None if that raises `StateError`."""
    if type(value) in type_checks.SCALAR_TYPES:
        return repr(value)
    serializer = serializer or Serializer()
    try:
        serializer.encode(value, "")
    except StateError:
        return None
    digest = hashlib.sha256(json.dumps(serializer.state.nodes).encode())
    for chunk in serializer.state.chunks.values():
        digest.update(chunk.data)
    return digest.hexdigest()


def _has_identity(value: object) -> bool:
    """Return whether a stored value must refer to this very object, as opposed to an equal one."""
    if isinstance(value, Tensor) or type_checks.is_bound_method(value) or is_simulation(value):
        return False
    return type_checks.is_definition(value) or type_checks.is_stateless(value) or object_graph.has_attributes(value)


def _clear_different_digests(digests: dict[str, Digest], other_digests: Mapping[str, Digest]) -> None:
    for name, digest in digests.items():
        if other_digests.get(name) != digest:
            digests[name] = None
