"""Utilities shared by the benchmarks: timing a subprocess, reading a run's metrics, and printing a table."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

ROOT = Path(__file__).resolve().parents[1]
RUNNER = (sys.executable, str(ROOT / "runner.py"))

type TableRow = dict[str, object]
"""The cells of one row, by column heading."""


@attrs.frozen
class CommandResult:
    """The resource usage and the output of one command."""

    wall_seconds: float
    cpu_seconds: float
    """User CPU time."""
    peak_megabytes: float
    """The peak resident memory of the command's largest process."""
    stdout: str


def time_command(*argv: object, env: Mapping[str, str] | None = None) -> CommandResult:
    """Run `argv` with the extra environment variables `env`, and measure it. Exit if the command fails."""
    command = [str(argument) for argument in argv]
    process_env = {**os.environ, **(env or {})}
    start_time = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=process_env) as process:
        assert process.stdout is not None
        stdout = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"command failed: {' '.join(command)}")
    # `ru_maxrss` is in bytes on macOS, and in kilobytes on Linux.
    peak_megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return CommandResult(time.perf_counter() - start_time, usage.ru_utime, peak_megabytes, stdout)


def make_cold_cache_env(directory: Path) -> dict[str, str]:
    """Return the environment variables that put every compilation cache under `directory`."""
    # Inductor keeps its precompiled headers in the temporary directory.
    temporary_directory = directory / "temporary"
    temporary_directory.mkdir(parents=True, exist_ok=True)
    return {"SKILLWIRE_CACHE": str(directory / "skillwire"), "TMPDIR": str(temporary_directory)}


def read_metrics(run_directory: Path) -> list[dict[str, Any]]:
    """Return the rows of a run's metrics.jsonl."""
    return [json.loads(line) for line in (run_directory / "metrics.jsonl").read_text().splitlines()]


def read_step_rate(run_directory: Path) -> float:
    """Return a run's env steps per second, between its first and last rows of metrics."""
    first_row, *_, last_row = read_metrics(run_directory)
    return (last_row["step"] - first_row["step"]) / (last_row["seconds"] - first_row["seconds"])


def print_table(rows: Sequence[TableRow]) -> None:
    """Print `rows` as a Markdown table, with the keys of the first row as headings."""
    _print_row(rows[0].keys())
    _print_row(["---"] * len(rows[0]))
    for row in rows:
        _print_row(row.values())


def _print_row(cells: Iterable[object]) -> None:
    texts = [f"{cell:,.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"| {' | '.join(texts)} |")
