"""Starting a run from a spec."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import torch

from graphs.backends.cpu.autotune import select_thread_count
from graphs.checkpoints.graph_state import GraphStateRecorder
from graphs.checkpoints.training_state import RunStatistics
from graphs.checkpoints.warm_start import apply_loads
from graphs.envs.argument_check import validate_boolean_kwargs
from graphs.envs.factory import EnvFactory
from graphs.ray_cluster import require_ray
from graphs.runtime.device_context import CPU
from graphs.runtime.torch_settings import disable_distribution_validation
from graphs.seeding import TRAINING_STREAM, fork_seeded_rng
from graphs.spec.loader import Spec, SpecSource, load_spec
from graphs.spec.overrides import Overrides
from graphs.training.callbacks.base import Callback, RunContext
from graphs.training.progress import Progress
from graphs.training.run_directory import create_run_directory
from graphs.training.trainer import Trainer
from graphs.validation.device_check import require_device
from graphs.validation.stored_copy import require_working_copy
from graphs.validation.validate import ValidatedSpec, validate_spec

_DEFAULT_ROW_COUNT = 200
_MIN_DEFAULT_LOG_INTERVAL = 100
_MAX_DEFAULT_LOG_INTERVAL = 10_000
_MIN_ITERATIONS_AT_MAX_INTERVAL = 100


@attrs.frozen
class Run:
    """A finished run. It is accepted wherever the path of its directory is."""

    folder: Path
    """The run directory."""
    summary: dict[str, Any]
    """The contents of summary.json."""

    def __fspath__(self) -> str:
        return str(self.folder)


def check_spec(spec: SpecSource | Spec, overrides: Overrides | None = None) -> ValidatedSpec:
    """Raise `SpecError` for every error in `spec` that can be found without training."""
    validated = validate_spec(spec if isinstance(spec, Spec) else load_spec(spec, overrides or ()))
    require_working_copy(validated.dry_run_graph.spec, validated.dry_run_graph.code)
    for factory in _list_distinct_factories(validated):
        validate_boolean_kwargs(factory)
    apply_loads(validated.dry_run_graph)
    if any(phase.env.remote == "ray" for phase in validated.dry_run_graph.spec.phases):
        require_ray(os.environ.get("RAY_ADDRESS"))
    return validated


def check_device(validated: ValidatedSpec) -> torch.device:
    """Return the device of `run.device`. Raise `SpecError` if it is missing, or cannot run the graph or its envs."""
    device = require_device(validated)
    if device != CPU:
        for factory in _list_distinct_factories(validated):
            if factory.settings.vectorized:
                factory.make_vector_env(1, device=device).close()
    return device


def _list_distinct_factories(validated: ValidatedSpec) -> list[EnvFactory]:
    return list({id(factory): factory for factory in validated.env_factories.values()}.values())


def train(
    spec: SpecSource | Spec,
    overrides: Overrides | None = None,
    out: str | os.PathLike[str] | None = None,
    *,
    eager: bool = False,
    quiet: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train `spec`, which is a path, the name of a shipped spec, or a dict.

    `overrides` maps dotted keys to values. `out` is the run directory; by default a new one is created under `runs/`.
    `eager` disables compilation, and `quiet` disables all output.
    """
    start_time = time.monotonic()
    validated = check_spec(spec, overrides)
    spec = validated.dry_run_graph.spec
    run_manager = _create_run(validated, spec, out, check_device(validated), eager, quiet, start_time)
    with run_manager as (run, state_recorder):
        run.progress.log_once(f"training {spec.name} in {run.directory}")
        return Run(run.directory, Trainer(run, state_recorder, callbacks).train())


def prepare_run(validated: ValidatedSpec, spec: Spec, out: Path, eager: bool) -> None:
    """Write only a run's first checkpoint, to be resumed. `spec` may differ from the validated one in its seed."""
    with _create_run(validated, spec, out, CPU, eager, quiet=True, start_time=time.monotonic()) as (run, recorder):
        Trainer(run, recorder).save_initial_checkpoint()


@contextlib.contextmanager
def _create_run(
    validated: ValidatedSpec,
    spec: Spec,
    out: str | os.PathLike[str] | None,
    device: torch.device,
    eager: bool,
    quiet: bool,
    start_time: float,
) -> Iterator[tuple[RunContext, GraphStateRecorder]]:
    settings = spec.run
    with (
        Progress(spec.name, settings.steps, quiet) as progress,
        fork_seeded_rng(settings.seed, TRAINING_STREAM),
        disable_distribution_validation(),
    ):
        graph = validated.build(spec, device)
        state_recorder = GraphStateRecorder(graph, validated.initial_state)
        apply_loads(graph)
        threads = settings.threads or select_thread_count(validated.get_largest_matmul_size(graph))
        log_every = settings.log_every or _get_default_log_interval(spec)
        statistics = RunStatistics(spec.name, {"compiled": not eager, "threads": threads}, log_every)
        with create_run_directory(out, spec.name) as directory:
            yield RunContext(validated, graph, directory, progress, statistics, start_time), state_recorder


def _get_default_log_interval(spec: Spec) -> int:
    num_envs = max(phase.env.count for phase in spec.phases)
    max_interval = max(_MAX_DEFAULT_LOG_INTERVAL, _MIN_ITERATIONS_AT_MAX_INTERVAL * num_envs)
    return min(max(spec.run.steps // _DEFAULT_ROW_COUNT, _MIN_DEFAULT_LOG_INTERVAL), max_interval)
