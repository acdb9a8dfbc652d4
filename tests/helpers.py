"""Helpers that run small specs and expose their internals."""

import json
from pathlib import Path

import attrs
import numpy as np
import pytest
import torch

import graphs
from graphs.backends import inductor
from graphs.backends.cpu.backend import CpuBackend
from graphs.backends.emission import emit_event
from graphs.checkpoints.reader import Checkpoint
from graphs.envs.sequential_env import SequentialVectorEnv
from graphs.envs.vector_env import VectorEnvOptions
from graphs.runtime.executor import GraphExecutor
from graphs.seeding import fork_seeded_rng
from graphs.spec.loader import load_spec
from graphs.training.collector import Collector
from graphs.training.train import check_spec
from graphs.training.trainer import create_training_envs
from graphs.validation.validate import validate_spec

ROOT = Path(__file__).parents[1]
SHIPPED_SPECS = sorted(path.stem for path in (ROOT / "specs").glob("*.yaml"))
QUICK = {
    "params.hidden": [16],
    "params.batch_size": 16,
    "params.warmup_steps": 20,
    "run.steps": 60,
    "run.eval_every": 0,
    "run.eval_episodes": 0,
}


def get_required_overrides(spec_name):
    """Return the overrides that a shipped spec needs, after training any run that it builds on."""
    if spec_name != "dads_ant_manager":
        return {}
    skills_run = train("dads_ant", run__steps=10, params__capacity=100)
    return {"params.skills_run": str(skills_run.folder.resolve())}


def train(spec="sac_pendulum", out=None, eager=True, **overrides):
    """Train for a few steps. The keys of `overrides` have __ in place of dots."""
    dotted_overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return graphs.train(spec, QUICK | dotted_overrides, out, eager=eager, quiet=True)


def read_weights(run, selector="latest"):
    return Checkpoint.find(run, selector).read_weights()


def read_metrics(run):
    return [json.loads(line) for line in (Path(run) / "metrics.jsonl").read_text().splitlines()]


def get_spec_error_message(spec, overrides=()):
    """Return the message with which `check` rejects a spec."""
    with pytest.raises(graphs.SpecError) as caught:
        check_spec(spec, overrides)
    return str(caught.value)


@attrs.define
class LoopResult:
    graph: object
    executor: GraphExecutor
    collector: Collector
    log_messages: list

    def read_memory(self, memory="memory"):
        """Return a memory's contents as nested lists."""
        return {name: value.squeeze(-1).tolist() for name, value in self.graph.components[memory].contents().items()}


class FxInterpreterBackend(CpuBackend):
    """Interprets each traced region, which needs no compiler."""

    compiles_all_regions = True

    def create_kernel(self, event_name, module, inputs, captured):
        return inductor.disable_grad_and_autocast()(lambda arguments: module(*arguments, *captured))


def run_loop_steps(spec, iteration_count, overrides=(), compiled=False, envs=None, backend=None):
    """Build a spec and run some loop iterations of its first phase.

    `compiled` may name the one event to compile. `backend` creates a backend from a thread count and a log function.
    """
    validated = validate_spec(load_spec(spec, overrides))
    messages = []
    with fork_seeded_rng(0), torch.no_grad():
        graph = validated.build()
        phase = graph.spec.phases[0]
        backend = (backend or CpuBackend)(1, messages.append)

        def emit(event):
            return emit_event(validated, graph, event, backend if compiled in (True, event.name) else None)

        events = validated.prepare_events(graph, phase)
        executor = GraphExecutor(graph, events, emit, phase.env.count, training=True, explore=True)
        if envs:
            vector_env = SequentialVectorEnv(envs, VectorEnvOptions(graph.envs[phase.name], executor.reads_info))
        else:
            vector_env = create_training_envs(validated, graph, phase)
        collector = Collector(graph, phase, executor, vector_env, 0)
        collector.start_episodes(np.random.SeedSequence(0))
        for _ in range(iteration_count):
            collector.step()
    return LoopResult(
        graph, executor, collector, [message for message in messages if not message.startswith("compiling")]
    )
