"""Measure the cost of HIRO's off-policy correction, from interleaved runs with and without it."""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.command_timing import RUNNER, print_table, read_metrics, time_command

_TIMING_START_STEP = 12_000
"""The env step at which timing starts. Warm-up and compilation have finished by then."""
_DISABLE_CORRECTION = "components.top.relabel.type=Chain"


def time_training(spec: str, steps: int, *overrides: str) -> float:
    """Return the seconds that `spec`, with `overrides`, takes from `_TIMING_START_STEP` to env step `steps`."""
    # A short phase ends the run early. Lowering `run.steps` would also shorten the schedules.
    settings = [f"phases.timed.steps={steps}", "run.eval_episodes=0", "run.log_every=4000", *overrides]
    with tempfile.TemporaryDirectory() as run_directory:
        time_command(*RUNNER, spec, *(f"--set={setting}" for setting in settings), "--out", run_directory)
        rows = read_metrics(Path(run_directory))
    first_timed_row = next(row for row in rows if row["step"] >= _TIMING_START_STEP)
    return rows[-1]["seconds"] - first_timed_row["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spec", nargs="?", default="hiro_point_maze")
    parser.add_argument("--steps", type=int, default=32_000)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    corrected_times = []
    uncorrected_times = []
    for _ in range(arguments.rounds):
        corrected_times.append(time_training(arguments.spec, arguments.steps))
        uncorrected_times.append(time_training(arguments.spec, arguments.steps, _DISABLE_CORRECTION))
    corrected = statistics.median(corrected_times)
    uncorrected = statistics.median(uncorrected_times)
    print_table([{"With, s": corrected, "Without, s": uncorrected, "Overhead": f"{corrected / uncorrected - 1:.0%}"}])


if __name__ == "__main__":
    main()
