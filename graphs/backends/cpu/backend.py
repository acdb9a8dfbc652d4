"""The backends that compile regions to shared libraries for the CPU."""

import contextlib
import functools
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Literal

from torch import Tensor, fx

from graphs.backends import cancellation, inductor, kernel_cache
from graphs.backends.compiler_pool import get_compiler_version
from graphs.backends.cpu import autotune
from graphs.backends.cpu.build_queue import BuildQueue
from graphs.backends.cpu.kernel_builder import KernelBuilder, KernelRequest
from graphs.backends.inductor import Kernel
from graphs.backends.protocol import Backend, LogFunction

RequestFinder = Callable[[KernelBuilder], list[KernelRequest]]
"""Returns kernels that will be needed later."""


def find_compiler() -> str | None:
    """Return the C++ compiler: `$CXX` if it is set, or else g++ or clang++. Return None if it cannot be run."""
    if sys.platform == "win32":  # Inductor supports only MSVC there, and the build uses GCC's options.
        return None
    candidates = ["clang++", "g++"] if sys.platform == "darwin" else ["g++", "clang++"]
    if configured_compiler := os.environ.get("CXX"):
        candidates = [configured_compiler]
    return next((compiler for compiler in candidates if get_compiler_version(compiler) is not None), None)


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector until exit. It takes a tenth of a build, which keeps most of its objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This moves the new objects to the oldest generation, so that the next collection does not traverse them.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()


class CpuBackend(Backend):
    """Runs each region as a shared library on `threads` threads. A library is built once per machine, then cached.

    `onednn_threshold` is the number of multiply-adds from which float32 matmuls use oneDNN's microkernel: None for
    never, or "auto" for this machine's measured value. On a cache miss, the kernels that `find_requests` returns are
    built together with the missing one.
    """

    def __init__(
        self,
        threads: int,
        log: LogFunction,
        onednn_threshold: int | Literal["auto"] | None = "auto",
        find_requests: RequestFinder = lambda _: [],
    ) -> None:
        super().__init__(log)
        self.threads = threads
        self._onednn_threshold = onednn_threshold
        self._find_requests = find_requests

    @functools.cached_property
    def builder(self) -> KernelBuilder:
        """The build settings. They are resolved on first use, so that a backend that compiles nothing times nothing."""
        threshold = autotune.get_onednn_threshold() if self._onednn_threshold == "auto" else self._onednn_threshold
        return KernelBuilder(find_compiler(), self.threads, threshold)

    def create_kernel(
        self, event_name: str, module: fx.GraphModule, inputs: list[Tensor], captured: list[Tensor], /
    ) -> Kernel | None:
        """Load the kernel for `module` from the cache, building it on a miss. See `Backend.create_kernel`."""
        request = self.builder.create_request(event_name, module, inputs + captured)
        if not kernel_cache.is_entry_valid(request.entry_path):
            self.log(f"compiling '{event_name}', once for this machine")
            with cancellation.allow_cancellation(self.log), pause_garbage_collection():
                self._build_kernels(request)
        run_library = inductor.load_library(request.entry_path)
        bound_arguments = captured + request.scalars
        # A kernel that cannot run must fail now, while the region can still fall back.
        run_library(inputs + bound_arguments)
        return lambda tensors: run_library(tensors + bound_arguments)

    def _build_kernels(self, request: KernelRequest) -> None:
        """Build `request`, and the kernels that will be needed later. Only an error of `request` is raised."""
        with BuildQueue(self.builder) as queue:
            queue.start_build(request)
            start_time = time.monotonic()
            later_requests = self._find_requests(self.builder)
            queue.start_builds(later_requests, time.monotonic() - start_time, self.log)
        if request.entry_path not in queue.errors:
            with BuildQueue(self.builder) as queue:  # Another process may have been building it.
                queue.start_build(request, wait=True)
        if request.entry_path in queue.errors:
            raise queue.errors[request.entry_path]


class RequestRecorder(Backend):
    """Leaves every region eager, and collects in `requests` the kernels that a `CpuBackend` would load."""

    def __init__(self, builder: KernelBuilder) -> None:
        super().__init__(log=lambda _: None)
        self.requests: list[KernelRequest] = []
        self._builder = builder

    def create_kernel(
        self, event_name: str, module: fx.GraphModule, inputs: list[Tensor], captured: list[Tensor], /
    ) -> None:
        """Append the request for `module`."""
        self.requests.append(self._builder.create_request(event_name, module, inputs + captured))
