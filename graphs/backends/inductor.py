"""Traces functions to FX graphs, and compiles those with Inductor.

This module and `inductor_patches` use private interfaces of torch only in the tuned tier (`tiers.py`). Inductor takes
seconds to import and a cached kernel of that tier does not need it, so both import it inside their functions.
"""

import contextlib
import importlib
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, fx

from graphs.backends import cancellation, tiers
from graphs.backends.compiler_pool import CompilerPool
from graphs.backends.inductor_patches import apply_patches, serial_switch
from graphs.backends.noise_layout import hoist_noise, pin_noise_layout

Kernel = Callable[[list[Tensor]], list[Tensor]]
"""A compiled function from input tensors to output tensors."""
Decompositions = Mapping[Any, Callable[..., Any]]
"""Maps operators to functions that are traced instead. A function returns `NotImplemented` to keep the operator."""

_LIBRARY_FILE = "kernel.so"
_PACKAGE_FILE = "kernel.pt2"
_BUILD_OPTIONS = {
    "fallback_random": True,  # Sample the same random numbers as eager code.
    "pattern_matcher": False,  # It would fuse each matmul with its bias again, at the cost of a copy.
    "reorder_for_locality": False,  # In program order, a network's layers are adjacent and stay in the CPU's cache.
    "reorder_for_peak_memory": False,
    "memory_planning": True,  # One allocation holds all intermediate buffers.
    "cpp.min_chunk_size": 2048,  # A shorter loop is not worth parallelizing.
    "cpp.enable_floating_point_contract_flag": "fast",
    # The remaining options only shorten the build.
    "compile_threads": 1,
    "size_asserts": False,
    "alignment_asserts": False,
    "aot_inductor.enable_line_tables": False,
    "aot_inductor.precompile_headers": False,  # Inductor's own cost as much time as they save over five builds.
}


def trace_function(
    function: Callable[..., list[Tensor]], inputs: Sequence[Tensor]
) -> tuple[fx.GraphModule, list[Tensor]]:
    """Run `function` once on `inputs` and record its tensor operations, including gradients and in-place updates.

    Return the graph and the captured tensors: those that `function` uses besides `inputs`, such as parameters. The
    graph takes them after `inputs`, so that compiled code reads and updates them in place and never has a stale copy.
    Each node's `meta["val"]` has the shapes, strides and dtypes of its result.
    """
    from torch.fx.experimental.proxy_tensor import make_fx

    module = make_fx(function)(*inputs)
    graph = module.graph
    captured: list[Tensor] = []
    placeholders_by_tensor_id: dict[int, fx.Node] = {}
    # The first operation may be erased below, so a temporary placeholder marks the end of the inputs.
    first_operation = next(node for node in graph.nodes if node.op != "placeholder")
    with graph.inserting_before(first_operation):
        end_of_inputs = graph.placeholder("end_of_inputs")
    for node in graph.find_nodes(op="get_attr"):
        tensor = getattr(module, node.target)
        if id(tensor) not in placeholders_by_tensor_id:
            with graph.inserting_before(end_of_inputs):
                placeholders_by_tensor_id[id(tensor)] = graph.placeholder(f"captured_{len(captured)}")
            captured.append(tensor.detach())
            placeholders_by_tensor_id[id(tensor)].meta["val"] = captured[-1]
        node.replace_all_uses_with(placeholders_by_tensor_id[id(tensor)])
        graph.erase_node(node)
    graph.erase_node(end_of_inputs)
    graph.set_codegen(fx.graph.CodeGen())
    return fx.GraphModule({}, graph), captured


def strip_metadata(graph: fx.Graph) -> fx.GraphModule:
    """Clear the metadata of every node of `graph` in place, and return a module that runs the graph."""
    for node in graph.nodes:
        node.meta.clear()
    return fx.GraphModule({}, graph)


def apply_decompositions(
    module: fx.GraphModule, inputs: list[Tensor], decompositions: Decompositions
) -> fx.GraphModule:
    """Trace `module` again on fake `inputs`, with `decompositions` applied.

    In the result, each node's `meta["val"]` is a fake tensor with the shape, strides and dtype of the node's output.
    """
    from torch.fx.experimental.proxy_tensor import make_fx

    with disable_grad_and_autocast():
        function = strip_metadata(pin_noise_layout(module))
        graph = make_fx(function, decomposition_table=decompositions, tracing_mode="fake")(*inputs).graph
    hoist_noise(graph)
    graph.set_codegen(fx.graph.CodeGen())
    return fx.GraphModule(graph.owning_module or {}, graph)


