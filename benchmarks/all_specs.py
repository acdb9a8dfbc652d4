"""Time every shipped spec, a range of network sizes, and every command. Requires the extras `robotics` and `onnx`.

Run it twice: the first run fills the kernel cache.
"""

import argparse
import contextlib
import functools
import json
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.command_timing import ROOT, RUNNER, TableRow, print_table, time_command

_THIS_COMMAND = (sys.executable, "-m", "benchmarks.all_specs")
_TIMED_SECONDS = 1.5
_INFERENCE_CALL_COUNT = 3000
_NO_EVALUATION: dict[str, Any] = {"run.eval_every": 0, "run.eval_episodes": 0}


class _Progress(NamedTuple):
    """The time and a run's counters at the end of an iteration that ran an update."""

    seconds: float
    steps: int
    updates: int


def _measure_steady_rates(spec: str, overrides: dict[str, Any], run_directory: str) -> dict[str, float]:
    """Train `spec` in this process, and return its env `steps` and `updates` per second.

    The timed interval runs from one update to another, lasts at least `_TIMED_SECONDS`, and loads no kernel.
    """
    import graphs
    from graphs.backends import inductor
    from graphs.training.collector import Collector

    original_step = Collector.step
    original_load = inductor.load_library
    rates: dict[str, float] = {}
    start: _Progress | None = None

    def load_and_restart_timer(directory: Path) -> inductor.Kernel:
        nonlocal start
        start = None
        return original_load(directory)

    def step_and_measure(collector: Collector) -> None:
        nonlocal start
        previous_update_count = collector.update_count
        original_step(collector)
        update_count = collector.update_count
        if rates or update_count == previous_update_count:
            return
        current = _Progress(time.perf_counter(), collector.step_count, update_count)
        start = start or current
        seconds = current.seconds - start.seconds
        if seconds > _TIMED_SECONDS:
            rates["steps"] = (current.steps - start.steps) / seconds
            rates["updates"] = (current.updates - start.updates) / seconds
            signal.raise_signal(signal.SIGINT)

    with (
        mock.patch.object(Collector, "step", step_and_measure),
        mock.patch.object(inductor, "load_library", load_and_restart_timer),
        mock.patch("graphs.reporting.html_report.write_report"),  # The report is slow to render, and unused.
        contextlib.suppress(KeyboardInterrupt),
    ):
        graphs.train(spec, overrides, run_directory, quiet=True)
    return rates


def _measure_training(spec: str, overrides: dict[str, Any], run_directory: Path) -> dict[str, Any]:
    """Run `_measure_steady_rates` in a subprocess, to isolate its peak memory, and return the table cells."""
    result = time_command(*_THIS_COMMAND, "--train", spec, json.dumps(overrides), run_directory)
    rates = json.loads(result.stdout.splitlines()[-1])
    summary = json.loads((run_directory / "summary.json").read_text())
    return {
        "Threads": summary["engine"]["threads"],
        "Steps per second": round(rates["steps"]),
        "Updates per second": round(rates["updates"]),
        "MB": round(result.peak_megabytes),
    }


def _make_cheetah_overrides(width: int, num_envs: int) -> dict[str, Any]:
    """Return overrides for HalfCheetah with two hidden layers of `width`, and one update per loop iteration."""
    return _NO_EVALUATION | {
        "env.id": "HalfCheetah-v5",
        "env.count": num_envs,
        "params.hidden": [width, width],
        "params.updates_per_step": 1 / num_envs,
    }


def time_shipped_specs(scratch_directory: Path, names: list[str]) -> list[TableRow]:
    """Measure the throughput of the first phase of each spec in `names`, or of all the CPU specs if it is empty."""
    names = names or sorted(path.stem for path in (ROOT / "specs").glob("*.yaml") if not path.stem.endswith("_gpu"))
    rows: list[TableRow] = []
    for name in names:
        overrides = dict(_NO_EVALUATION)
        if name == "dads_ant_manager":
            skills_run = scratch_directory / "skills_run"
            time_command(*RUNNER, "dads_ant", "--steps=10", "--eager", "--set=run.eval_episodes=0", "--out", skills_run)
            overrides["params.skills_run"] = str(skills_run)
        rows.append({"Spec": f"`{name}`"} | _measure_training(name, overrides, scratch_directory / name))
    return rows


