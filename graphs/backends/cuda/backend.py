"""The backend that runs each region as one CUDA graph."""

import contextlib
import copy
import importlib.util
import itertools
from collections.abc import Callable, Iterator

import attrs
import torch
from torch import Tensor, fx

from graphs.assembly.graph import Graph
from graphs.backends import cancellation, inductor
from graphs.backends.compiled_regions import preserve_staged_state
from graphs.backends.cpu.backend import find_compiler, pause_garbage_collection
from graphs.backends.cuda.rewriting import find_literals, rewrite_for_capture
from graphs.backends.inductor import Kernel
from graphs.backends.protocol import Backend, LogFunction
from graphs.errors import describe_exception

_MIN_FUSED_OPERATIONS = 200
"""A shorter region is captured as it was traced. Fusing its kernels takes seconds, and saves only microseconds."""
_INDUCTOR_OPTIONS = {
    "fallback_random": True,  # Sample the same random numbers as eager code.
    "deterministic": True,  # Timing would otherwise select the order of summation.
}

RegionFunction = Callable[..., list[Tensor]]


@contextlib.contextmanager
def configure_cuda(device: torch.device) -> Iterator[None]:
    """Make `device` the current GPU, and make convolutions deterministic and of full float32 precision, until exit."""
    with torch.cuda.device(device), torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def can_fuse() -> bool:
    """Return whether Inductor can build GPU kernels here, for which it needs Triton and a compiler."""
    return importlib.util.find_spec("triton") is not None and find_compiler() is not None


def fuse_operations(module: fx.GraphModule, arguments: list[Tensor]) -> RegionFunction:
    """Compile `module` just in time for the device of `arguments`. Inductor keeps the result in its own cache."""
    inductor.import_inductor()
    return torch._inductor.compile(copy.deepcopy(module), [*arguments], options=_INDUCTOR_OPTIONS)


class CudaBackend(Backend):
    """Runs each region of `graph` as one CUDA graph, on the current GPU. If it `fuses`, Inductor compiles long ones."""

    compiles_all_regions = True

    def __init__(self, graph: Graph, log: LogFunction, fuses: bool = True) -> None:
        super().__init__(log)
        self._graph = graph
        self._fuses = fuses
        self._capture_stream = torch.cuda.Stream()
        # Destroying a graph frees the cuBLAS workspace of its stream, which the graphs of later phases also use.
        self._cuda_graphs: list[torch.cuda.CUDAGraph] = []

    def create_kernel(
        self, event_name: str, module: fx.GraphModule, inputs: list[Tensor], captured: list[Tensor], /
    ) -> Kernel:
        """Capture `module`. See `Backend.create_kernel`. Raise `RuntimeError` if one of its operations synchronizes."""
        device = self._graph.device
        with _suspend_function_modes(), inductor.disable_grad_and_autocast(), torch.autocast("cuda", enabled=False):
            input_buffers = [tensor.to(device, copy=True) for tensor in inputs]
            device_tensors = [tensor.to(device) for tensor in captured]
            arguments = input_buffers + device_tensors
            # A tensor that stays on the host, such as a global, may change, so it is uploaded like an input.
            literal_flags = find_literals(module)[len(inputs) :]
            upload_flags = [tensor.is_cpu and not flag for tensor, flag in zip(captured, literal_flags, strict=True)]
            host_tensors = list(itertools.compress(captured, upload_flags))
            buffers = [*input_buffers, *itertools.compress(device_tensors, upload_flags)]

            module = rewrite_for_capture(module, device)
            versions = [buffer._version for buffer in buffers]
            with self._run_trial(), _reject_synchronization():
                module(*arguments)
            modified_indices = [index for index, buffer in enumerate(buffers) if buffer._version != versions[index]]

            function = self._fuse(event_name, module, arguments)
            cuda_graph = torch.cuda.CUDAGraph()
            self._cuda_graphs.append(cuda_graph)
            capture = torch.cuda.graph(cuda_graph, stream=self._capture_stream, capture_error_mode="thread_local")
            with pause_garbage_collection(), capture:  # A finalizer that frees GPU memory would invalidate it.
                outputs = list(function(*arguments))
        return _CapturedRegion(cuda_graph, buffers, host_tensors, modified_indices, outputs, function, arguments).launch

    def _fuse(self, event_name: str, module: fx.GraphModule, arguments: list[Tensor]) -> RegionFunction:
        """Return `module` compiled by Inductor and warmed up, or as it is if it is short or its build fails."""
        operation_count = sum(node.op == "call_function" for node in module.graph.nodes)
        if not self._fuses or operation_count < _MIN_FUSED_OPERATIONS:
            return module
        self.log(f"compiling '{event_name}' for {self._graph.device}")
        try:
            with cancellation.allow_cancellation(self.log):
                function = fuse_operations(module, arguments)
                with self._run_trial():
                    function(*arguments)  # Triton kernels load and autotune in their first call.
        except Exception as error:
            reason = describe_exception(error).strip().partition("\n")[0]
            self.record_fallback(f"part of '{event_name}' is not fused, and is slower: {reason}")
            return module
        return function

    @contextlib.contextmanager
    def _run_trial(self) -> Iterator[None]:
        """Run on the stream of the capture, so that libraries allocate their workspaces for it beforehand."""
        with preserve_staged_state(self._graph):
            self._capture_stream.wait_stream(torch.cuda.current_stream())
            try:
                with torch.cuda.stream(self._capture_stream):
                    yield
            finally:
                torch.cuda.current_stream().wait_stream(self._capture_stream)


@attrs.frozen(eq=False)
class _CapturedRegion:
    cuda_graph: torch.cuda.CUDAGraph
    buffers: list[Tensor]
    """The graph reads the region's inputs, and then `host_tensors`, from these."""
    host_tensors: list[Tensor]
    modified_indices: list[int]
    """The `buffers` that the graph modifies in place."""
    outputs: list[Tensor]
    # The CUDA graph holds only raw pointers to the code and the memory of these two, so they must be kept alive.
    function: RegionFunction
    arguments: list[Tensor]

    @torch.no_grad()
    def launch(self, inputs: list[Tensor]) -> list[Tensor]:
        """Launch the graph on `inputs`, and return copies of its outputs, which the next launch overwrites."""
        sources = inputs + self.host_tensors
        for buffer, source in zip(self.buffers, sources, strict=True):
            buffer.copy_(source, non_blocking=True)
        self.cuda_graph.replay()
        for index in self.modified_indices:
            sources[index].copy_(self.buffers[index])
        return [output.clone() for output in self.outputs]


@contextlib.contextmanager
def _suspend_function_modes() -> Iterator[None]:
    """Leave `use_device` until exit, because Inductor expects the CPU as the default device."""
    with contextlib.ExitStack() as stack:
        for _ in range(torch._C._len_torch_function_stack()):
            stack.enter_context(torch.overrides._pop_mode_temporarily())
        yield


@contextlib.contextmanager
def _reject_synchronization() -> Iterator[None]:
    """Make every operation that waits for the GPU, and so cannot be captured, raise an error until exit."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