@contextlib.contextmanager
def disable_grad_and_autocast() -> Iterator[None]:
    """Disable autograd, autocast and warnings, for using a traced graph, which contains its own gradients and casts."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False), warnings.catch_warnings(action="ignore"):
        yield


def import_inductor() -> None:
    """Import Inductor's compiler. This is not canceled, because a partial import would break every later build."""
    with cancellation.defer_cancellation():
        importlib.import_module("torch._inductor.compile_fx" if tiers.get_tier() == "tuned" else "torch._inductor")


def build_library(
    module: fx.GraphModule,
    inputs: list[Tensor],
    output_directory: Path,
    *,
    decompositions: Decompositions,
    compiler: str | None,
    threads: int,
    compiler_pool: CompilerPool,
) -> None:
    """Compile the trace `module` with AOTInductor, for tensors with the layouts of `inputs`, into `output_directory`.

    The kernel will run on `threads` threads. The C++ `compiler` may still be running on return: the library is complete
    after `compiler_pool.wait(output_directory)`.
    """
    from torch._inductor import list_options

    options = _BUILD_OPTIONS | {"cpp.cxx": (compiler,), "cpp.threads": threads}
    known_names = list_options()
    options = {name: value for name, value in options.items() if name in known_names}
    # On a machine that has the CUDA toolkit but no GPU, this logger warns even in a CPU build.
    logger = logging.getLogger("torch.utils.cpp_extension")
    with disable_grad_and_autocast(), mock.patch.object(logger, "disabled", True):
        if tiers.get_tier() == "portable":
            graph = apply_decompositions(module, inputs, decompositions).graph
            _build_package(strip_metadata(graph), inputs, output_directory, options)
        else:
            graph = pin_noise_layout(module)
            hoist_noise(graph)
            with apply_patches(decompositions, compiler_pool):
                _build_shared_library(strip_metadata(graph), inputs, output_directory, options)


def _build_package(
    module: fx.GraphModule, inputs: list[Tensor], output_directory: Path, options: dict[str, Any]
) -> None:
    """Write an AOTInductor package. The compiler runs in Inductor's own directory, so any output path is safe."""
    from torch._inductor import aoti_compile_and_package

    program = torch.export.export(module, tuple(inputs))
    aoti_compile_and_package(program, package_path=str(output_directory / _PACKAGE_FILE), inductor_configs=options)


def _build_shared_library(
    module: fx.GraphModule, inputs: list[Tensor], output_directory: Path, options: dict[str, Any]
) -> None:
    """Write only the shared library of a package, without the cost of `torch.export`."""
    from torch._inductor import aot_compile

    options = options | {"aot_inductor.output_path": str(output_directory / _LIBRARY_FILE)}
    aot_compile(module, tuple(inputs), options=options)


def load_library(directory: Path) -> Kernel:
    """Load the kernel that `build_library` wrote to `directory`."""
    if tiers.get_tier() == "portable":
        from torch._inductor import aoti_load_package

        run_package = aoti_load_package(str(directory / _PACKAGE_FILE))
        return lambda tensors: list(run_package(*tensors))
    runner = torch._C._aoti.AOTIModelContainerRunnerCpu(str(directory / _LIBRARY_FILE), 1)
    serial_switch.connect_serial_flag(directory / _LIBRARY_FILE)
    return runner.run


def make_layout_guard(tensors: list[Tensor]) -> Callable[..., bool]:
    """Return a predicate that tests whether its arguments have the shapes, strides and dtypes of `tensors`.

    It must be called with as many tensors. The tuned tier's is implemented in C++, and is several times faster.
    """
    if tiers.get_tier() == "portable":
        layouts = _list_layouts(tensors)
        return lambda *arguments: _list_layouts(arguments) == layouts
    guards: Any = torch._C._dynamo.guards
    return guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


def _list_layouts(tensors: Sequence[Tensor]) -> list[tuple[object, ...]]:
    return [(tensor.shape, tensor.stride(), tensor.dtype, tensor.device) for tensor in tensors]


def force_row_major(matrix: Tensor) -> Tensor:
    """Return `matrix` in row-major layout. In the tuned tier, Inductor cannot remove the copy."""
    if matrix.is_contiguous() or tiers.get_tier() == "portable":
        return matrix.contiguous()
    from torch._inductor import inductor_prims

    return inductor_prims.force_stride_order(matrix, (matrix.shape[1], 1))


def multiply_with_onednn(left: Tensor, right: Tensor) -> Tensor:
    """Return the matmul of the matrices `left` and `right`, computed by oneDNN."""
    return torch.ops.mkldnn._linear_pointwise(left, right.t(), None, "none", [], "")
