"""Running an env's tensor code as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from components.trees import Tree, map_tree, zip_leaves


class CudaGraphRunner:
    """Runs one function eagerly in its first call, and as a CUDA graph afterwards.

    The function must not synchronize, must keep its state in tensors that it modifies in place, and takes inputs of
    constant shapes and dtypes. It may sample with `generator`. No later call modifies a result.
    """

    def __init__(self, device: torch.device, generator: torch.Generator) -> None:
        self._device = device
        self._generator = generator
        self._is_warmed_up = False
        self._graph: torch.cuda.CUDAGraph | None = None
        self._static_inputs: Tree = ()
        self._static_outputs: Tree = None

    def run(self, function: Callable[..., Any], *inputs: Tree) -> Any:
        """Return `function(*inputs)`. Every call must pass the same `function`."""
        if not self._is_warmed_up:
            self._is_warmed_up = True
            return function(*inputs)
        if self._graph is None:
            self._graph = self._capture(function, inputs)
        for static_input, value in zip_leaves(self._static_inputs, inputs):
            static_input.copy_(value)
        self._graph.replay()
        return None if self._static_outputs is None else map_tree(Tensor.clone, self._static_outputs)

    def _capture(self, function: Callable[..., Any], inputs: Tree) -> torch.cuda.CUDAGraph:
        self._static_inputs = map_tree(Tensor.clone, inputs)
        graph = torch.cuda.CUDAGraph()
        if torch.__version__ < "2.16":  # Later versions register a generator when the capture first uses it.
            graph.register_generator_state(self._generator)
        with torch.cuda.device(self._device), torch.cuda.graph(graph, stream=torch.cuda.Stream(self._device)):
            self._static_outputs = function(*self._static_inputs)
        return graph
