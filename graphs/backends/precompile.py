"""Finds all the kernels of a run at its first cache miss, so that they are built together.

The events are traced on a throwaway graph, with sample data. Where there is enough work, subprocesses that run this
module as a program share it. All this only fills the kernel cache, so no result depends on its success.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

from graphs.assembly.graph import Graph
from graphs.backends import kernel_cache
from graphs.backends.cpu.backend import RequestFinder, RequestRecorder, find_compiler, pause_garbage_collection
from graphs.backends.cpu.build_queue import BuildQueue
from graphs.backends.cpu.kernel_builder import KernelBuilder, KernelRequest
from graphs.backends.emission import emit_event
from graphs.backends.state_guards import get_guards
from graphs.ir.nodes import Event
from graphs.runtime.interpreter import EventFunction
from graphs.runtime.torch_settings import disable_distribution_validation
from graphs.seeding import SETUP_SEED_KEY, fork_seeded_rng
from graphs.spec.loader import load_spec
from graphs.spec.settings import ClockSettings
from graphs.validation.dry_run import dry_run_phase
from graphs.validation.validate import ValidatedSpec, validate_spec

_EXIT_TIMEOUT_SECONDS = 0.5
_CORES_PER_PROCESS = 2
"""A subprocess generates code on one core, and keeps a C++ compiler busy on another."""
_NODES_PER_PROCESS = 1200
"""Generating code for this many nodes takes as long as a subprocess needs to start."""
_TRACED_UPDATE_COUNT = 2
"""Two updates reach both variants of a region that depends on an alternating flag, such as TD3's policy delay."""


@contextlib.contextmanager
def manage_precompilation(validated: ValidatedSpec, graph: Graph, spec_path: Path) -> Iterator[RequestFinder]:
    """Yield a function that returns the kernels that training `graph` will need, on its first call only.

    That call also starts the subprocesses, which read the spec at `spec_path`, and are stopped on exit.
    """
    processes: list[subprocess.Popen[bytes]] = []
    is_started = False

    def find_requests(builder: KernelBuilder) -> list[KernelRequest]:
        nonlocal is_started
        if is_started:
            return []
        is_started = True
        # Users' code may have global state, which must not depend on whether the cache was cold.
        has_user_code = get_guards(graph).has_user_code
        requests = [] if has_user_code else trace_kernels(validated, graph, builder)
        other_core_count = (os.process_cpu_count() or 1) - 1
        if has_user_code:
            process_count = min(1, other_core_count)
        else:
            process_count = min(_count_useful_processes(requests), other_core_count // _CORES_PER_PROCESS)
        arguments = [str(spec_path), str(builder.threads), json.dumps(builder.onednn_threshold)]
        for _ in range(process_count):
            processes.append(_spawn_module(arguments))
        return requests

    try:
        yield find_requests
    finally:
        for process in processes:
            process.terminate()  # It stops its C++ compilers first.
        deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            process.wait()


def _count_useful_processes(requests: list[KernelRequest]) -> int:
    """Return how many subprocesses would repay their start, given that this process builds the largest kernel."""
    node_counts = [request.node_count for request in requests if not kernel_cache.is_entry_valid(request.entry_path)]
    other_counts = sorted(node_counts)[:-1]
    return min(sum(other_counts) // _NODES_PER_PROCESS, len(other_counts))


def _spawn_module(arguments: list[str]) -> subprocess.Popen[bytes]:
    """Run this module with `arguments` in a new process group, with the import path and the cache of this process."""
    import_path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, *arguments],
        env=os.environ | {"PYTHONPATH": import_path, "SKILLWIRE_CACHE": str(kernel_cache.get_cache_directory().parent)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )


def trace_kernels(validated: ValidatedSpec, graph: Graph, builder: KernelBuilder) -> list[KernelRequest]:
    """Return a request for each region that training `graph` reaches within `run.steps`. `graph` is not modified."""
    recorder = RequestRecorder(builder)
    total_steps = graph.spec.run.steps

    def emit_for_tracing(event: Event) -> EventFunction:
        trigger = event.settings.at
        is_reached = not isinstance(trigger, ClockSettings) or trigger.after < total_steps
        run_event = emit_event(validated, sample_graph, event, recorder if is_reached else None)
        if validated.is_learning_event(event):
            return lambda values, _: run_event(values, _TRACED_UPDATE_COUNT)
        return run_event

    with (
        contextlib.suppress(Exception),  # The run finds the remaining kernels when it needs them, and reports errors.
        warnings.catch_warnings(action="ignore"),
        fork_seeded_rng(*SETUP_SEED_KEY),
        disable_distribution_validation(),
        torch.no_grad(),
    ):
        sample_graph = validated.build(graph.spec)
        start_step = 0
        for phase in graph.spec.phases:
            if start_step < total_steps:
                dry_run_phase(sample_graph, phase, validated.prepare_events(sample_graph, phase), emit_for_tracing)
            start_step += phase.steps or 0
    return recorder.requests


def main(argv: list[str]) -> None:
    """Run a subprocess. `argv` holds the spec's path, the run's thread count, and its oneDNN threshold as JSON."""
    spec_path, threads, onednn_threshold = argv
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding the stack removes temporary directories.
    torch.set_num_threads(1)
    validated = validate_spec(load_spec(spec_path))
    builder = KernelBuilder(find_compiler(), int(threads), json.loads(onednn_threshold))
    requests = trace_kernels(validated, validated.dry_run_graph, builder)
    with pause_garbage_collection(), BuildQueue(builder, _CORES_PER_PROCESS) as queue:
        queue.start_builds(requests, tracing_seconds=0, log=lambda _: None)


if __name__ == "__main__":
    main(sys.argv[1:])
