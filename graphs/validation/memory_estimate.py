"""Estimating the memory that a graph's networks need, before allocating the large tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from components.memory_limits import require_memory
from graphs.assembly.graph import Graph
from graphs.errors import SpecError

_FACTORY_FUNCTIONS = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.eye)
_MAX_ALLOCATED_ELEMENTS = 2**22
_TENSOR_COPY_COUNT = 3
"""A run stores each tensor in the dry-run graph, in the training graph, and as a gradient or a checkpoint's copy."""


class _MetaDeviceMode(TorchFunctionMode):
    """Creates large tensors on the meta device. Tensors derived from them, such as optimizer state, follow."""

    def __init__(self) -> None:
        super().__init__()
        self.used_meta_device = False

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORY_FUNCTIONS and _count_elements(func, args) > _MAX_ALLOCATED_ELEMENTS:
            self.used_meta_device = True
            kwargs = kwargs | {"device": "meta"}
        return func(*args, **kwargs)


def _count_elements(factory: Callable[..., Any], args: Sequence[Any]) -> int:
    """Return the number of elements in `factory(*args)`, whose shape is one sequence or separate integers."""
    shape = args[0] if args and not isinstance(args[0], int) else args
    if factory is torch.eye and len(shape) == 1:
        return shape[0] ** 2
    return math.prod(shape)


def build_within_memory_limit(build_graph: Callable[[], Graph]) -> Graph:
    """Return the result of `build_graph`, or raise `SpecError` if training it would need more than the total memory.

    A graph with large tensors is built twice: first with those on the meta device, to measure them.
    """
    mode = _MetaDeviceMode()
    try:
        with mode:
            graph = build_graph()
    except SpecError:
        if not mode.used_meta_device:
            raise
        # A constructor may have failed only because it reads the values of a large tensor.
        return build_graph()
    if not mode.used_meta_device:
        return graph
    validate_memory_requirement(graph)
    return build_graph()


def validate_memory_requirement(graph: Graph, device: torch.device | None = None) -> None:
    """Raise `SpecError` if training the networks of `graph` needs more than the memory of `device`, or the host's."""
    byte_counts = {path: tensor.numel() * tensor.element_size() for path, tensor in graph.tensors.items()}
    largest_path = max(byte_counts, key=byte_counts.__getitem__, default="")
    required_bytes = _TENSOR_COPY_COUNT * sum(byte_counts.values())
    try:
        hint = f"make them smaller, first of all '{largest_path}'"
        require_memory("training these networks", required_bytes, hint, device)
    except ValueError as error:
        enclosing_entries = [entry for path, entry in graph.entries.items() if largest_path.startswith(f"{path}.")]
        node = enclosing_entries[-1] if enclosing_entries else graph.spec.tree
        raise node.make_error(str(error)) from None
