"""Compare the training speed of Skillwire, SBX and Stable-Baselines3. Requires the extras `bench` and `robotics`.

Their runs are interleaved, because a machine's speed drifts.
"""

import argparse
import importlib
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import attrs

from benchmarks.command_timing import TableRow, make_cold_cache_env, print_table, read_step_rate, time_command
from benchmarks.workloads import WARMUP_STEPS, WORKLOADS, Workload

_SKILLWIRE_PRECISIONS = {"skillwire": "float32", "skillwire-bfloat16": "bfloat16"}
_BASELINES = ("sbx", "stable_baselines3")
_LIBRARIES = (*_SKILLWIRE_PRECISIONS, *_BASELINES)
_MIN_RELATIVE_RATE = 0.8
"""A baseline runs further rounds only if its first rate exceeds this fraction of the fastest baseline's."""
_MAX_NARROW_WIDTH = 64
"""Up to this layer width, bfloat16 is not measured."""
_MAX_SINGLE_THREAD_ACTIVATIONS = 64 * 256
"""Up to this product of layer width and batch size, Stable-Baselines3 is faster on one thread."""


@attrs.frozen
class Timing:
    """The measurements of one training process."""

    steps_per_second: float
    seconds_to_first_update: float
    peak_megabytes: float


def _train_skillwire(workload: Workload, precision: str, device: str) -> tuple[float, float]:
    """Train in this process. Return the env steps per second, and the Unix time at the end of the first update."""
    import graphs
    from graphs.training.collector import Collector

    original_step = Collector.step
    update_times: list[float] = []

    def step_until_first_update(collector: Collector) -> None:
        original_step(collector)
        if collector.update_count:
            update_times.append(time.time())
            # Remove this wrapper, so that it adds no overhead to the timed steps.
            Collector.step = original_step  # type: ignore[method-assign]

    overrides = workload.get_overrides() | {"run.precision": precision, "run.device": device}
    with tempfile.TemporaryDirectory() as run_directory, mock.patch.object(Collector, "step", step_until_first_update):
        graphs.train(workload.spec, overrides, run_directory, quiet=True)
        return read_step_rate(Path(run_directory)), update_times[0]


def _train_baseline(workload: Workload, library: str) -> tuple[float, float]:
    """Train with the module named `library` in this process, and return the same values as `_train_skillwire`."""
    if library == "stable_baselines3" and workload.width * workload.batch_size <= _MAX_SINGLE_THREAD_ACTIVATIONS:
        importlib.import_module("torch").set_num_threads(1)
    model = workload.make_baseline_model(importlib.import_module(library))
    model.learn(WARMUP_STEPS + 1)
    first_update_time = time.time()
    model.learn(workload.timing_start_step - model.num_timesteps, reset_num_timesteps=False)
    start_step = model.num_timesteps
    start_time = time.perf_counter()
    model.learn(workload.steps - start_step, reset_num_timesteps=False)
    return (model.num_timesteps - start_step) / (time.perf_counter() - start_time), first_update_time


def _time_library(workload_name: str, library: str, cache_directory: Path, is_cold: bool, device: str) -> Timing:
    """Train `workload_name` with `library` in a subprocess. With `is_cold`, every cache is in `cache_directory`."""
    env = {"JAX_COMPILATION_CACHE_DIR": str(cache_directory / "jax")}
    if is_cold:
        env |= make_cold_cache_env(cache_directory)
    if device == "cpu":
        # The baselines use any visible GPU.
        env |= {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    argv = (sys.executable, "-m", "benchmarks.speed", workload_name, "--library", library, "--device", device)
    start_time = time.time()
    result = time_command(*argv, env=env)
    steps_per_second, first_update_time = map(float, result.stdout.split()[-2:])
    return Timing(steps_per_second, first_update_time - start_time, result.peak_megabytes)


def compare_libraries(
    workload_name: str, libraries: list[str], round_count: int, cache_directory: Path, is_cold: bool, device: str
) -> list[TableRow]:
    """Time `workload_name` on each of `libraries` for up to `round_count` rounds, and return one row per library.

    With `is_cold`, the first round starts with empty caches, and later rounds reuse them.
    """
    baselines = [library for library in libraries if library in _BASELINES]
    timings: dict[str, list[Timing]] = {library: [] for library in libraries}

    def run_round(round_libraries: list[str]) -> None:
        for library in round_libraries:
            timings[library].append(_time_library(workload_name, library, cache_directory / library, is_cold, device))

    run_round(libraries)
    first_rates = {library: timings[library][0].steps_per_second for library in libraries}
    min_rate = _MIN_RELATIVE_RATE * max((first_rates[library] for library in baselines), default=0)
    for _ in range(round_count - 1):
        run_round([library for library in libraries if library not in baselines or first_rates[library] > min_rate])

    rates = {library: [timing.steps_per_second for timing in timings[library]] for library in libraries}
    baseline_rate = max((statistics.median(rates[library]) for library in baselines), default=None)
    rows: list[TableRow] = []
    for library in libraries:
        median_rate = statistics.median(rates[library])
        rate_range = f"{min(rates[library]):,.0f} to {max(rates[library]):,.0f}"
        first_timing = timings[library][0]
        last_timing = timings[library][-1]
        rows.append(
            {
                "Workload": workload_name,
                "Library": library,
                "Steps per second (range)": f"{median_rate:,.0f} ({rate_range})",
                "Ratio": round(median_rate / baseline_rate, 2) if baseline_rate else "",
                "First update, cold, s": round(first_timing.seconds_to_first_update, 1) if is_cold else "",
                "Warm, s": round(last_timing.seconds_to_first_update, 1),
                "MB": round(last_timing.peak_megabytes),
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=WORKLOADS, help="default: all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=_LIBRARIES, default=list(_LIBRARIES))
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="the device of every library")
    parser.add_argument("--warm", action="store_true", help="use the kernels that are already in your cache")
    # The benchmark passes this option to its own subprocesses.
    parser.add_argument("--library", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.library:
        workload = WORKLOADS[arguments.workloads[0]]
        if arguments.library in _BASELINES:
            print(*_train_baseline(workload, arguments.library))
        else:
            print(*_train_skillwire(workload, _SKILLWIRE_PRECISIONS[arguments.library], arguments.device))
        return
    workload_names = arguments.workloads or list(WORKLOADS)
    for name in workload_names:
        is_wide = WORKLOADS[name].width > _MAX_NARROW_WIDTH
        libraries = [library for library in arguments.only if is_wide or library != "skillwire-bfloat16"]
        if not libraries:
            continue
        with tempfile.TemporaryDirectory() as cache_directory:
            rows = compare_libraries(
                name, libraries, arguments.rounds, Path(cache_directory), not arguments.warm, arguments.device
            )
        print_table(rows)


if __name__ == "__main__":
    main()
