"""Running a spec on the machine's GPU, or on an emulated one if it has none."""

import contextlib
import warnings

import attrs
import numpy as np
import pytest
import torch

from graphs.assembly.placement import move_to_device
from graphs.backends.cuda.backend import CudaBackend, configure_cuda
from graphs.backends.emission import emit_event
from graphs.runtime.executor import GraphExecutor
from graphs.runtime.torch_settings import disable_distribution_validation
from graphs.seeding import fork_seeded_rng
from graphs.spec.loader import load_spec
from graphs.training.collector import Collector
from graphs.training.trainer import create_training_envs
from graphs.validation.validate import validate_spec
from tests.graphs.backends.cuda.emulation import emulate_gpu

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


class RealGpu:
    """Has the interface of `EmulatedGpu`."""

    def __init__(self):
        torch.cuda.init()
        self.device = torch.device("cuda", 0)

    @contextlib.contextmanager
    def record_host_accesses(self):
        """Yield a list that, on exit, has the location of each operation that waited for the GPU."""
        accesses = []
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield accesses
            finally:
                torch.cuda.set_sync_debug_mode("default")
        accesses += [f"{entry.filename}:{entry.lineno}" for entry in caught if "called a sync" in str(entry.message)]


def open_gpu():
    return contextlib.nullcontext(RealGpu()) if torch.cuda.is_available() else emulate_gpu()


@attrs.define
class GpuLoop:
    gpu: object
    graph: object
    backend: CudaBackend
    collector: Collector

    def run(self, iteration_count):
        for _ in range(iteration_count):
            self.collector.step()

    def list_host_accesses(self, iteration_count):
        """Run iterations, and return their distinct host accesses, except those of an env that is on the host."""
        vector_env = self.collector.vector_env
        accesses = []

        def record_method(method):
            def run_method(*args):
                with self.gpu.record_host_accesses() as method_accesses:
                    result = method(*args)
                accesses.extend(method_accesses)
                return result

            return run_method

        with pytest.MonkeyPatch.context() as patcher:
            if vector_env.array_device:
                patcher.setattr(self.collector, "step", record_method(self.collector.step))
            else:
                executor = self.collector.executor
                for name in ("act", "observe", "invoke"):
                    patcher.setattr(executor, name, record_method(getattr(executor, name)))
            self.run(iteration_count)
        return sorted(set(accesses))


@contextlib.contextmanager
def open_gpu_loop(gpu, spec, overrides=(), compiled=True, fuses=False):
    """Yield the loop of the first phase of `spec` on `gpu`, before its first iteration."""
    validated = validate_spec(load_spec(spec, overrides))
    with fork_seeded_rng(0), torch.no_grad(), disable_distribution_validation(), configure_cuda(gpu.device):
        graph = validated.build(device=gpu.device)
        move_to_device(graph)
        phase = graph.spec.phases[0]
        backend = CudaBackend(graph, print, fuses)

        def emit(event):
            return emit_event(validated, graph, event, backend if compiled else None)

        events = validated.prepare_events(graph, phase)
        executor = GraphExecutor(graph, events, emit, phase.env.count, training=True, explore=True)
        with contextlib.closing(create_training_envs(validated, graph, phase)) as vector_env:
            collector = Collector(graph, phase, executor, vector_env, 0)
            collector.start_episodes(np.random.SeedSequence(0))
            yield GpuLoop(gpu, graph, backend, collector)
