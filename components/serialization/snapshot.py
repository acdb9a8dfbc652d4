"""Undoing, in memory, whatever happens to some components."""

import array
import copy
import functools
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from components.protocols import StateDict, Stateful
from components.serialization import arrays, object_graph, type_checks
from components.serialization.initial_state import Digest, compute_digest
from components.serialization.reachability import Binding
from components.serialization.shared_variables import find_shared_variables


class Snapshot:
    """A copy of the state under `roots`, with the globals and class attributes that their code names.

    `restore` writes it back in place, so every object keeps its identity.
    """

    def __init__(self, roots: Mapping[str, object]) -> None:
        values = [value for _, value in object_graph.iterate_values(roots, _get_mutable_children)]
        variables = find_shared_variables(values)
        shared_values = {name: variable.get() for name, variable in variables.items()}
        values += [value for _, value in object_graph.iterate_values(shared_values, _get_mutable_children)]
        self._restorers = [restorer for value in values for restorer in capture_contents(value)]
        self._restorers += [functools.partial(_rebind, variables[name], shared_values[name]) for name in variables]
        self._restorers += [
            _capture_declared_state(value)
            for value in values
            if object_graph.has_attributes(value) and type_checks.has_user_state_dict(value)
        ]

    @torch.no_grad()
    def restore(self) -> None:
        """Undo all changes since the snapshot was taken."""
        for restorer in self._restorers:
            restorer()


def _get_mutable_children(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {str(index): item for index, item in enumerate(value.values())}
    if not object_graph.has_attributes(value):
        return object_graph.get_children(value)
    # An `unsaved` object of a library, such as a log writer with its own thread, cannot be rolled back safely.
    unsaved_names = object_graph.get_unsaved_names(type(value))
    return {
        name: child
        for name, child in object_graph.get_all_attributes(value).items()
        if not (name in unsaved_names or type_checks.has_user_state_dict(value))
        or not object_graph.has_attributes(child)
        or isinstance(child, nn.Module)
        or type_checks.get_package(type(child)) == type_checks.get_package(type(value))
    }


def capture_contents(value: Any) -> Iterator[Callable[[], None]]:
    """Yield the functions that restore the direct contents of `value`."""
    if type_checks.is_stateless(value):
        return
    if isinstance(value, Tensor) and value.layout is not torch.strided:
        yield functools.partial(_restore_sparse_tensor, value, value.detach().clone())
    elif isinstance(value, Tensor) and not nn.parameter.is_lazy(value):
        yield functools.partial(_restore_tensor, value, value.detach(), value.detach().clone())
    elif isinstance(value, np.ndarray) and value.flags.writeable:
        yield functools.partial(np.copyto, value, value.copy())
    elif isinstance(value, type_checks.RNG_TYPES):
        yield functools.partial(arrays.set_rng_state, value, arrays.get_rng_state(value))
    elif isinstance(value, dict):
        yield functools.partial(_restore_dict, value, list(value.items()))
    elif isinstance(value, set):
        yield functools.partial(_restore_set, value, list(value))
    elif isinstance(value, list | deque | bytearray | array.array):
        yield functools.partial(_restore_sequence, value, list(value))
    elif object_graph.has_attributes(value):
        yield functools.partial(_restore_attributes, value, object_graph.get_all_attributes(value))


def _rebind(variable: Binding, saved: object) -> None:
    if variable.get() is not saved:
        variable.set(saved)


def _capture_declared_state(instance: Stateful) -> Callable[[], None]:
    state = instance.state_dict()
    # The copy may have another digest, since it turns array views into arrays.
    return functools.partial(_restore_declared_state, instance, copy.deepcopy(state), compute_digest(state))


def _restore_declared_state(instance: Stateful, state: StateDict, digest: Digest) -> None:
    # Loading rebinds attributes, which invalidates kernels, so it is skipped if reflection has restored everything.
    if digest is None or digest != compute_digest(instance.state_dict()):
        instance.load_state_dict(state)


def _restore_tensor(tensor: Tensor, alias: Tensor, saved: Tensor) -> None:
    """`alias` has the original storage, which kernels refer to, and which assigning to `tensor.data` replaces."""
    if tensor.shape != alias.shape or tensor.data_ptr() != alias.data_ptr():
        tensor.data = alias
    if not torch.equal(tensor, saved):  # An expanded tensor cannot be written to.
        tensor.copy_(saved)


def _restore_sparse_tensor(tensor: Tensor, saved: Tensor) -> None:
    tensor.copy_(saved)


def _restore_dict(mapping: dict[Any, Any], items: list[tuple[Any, Any]]) -> None:
    mapping.clear()
    for key, value in items:  # `Counter.update` would add.
        mapping[key] = value


def _restore_set(elements: set[Any], saved: list[Any]) -> None:
    if elements != set(saved):  # Refilling a set can change its iteration order.
        elements.clear()
        elements.update(saved)


def _restore_sequence(sequence: Any, items: list[Any]) -> None:
    if len(sequence) != len(items) or isinstance(sequence, deque):
        sequence.clear()
        sequence.extend(items)
    else:  # A buffer that NumPy views cannot be resized.
        for index, item in enumerate(items):
            sequence[index] = item


def _restore_attributes(instance: object, saved: Mapping[str, Any]) -> None:
    attributes = object_graph.get_all_attributes(instance)
    for name in attributes.keys() - saved.keys():
        object_graph.delete_attribute(instance, name)
    for name, value in saved.items():
        if name not in attributes or attributes[name] is not value:
            object_graph.set_attribute(instance, name, value)