def time_network_sizes(scratch_directory: Path) -> list[TableRow]:
    """Measure the throughput of SAC on HalfCheetah for each combination of layer width and env count."""
    rows: list[TableRow] = []
    for width in (64, 200, 1024):
        row: TableRow = {"Width": width}
        for num_envs in (1, 8, 64):
            overrides = _make_cheetah_overrides(width, num_envs) | {"run.steps": 10**6}
            cells = _measure_training("sac_pendulum", overrides, scratch_directory / f"{width}-{num_envs}")
            row[f"`env.count: {num_envs}`"] = f"{cells['Steps per second']:,}"
        # These two columns describe the last run, which has the most envs.
        rows.append(row | {"Threads": cells["Threads"], "MB": cells["MB"]})
    return rows


def _measure_inference(run_directory: str) -> dict[str, float]:
    """Return the seconds to import `graphs` and load a policy, and the median microseconds of one policy call."""
    start_time = time.perf_counter()
    import graphs

    def time_calls(policy: Any) -> float:
        obs = policy.observation_space.sample()
        durations = []
        for _ in range(_INFERENCE_CALL_COUNT):
            call_start_time = time.perf_counter()
            policy(obs)
            durations.append(time.perf_counter() - call_start_time)
        return statistics.median(durations) * 1e6

    default_policy = graphs.load_policy(run_directory)
    load_seconds = time.perf_counter() - start_time
    return {
        "load_seconds": load_seconds,
        "default_microseconds": time_calls(default_policy),
        "compiled_microseconds": time_calls(graphs.load_policy(run_directory, compiled=True)),
    }


def _time_commands(run_directory: Path, width: int, num_envs: int, warmup_steps: int) -> dict[str, float]:
    """Time each command on a SAC run that ends 10 loop iterations after `warmup_steps`."""
    overrides = _make_cheetah_overrides(width, num_envs)
    overrides |= {"params.warmup_steps": warmup_steps, "run.checkpoint_every": 0}
    spec_argv = ["sac_pendulum", *(f"--set={key}={value}" for key, value in overrides.items())]
    commands: dict[str, list[object]] = {
        "`--help`": ["--help"],
        "`check`": ["check", *spec_argv],
        "train": [*spec_argv, "--steps", warmup_steps + 10 * num_envs, "--out", run_directory],
        "`resume` for 10 iterations": ["resume", run_directory, "--steps", warmup_steps + 20 * num_envs],
        "`eval` of 10 episodes": ["eval", run_directory, "--episodes", 10],
        "`report`": ["report", run_directory],
        "`export`": ["export", run_directory, "--out", run_directory / "policy.onnx"],
    }
    timings = {f"{label}, s": round(time_command(*RUNNER, *argv).wall_seconds, 2) for label, argv in commands.items()}
    inference = json.loads(time_command(*_THIS_COMMAND, "--act", run_directory).stdout)
    timings["import and `load_policy`, s"] = round(inference["load_seconds"], 2)
    timings["`policy(obs)`, µs"] = round(inference["default_microseconds"])
    timings["the same with `compiled=True`, µs"] = round(inference["compiled_microseconds"])
    return timings


def time_interfaces(scratch_directory: Path) -> list[TableRow]:
    """Time every command and a loaded policy, on runs of three sizes."""
    sizes = {
        "Width 64": (64, 1, 1000),
        "Width 256": (256, 8, 10_000),
        "Width 1024, full replay": (1024, 64, 10**6),
    }
    rows: dict[str, TableRow] = {}
    for heading, (width, num_envs, warmup_steps) in sizes.items():
        timings = _time_commands(scratch_directory / str(width), width, num_envs, warmup_steps)
        for label, timing in timings.items():
            rows.setdefault(label, {"Measurement": label})[heading] = timing
    return list(rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=("specs", "sizes", "interfaces"), help="default: all")
    parser.add_argument("--only", nargs="+", default=[], metavar="SPEC", help="the specs to time in the part `specs`")
    # The benchmark passes these two options to its own subprocesses.
    parser.add_argument("--train", nargs=3, help=argparse.SUPPRESS)
    parser.add_argument("--act", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        spec, overrides_json, run_directory = arguments.train
        print(json.dumps(_measure_steady_rates(spec, json.loads(overrides_json), run_directory)))
        return
    if arguments.act:
        print(json.dumps(_measure_inference(arguments.act)))
        return
    parts: dict[str, Callable[[Path], list[TableRow]]] = {
        "specs": functools.partial(time_shipped_specs, names=arguments.only),
        "sizes": time_network_sizes,
        "interfaces": time_interfaces,
    }
    part_names = arguments.parts or list(parts)
    for name in part_names:
        with tempfile.TemporaryDirectory() as scratch_directory:
            print_table(parts[name](Path(scratch_directory)))


if __name__ == "__main__":
    main()
