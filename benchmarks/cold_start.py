"""Time whole commands up to their first update: from empty caches, warm, and warm with other hyperparameters.

SBX, from the extra `bench`, is timed from empty caches on the workloads that it can run.
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

from benchmarks.command_timing import TableRow, make_cold_cache_env, print_table, time_command
from benchmarks.workloads import WARMUP_STEPS, WORKLOADS

_SPECS = ("dads_ant", "hiro_point_maze")
_VARIANTS = ("default", "other-numbers", "sbx")
_SCALED_PARAMS = ("lr", "gamma", "tau")
_SCALE = 0.97


def _exit_with_time() -> NoReturn:
    """Print the Unix time, and exit without the cleanup that a run would do."""
    print(time.time(), flush=True)
    os._exit(0)


def _make_other_numbers(spec_name: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return overrides of the seed, the run length, and whichever of `_SCALED_PARAMS` the spec has."""
    from graphs.spec.loader import load_spec

    spec = load_spec(spec_name, overrides)
    params = spec.tree.get("params").to_plain()
    other_numbers: dict[str, Any] = {"run.seed": spec.run.seed + 1, "run.steps": 2 * spec.run.steps}
    for name in params.keys() & _SCALED_PARAMS:
        if isinstance(params[name], dict):  # A schedule.
            other_numbers[f"params.{name}.start"] = params[name]["start"] * _SCALE
        else:
            other_numbers[f"params.{name}"] = params[name] * _SCALE
    return other_numbers


def _train_until_first_update(name: str, variant: str) -> None:
    if variant == "sbx":
        workload = WORKLOADS[name]
        workload.make_baseline_model(importlib.import_module("sbx")).learn(WARMUP_STEPS + 1)
        _exit_with_time()

    import graphs
    from graphs.training.collector import Collector

    original_step = Collector.step

    def step_until_first_update(collector: Collector) -> None:
        original_step(collector)
        if collector.update_count:
            _exit_with_time()

    spec_name = WORKLOADS[name].spec if name in WORKLOADS else name
    sections = WORKLOADS[name].get_overrides() if name in WORKLOADS else {}
    overrides = {f"{section}.{key}": value for section, entries in sections.items() for key, value in entries.items()}
    if variant == "other-numbers":
        overrides |= _make_other_numbers(spec_name, overrides)
    with mock.patch.object(Collector, "step", step_until_first_update):
        graphs.train(spec_name, overrides, tempfile.mkdtemp(), quiet=True)


def _time_first_update(name: str, variant: str, directory: Path) -> float:
    """Return the seconds from the start of a process to its first update, with all caches in `directory`."""
    env = make_cold_cache_env(directory) | {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    env["PYTHONWARNINGS"] = "ignore"  # The early exit leaks a semaphore.
    start_time = time.time()
    result = time_command(sys.executable, "-m", "benchmarks.cold_start", name, "--variant", variant, env=env)
    return float(result.stdout.split()[-1]) - start_time


def measure_start(name: str, includes_sbx: bool) -> TableRow:
    """Return the row of the workload or spec `name`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        cold_seconds = _time_first_update(name, "default", directory)
        entries = set(directory.glob("skillwire/*/*/"))
        warm_seconds = _time_first_update(name, "default", directory)
        other_seconds = _time_first_update(name, "other-numbers", directory)
        new_entries = set(directory.glob("skillwire/*/*/")) - entries
        sbx_seconds = _time_first_update(name, "sbx", directory) if includes_sbx and name in WORKLOADS else None
    return {
        "Workload": name,
        "Cold, s": round(cold_seconds, 1),
        "SBX, s": round(sbx_seconds, 1) if sbx_seconds else "",
        "Cold / SBX": round(cold_seconds / sbx_seconds, 2) if sbx_seconds else "",
        "Warm, s": round(warm_seconds, 1),
        "Other numbers, s": round(other_seconds, 1),
        "Other / warm": round(other_seconds / warm_seconds, 2),
        "Kernels rebuilt": len(new_entries),
    }


def main() -> None:
    names = [*WORKLOADS, *_SPECS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", choices=names, help="default: all")
    parser.add_argument("--no-sbx", action="store_true", help="time only Skillwire")
    # The benchmark passes this option to its own subprocesses.
    parser.add_argument("--variant", choices=_VARIANTS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.variant:
        _train_until_first_update(arguments.workloads[0], arguments.variant)
    else:
        print_table([measure_start(name, not arguments.no_sbx) for name in arguments.workloads or names])


if __name__ == "__main__":
    main()
