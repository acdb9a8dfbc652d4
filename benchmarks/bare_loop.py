"""The training loop of a spec's first phase, without a run directory, logging or evaluation."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from graphs.backends.cpu import autotune
from graphs.backends.cpu.backend import CpuBackend
from graphs.backends.emission import emit_event
from graphs.runtime.executor import GraphExecutor
from graphs.training.collector import Collector
from graphs.training.trainer import create_training_envs
from graphs.validation.validate import ValidatedSpec


@contextlib.contextmanager
def open_collector(validated: ValidatedSpec, backend: CpuBackend) -> Iterator[Collector]:
    """Build the graph of `validated`, and yield a collector that trains it with `backend`."""
    graph = validated.build()
    phase = graph.spec.phases[0]
    events = validated.prepare_events(graph, phase)
    with autotune.use_threads(backend.threads), torch.no_grad():
        executor = GraphExecutor(
            graph,
            events,
            lambda event: emit_event(validated, graph, event, backend),
            phase.env.count,
            training=True,
            explore=True,
        )
        vector_env = create_training_envs(validated, graph, phase)
        with contextlib.closing(vector_env):
            collector = Collector(graph, phase, executor, vector_env, 0)
            collector.start_episodes(np.random.SeedSequence(0))
            yield collector
