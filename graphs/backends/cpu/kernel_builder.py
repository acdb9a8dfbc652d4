"""Builds traced graphs into entries of the kernel cache."""

import platform
from pathlib import Path

import attrs
from torch import Tensor, fx

from graphs.backends import inductor, kernel_cache, tiers
from graphs.backends.compiler_pool import CompilerPool, get_compiler_version
from graphs.backends.cpu.autotune import use_threads
from graphs.backends.cpu.matmul_dispatch import make_matmul_decompositions
from graphs.backends.cpu.pointwise_decompositions import POINTWISE_DECOMPOSITIONS
from graphs.backends.cpu.scalar_lifting import lift_scalars
from graphs.backends.cpu.verification import verify_kernel
from graphs.backends.inductor_patches import brgemm


@attrs.frozen(eq=False)
class KernelRequest:
    """A traced region of the event `event_name`, and the cache entry of its kernel."""

    event_name: str
    module: fx.GraphModule
    """The trace, which is the reference for the kernel's results."""
    arguments: list[Tensor]
    """Example arguments of `module`."""
    lifted_module: fx.GraphModule
    """The graph to compile. It takes `arguments`, then `scalars`."""
    scalars: list[Tensor]
    """The numbers in `module`, which are not part of the kernel."""
    entry_path: Path

    @property
    def node_count(self) -> int:
        """The size of the trace, to which the time of its build is about proportional."""
        return len(self.module.graph.nodes)


@attrs.frozen
class KernelBuilder:
    """The settings of a CPU build, from which both a kernel's code and its cache key follow."""

    compiler: str | None
    """The command of the C++ compiler; None if there is none, and every build fails."""
    threads: int
    """The number of threads that the kernels run on."""
    onednn_threshold: int | None
    """The number of multiply-adds from which float32 matmuls use oneDNN's microkernel; None if they never do."""

    def create_request(self, event_name: str, module: fx.GraphModule, arguments: list[Tensor]) -> KernelRequest:
        """Return the request for `module` called on tensors with the layouts of `arguments`."""
        lifted_module, scalars = lift_scalars(module)
        layouts = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in arguments + scalars]
        settings = (tiers.get_tier(), self.threads, self.onednn_threshold, brgemm.supports_bfloat16())
        toolchain = (self.compiler and get_compiler_version(self.compiler), platform.libc_ver())
        entry_path = kernel_cache.get_entry_path(f"{lifted_module.code} {layouts} {settings} {toolchain}")
        return KernelRequest(event_name, module, arguments, lifted_module, scalars, entry_path)

    def start_build(self, request: KernelRequest, output_directory: Path, compiler_pool: CompilerPool) -> None:
        """Generate the code of `request`. Its library is in `output_directory` once `compiler_pool` has finished it."""
        inductor.import_inductor()
        matmul_decompositions = make_matmul_decompositions(self.onednn_threshold, self.threads)
        inductor.build_library(
            request.lifted_module,
            request.arguments + request.scalars,
            output_directory,
            decompositions={**matmul_decompositions, **POINTWISE_DECOMPOSITIONS},
            compiler=self.compiler,
            threads=self.threads,
            compiler_pool=compiler_pool,
        )

    def verify_library(self, request: KernelRequest, directory: Path) -> None:
        """Raise `KernelMismatchError` if the library in `directory` and the trace of `request` disagree."""
        run_library = inductor.load_library(directory)
        with use_threads(self.threads):
            verify_kernel(lambda tensors: run_library(tensors + request.scalars), request.module, request.arguments)
