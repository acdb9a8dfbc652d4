"""Measure the cost of checkpointing a full replay buffer, and the throughput and memory of a long run over time."""

import argparse
import resource
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import graphs
from benchmarks.command_timing import TableRow, print_table, read_metrics, time_command
from graphs.training.callbacks.checkpoint import CheckpointCallback

# A low update rate makes training fast, which maximizes the fraction of the time spent on checkpoints.
_FULL_REPLAY_OVERRIDES = {
    "env": {"id": "Ant-v5", "count": 16, "kwargs": {"include_cfrc_ext_in_observation": False}},
    "run": {"steps": 1_200_000, "eval_every": 0, "eval_episodes": 0, "threads": 1},
    "params": {"capacity": 1_000_000, "updates_per_step": 0.01, "hidden": [64, 64]},
}
_LONG_RUN_STEPS = 150_000
_LONG_RUN_CAPACITY = 15_000
_INTERVAL_COUNT = 5
_MEMORY_POLL_SECONDS = 0.5


def _get_peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def _read_resident_megabytes() -> float:
    page_count = int(Path("/proc/self/statm").read_text().split()[1])
    return page_count * resource.getpagesize() / 2**20


def measure_checkpoint_cost(run_directory: Path) -> list[TableRow]:
    """Train until the replay buffer is full, and sum the time and the peak memory that the checkpoints add."""
    original_save = CheckpointCallback._save
    save_seconds: list[float] = []
    added_megabytes: list[float] = []

    def save_and_measure(*arguments: Any, **keywords: Any) -> None:
        previous_peak = _get_peak_megabytes()
        start_time = time.perf_counter()
        original_save(*arguments, **keywords)
        save_seconds.append(time.perf_counter() - start_time)
        added_megabytes.append(_get_peak_megabytes() - previous_peak)

    with mock.patch.object(CheckpointCallback, "_save", save_and_measure):
        run = graphs.train("sac_pendulum", _FULL_REPLAY_OVERRIDES, run_directory, quiet=True)
    row: TableRow = {
        "Checkpoints": len(save_seconds),
        "Saving, s": sum(save_seconds),
        "Added MB": sum(added_megabytes),
        "Total, s": run.summary["seconds"],
        "Peak MB": _get_peak_megabytes(),
    }
    return [row]


def measure_long_run(run_directory: Path) -> list[TableRow]:
    """Train for ten times the shipped length. Return the rate and memory in equal intervals after the replay fills."""
    sample_seconds: list[float] = []
    sample_megabytes: list[float] = []
    training_finished = threading.Event()
    start_time = time.monotonic()

    def poll_memory() -> None:
        while not training_finished.wait(_MEMORY_POLL_SECONDS):
            sample_seconds.append(time.monotonic() - start_time)
            sample_megabytes.append(_read_resident_megabytes())

    poller = threading.Thread(target=poll_memory, daemon=True)
    poller.start()
    overrides = {"run.steps": _LONG_RUN_STEPS, "params.capacity": _LONG_RUN_CAPACITY}
    graphs.train("sac_pendulum", overrides, run_directory, quiet=True)
    training_finished.set()
    poller.join()
    print(f"The report is {(run_directory / 'report.html').stat().st_size / 2**20:.2f} MB.")

    metrics = read_metrics(run_directory)
    boundary_steps = np.linspace(_LONG_RUN_CAPACITY, _LONG_RUN_STEPS, _INTERVAL_COUNT + 1)
    boundary_seconds = np.interp(boundary_steps, [row["step"] for row in metrics], [row["seconds"] for row in metrics])
    boundary_megabytes = np.interp(boundary_seconds, sample_seconds, sample_megabytes)
    rates = np.diff(boundary_steps) / np.diff(boundary_seconds)
    return [
        {"Up to step": int(step), "Steps per second": rate, "MB": megabytes}
        for step, rate, megabytes in zip(boundary_steps[1:], rates, boundary_megabytes[1:], strict=True)
    ]


def main() -> None:
    parts = {"checkpoints": measure_checkpoint_cost, "long": measure_long_run}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts, nargs="?", help="default: both")
    part_name = parser.parse_args().part
    if part_name is None:
        # Separate processes keep the peak memory of the parts independent.
        for name in parts:
            print(time_command(sys.executable, "-m", "benchmarks.long_runs", name).stdout)
        return
    # The default temporary directory may be a RAM disk, which would hide the cost of writing.
    with tempfile.TemporaryDirectory(dir=".") as run_directory:
        print_table(parts[part_name](Path(run_directory)))


if __name__ == "__main__":
    main()
