"""Moving the tensors of a graph that was built on the CPU to its device."""

from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

from components.serialization import object_graph
from graphs.assembly.graph import Graph
from graphs.ir.nodes import Constant, list_calls
from graphs.runtime.device_context import CPU


def move_to_device(graph: Graph) -> None:
    """Move the tensors that the components and probes of `graph` hold to `graph.device`, in place.

    Each keeps its identity, and the memory that it shares with other tensors. One that shares memory with a NumPy array
    of a component stays on the CPU, so that a write to either still changes the other.
    """
    if graph.device == CPU:
        return
    calls = [call for event in graph.events.values() for call in list_calls(event.body)]
    roots = {
        "components": graph.components,
        "probes": [mode.probes for mode in graph.modes.values()],
        "arguments": [operand.value for call in calls for operand in call.operands if isinstance(operand, Constant)],
    }
    values = [value for _, value in object_graph.iterate_values(roots, _get_members)]
    array_addresses = [value.ctypes.data for value in values if isinstance(value, np.ndarray)]
    # A storage is identified by its address, so it must stay alive until all its tensors are moved.
    device_copies: dict[tuple[int, torch.dtype], tuple[torch.UntypedStorage, Tensor]] = {}
    for tensor in values:
        if not isinstance(tensor, Tensor) or not tensor.is_cpu:
            continue
        if nn.parameter.is_lazy(tensor) or tensor.layout is not torch.strided:
            tensor.data = tensor.data.to(graph.device)
            continue
        storage = tensor.untyped_storage()
        if any(0 <= address - storage.data_ptr() < storage.nbytes() for address in array_addresses):
            continue
        key = storage.data_ptr(), tensor.dtype
        if key not in device_copies:
            elements = tensor.detach().as_strided((storage.nbytes() // tensor.itemsize,), (1,), 0)
            device_copies[key] = storage, elements.to(graph.device)
        _, device_elements = device_copies[key]
        tensor.data = device_elements.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _get_members(value: Any) -> dict[str, Any]:
    if isinstance(value, gymnasium.Env | gymnasium.vector.VectorEnv | gymnasium.Space):
        return {}
    if isinstance(value, dict):
        return {str(index): item for index, item in enumerate(value.values())}
    if object_graph.has_attributes(value):
        return object_graph.get_all_attributes(value)
    return object_graph.get_children(value)
