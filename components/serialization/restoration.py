"""Restoring components from their weights and the rest of their state, strictly."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

import torch
from torch import Tensor, nn

from components.introspection import collect_named_tensors, walk_components
from components.serialization import object_graph, type_checks
from components.serialization.deserializer import Deserializer
from components.serialization.shared_variables import find_shared_variables
from components.serialization.state import SerializedState, StateError


def restore_components(
    roots: Mapping[str, object],
    weights: Mapping[str, Tensor],
    states: Sequence[SerializedState],
    *,
    collect_tensors: Callable[[], Mapping[str, Tensor]] | None = None,
    skipped_attributes: Mapping[str, Collection[str]] | None = None,
) -> None:
    """Restore newly constructed components, by path, from `weights` and `states`, or raise `StateError`.

    `collect_tensors` returns the tensors to restore, by default all under `roots`. `skipped_attributes` lists, by
    root, the attributes to leave as they are.
    """
    collect_tensors = collect_tensors or functools.partial(collect_named_tensors, roots)
    live_tensors = collect_tensors()
    # A tensor that was created or reshaped after construction has no live one to be copied into.
    referenced_tensors = {
        name: live_tensors[name] if _can_hold(live_tensors.get(name), tensor) else tensor
        for name, tensor in weights.items()
    }
    constant_names = {name for state in states for name in state.constant_tensors or ()}
    # A user's `load_state_dict` may read or copy the tensors that it is given, so they need their values first.
    referenced_names = {node["name"] for state in states for node in state.nodes if node["kind"] == "weight"}
    for name in (referenced_names & weights.keys()) - constant_names:
        if referenced_tensors[name].shape == weights[name].shape:
            referenced_tensors[name].detach().copy_(weights[name])
    variables = find_shared_variables(value for _, value in object_graph.iterate_values(roots))
    for state in states:
        deserializer = Deserializer(state, roots, referenced_tensors)
        for update in state.objects:
            deserializer.apply_update(update, (skipped_attributes or {}).get(".".join(update["path"]), ()))
        for name, variable in variables.items():
            if name in state.values:
                variable.set(deserializer.decode(state.values[name], variable.get(), name))
    restored_tensors = collect_tensors()
    # A user's own `load_state_dict` decides which of its tensors exist.
    lenient_prefixes = tuple(
        f"{path}." for path, component in walk_components(roots) if type_checks.has_user_state_dict(component)
    )

    def select_tensors(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in tensors.items()
            if name not in constant_names
            and (not name.startswith(lenient_prefixes) or _is_same_parameter(name, weights, restored_tensors))
        }

    load_weights(select_tensors(weights), select_tensors(restored_tensors))


def _is_same_parameter(name: str, weights: Mapping[str, Tensor], live_tensors: Mapping[str, Tensor]) -> bool:
    return name in weights and isinstance(live_tensors.get(name), nn.Parameter)


def _can_hold(live: Tensor | None, stored: Tensor) -> bool:
    if live is None or nn.parameter.is_lazy(live):
        return False
    # Optimizers refer to parameters, so one is never replaced. A different shape is then reported as an error.
    return isinstance(live, nn.Parameter) or (live.shape == stored.shape and live.dtype == stored.dtype)


@torch.no_grad()
def load_weights(weights: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> None:
    """Copy `weights` into `tensors` in place. Raise `StateError` first, unless all names and shapes match."""
    for name, tensor in tensors.items():
        if name not in weights:
            raise StateError(name, "is not in the checkpoint, which was trained with other components")
        if weights[name].shape != tensor.shape:
            shapes = f"{list(weights[name].shape)} in the checkpoint, but {list(tensor.shape)} here"
            raise StateError(name, f"is {shapes}; use the same spaces and layer sizes")
    if unexpected_names := sorted(weights.keys() - tensors.keys()):
        raise StateError(unexpected_names[0], "is in the checkpoint, but not in this spec; use the same components")
    for name, tensor in tensors.items():
        tensor.copy_(weights[name])
