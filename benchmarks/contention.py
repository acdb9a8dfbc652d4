"""Measure training with the default threads on a busy machine, against one thread on an idle machine."""

import argparse
import contextlib
import hashlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import graphs
from benchmarks.command_timing import TableRow, print_table, read_step_rate
from benchmarks.workloads import WARMUP_STEPS, WORKLOADS, Workload
from graphs.checkpoints.reader import Checkpoint

_UNTIMED_UPDATES = 100
_POLL_SECONDS = 0.1


def _train(workload: Workload, update_count: int, is_eager: bool, threads: int | None, run_directory: Path) -> None:
    """Train `workload` for `update_count` updates after the first row of metrics."""
    steps_per_update = workload.num_envs / workload.updates_per_iteration
    first_row_step = WARMUP_STEPS + round(_UNTIMED_UPDATES * steps_per_update)
    overrides = workload.get_overrides()
    step_count = first_row_step + round(update_count * steps_per_update)
    overrides["run"] |= {"steps": step_count, "log_every": first_row_step, "threads": threads}
    graphs.train(workload.spec, overrides, run_directory, eager=is_eager, quiet=True)


def _spin() -> None:
    while True:
        pass


@contextlib.contextmanager
def _run_in_background(process_count: int, function: Callable[..., None], *arguments: Any) -> Iterator[None]:
    """Call `function` in `process_count` new processes, which are killed on exit."""
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        for _ in range(process_count):
            process = context.Process(target=function, args=arguments)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
        yield


def _hash_weights(run_directory: Path) -> str:
    weights = Checkpoint.find(run_directory, "latest").read_weights()
    return hashlib.sha256(b"".join(weights[name].numpy().tobytes() for name in sorted(weights))).hexdigest()[:8]


def measure_contention(workload: Workload, update_count: int, is_eager: bool, directory: Path) -> list[TableRow]:
    """Time `update_count` updates of `workload` under each condition, with the runs in `directory`."""
    rows: list[TableRow] = []
    rates: list[float] = []

    def measure(condition: str, threads: int | None) -> None:
        run_directory = directory / str(len(rows))
        _train(workload, update_count, is_eager, threads, run_directory)
        rates.append(read_step_rate(run_directory))
        rows.append(
            {
                "Condition": condition,
                "Steps per second": round(rates[-1]),
                "Ratio": round(rates[-1] / rates[0], 2),
                "Weights": _hash_weights(run_directory),
            }
        )

    measure("one thread, idle", threads=1)
    measure("default threads, idle", threads=None)
    busy_count = max((os.process_cpu_count() or 1) - 1, 1)
    with _run_in_background(busy_count, _spin):
        measure(f"default threads, with a busy process on all cores but one ({busy_count})", threads=None)
    other_directory = directory / "other"
    with _run_in_background(1, _train, workload, 1000 * update_count, is_eager, None, other_directory):
        metrics_path = other_directory / "metrics.jsonl"
        while not (metrics_path.exists() and metrics_path.stat().st_size) and multiprocessing.active_children():
            time.sleep(_POLL_SECONDS)
        measure("default threads, with a second default run", threads=None)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", choices=("sac_ant", "td3_cheetah", "sac_16_ants"), default="sac_ant")
    parser.add_argument("--updates", type=int, default=1000, help="the number of timed updates in each run")
    parser.add_argument("--eager", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        workload = WORKLOADS[arguments.workload]
        print_table(measure_contention(workload, arguments.updates, arguments.eager, Path(directory)))


if __name__ == "__main__":
    main()
