"""Selects a run's backend from its engine record and from what this machine supports."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from graphs.assembly.graph import Graph
from graphs.assembly.placement import move_to_device
from graphs.backends import precompile, tiers
from graphs.backends.cpu import allocator, autotune, contention
from graphs.backends.cpu.backend import CpuBackend, find_compiler
from graphs.backends.cuda.backend import CudaBackend, can_fuse, configure_cuda
from graphs.backends.inductor_patches import brgemm
from graphs.backends.protocol import Backend, EngineRecord, LogFunction
from graphs.runtime.device_context import CPU
from graphs.validation.validate import ValidatedSpec


@contextlib.contextmanager
def open_backend(
    validated: ValidatedSpec, graph: Graph, engine: EngineRecord, directory: Path, log: LogFunction
) -> Iterator[Backend | None]:
    """Yield the backend for training `graph`, or None for an eager run, with torch's thread count set from `engine`.

    `engine` is updated in place to the settings in use. A measured choice that it already holds is not measured again,
    so that a resumed run computes the same results. `directory` is the run directory, which contains spec.yaml.
    The tensors of `graph` are moved to its device.
    """
    engine["device"] = str(graph.device)
    if graph.device == CPU:
        _adapt_to_cpu(graph, engine, log)
        allocator.retain_freed_memory()
    threads = engine["threads"]
    with contention.use_adaptive_threads(threads), contextlib.ExitStack() as stack:
        if graph.device != CPU:
            stack.enter_context(configure_cuda(graph.device))
            move_to_device(graph)
        if not engine["compiled"]:
            yield None
            return
        backend: Backend
        if graph.device != CPU:
            if not can_fuse():
                log("warning: Triton or a C++ compiler is missing, so the GPU's kernels are not fused and are slower")
            backend = CudaBackend(graph, log, can_fuse())
        else:
            stack.enter_context(tiers.use_tier(_select_tier(engine, log)))
            _select_onednn_threshold(engine, log)
            precompilation = precompile.manage_precompilation(validated, graph, directory / "spec.yaml")
            backend = CpuBackend(threads, log, engine["onednn_from"], stack.enter_context(precompilation))
        backend.eager_regions = engine.setdefault("eager_regions", [])
        yield backend


def _adapt_to_cpu(graph: Graph, engine: EngineRecord, log: LogFunction) -> None:
    """Clear `engine["compiled"]` if this machine has no compiler, and `log` the settings that make `graph` slower."""
    if engine["compiled"] and find_compiler() is None:
        hint = "compiling needs Linux or macOS" if sys.platform == "win32" else "install g++ or clang++ to compile"
        log(f"warning: no C++ compiler was found, so this run is eager and slower; {hint}")
        engine["compiled"] = False
    if graph.spec.run.precision == "bfloat16" and not autotune.has_bfloat16():
        log("warning: this CPU has no bfloat16 instructions, so run.precision float32 would be faster")


def _select_tier(engine: EngineRecord, log: LogFunction) -> tiers.Tier:
    """Set and return `engine["tier"]`. A recorded tier is kept, unless this installation does not support it."""
    if "tier" not in engine:
        engine["tier"] = tiers.get_tier()
    elif engine["tier"] == "tuned" and not tiers.is_tuned_tier_supported():
        log(
            "warning: this run used the tuned tier, which needs Linux and torch "
            f"{' or '.join(tiers.TUNED_TORCH_VERSIONS)}; in the portable tier, results differ by rounding"
        )
        engine["tier"] = "portable"
    return engine["tier"]


def _select_onednn_threshold(engine: EngineRecord, log: LogFunction) -> None:
    """Set `engine["onednn_from"]`. A recorded value is kept, unless it needs a microkernel that this machine lacks."""
    if "onednn_from" not in engine:
        engine["onednn_from"] = autotune.get_onednn_threshold()
    elif engine["onednn_from"] is not None and not brgemm.is_available():
        log(
            "warning: this run used oneDNN's microkernel, which needs the tuned tier and AVX2; "
            "without it, results differ by rounding"
        )
        engine["onednn_from"] = None
