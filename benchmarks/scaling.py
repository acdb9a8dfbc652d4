"""Measure how sweeps, remote envs and the joint report scale. Requires the extra `ray` and the program `taskset`."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.command_timing import (
    RUNNER,
    TableRow,
    make_cold_cache_env,
    print_table,
    read_metrics,
    read_step_rate,
    time_command,
)

_SWEEP_SEED_COUNT = 8
_REPORT_CONFIG_COUNT = 40
_REPORT_SEED_COUNT = 5


def _count_kernels(cache_env: dict[str, str]) -> int:
    return len(list(Path(cache_env["SKILLWIRE_CACHE"]).rglob("kernel.so")))


def time_sweep(scratch_directory: Path) -> list[TableRow]:
    """Compare a sweep with the same runs in sequence on one core. Both start with empty caches."""
    spec_argv = ("sac_pendulum", "--steps", 8000)
    sweep_env = make_cold_cache_env(scratch_directory / "sweep_cache")
    sweep_argv = (*RUNNER, "sweep", *spec_argv, "--seeds", _SWEEP_SEED_COUNT, "--out", scratch_directory / "sweep")
    sweep_seconds = time_command(*sweep_argv, env=sweep_env).wall_seconds

    sequential_env = make_cold_cache_env(scratch_directory / "sequential_cache")
    single_core_argv = ("taskset", "-c", "0", *RUNNER, *spec_argv, "--set", "run.threads=1")
    sequential_seconds = 0.0
    for seed in range(_SWEEP_SEED_COUNT):
        argv = (*single_core_argv, "--seed", seed, "--out", scratch_directory / str(seed))
        sequential_seconds += time_command(*argv, env=sequential_env).wall_seconds

    row: TableRow = {
        "Sweep, s": sweep_seconds,
        "Sequential, s": sequential_seconds,
        "Speedup": sequential_seconds / sweep_seconds,
        "Sweep kernels": _count_kernels(sweep_env),
        "Sequential kernels": _count_kernels(sequential_env),
    }
    return [row]


def _measure_slow_env_rate(num_envs: int, remote: str | None, run_directory: Path) -> float:
    """Return the env steps per second of eager SAC on `num_envs` slow envs, with `remote` as `env.remote`."""
    sections = {
        "env": {"id": f"{Path(__file__).with_name('slow_env.py')}:Slow-v0", "count": num_envs, "remote": remote},
        "run": {"steps": 200 * num_envs, "log_every": 50 * num_envs, "eval_episodes": 0},
        "params": {"warmup_steps": 10 * num_envs, "updates_per_step": 1 / num_envs, "batch_size": 64},
    }
    flags = [f"--set={name}={json.dumps(section)}" for name, section in sections.items()]
    time_command(*RUNNER, "sac_pendulum", *flags, "--eager", "--out", run_directory)
    return read_step_rate(run_directory)


def time_remote_envs(scratch_directory: Path) -> list[TableRow]:
    """Compare the throughput of 16 remote envs with that of one in-process env."""
    baseline_rate = _measure_slow_env_rate(1, None, scratch_directory / "baseline")
    rows: list[TableRow] = [{"Envs": 1, "Remote": None, "Steps per second": baseline_rate, "Speedup": 1.0}]
    num_envs = 16
    for remote in ("process", "ray"):
        rate = _measure_slow_env_rate(num_envs, remote, scratch_directory / remote)
        rows.append({"Envs": num_envs, "Remote": remote, "Steps per second": rate, "Speedup": rate / baseline_rate})
    return rows


def _copy_run(source: Path, destination: Path, config_index: int, seed: int, rng: np.random.Generator) -> None:
    """Copy a run as if it had another `tau` and another seed, and add noise to its metrics."""
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns("checkpoints", "events*"))
    spec_text = (source / "spec.yaml").read_text()
    spec_text = spec_text.replace("\n  tau: 0.01", f"\n  tau: 0.01{config_index}", 1)
    spec_text = spec_text.replace("\nrun:\n", f"\nrun:\n  seed: {seed}\n")
    (destination / "spec.yaml").write_text(spec_text)
    lines = []
    for row in read_metrics(source):
        noisy_row = {name: value + rng.normal() if "/" in name else value for name, value in row.items()}
        lines.append(f"{json.dumps(noisy_row)}\n")
    (destination / "metrics.jsonl").write_text("".join(lines))


def time_joint_report(scratch_directory: Path) -> list[TableRow]:
    """Time a report on 200 copies of one real run, which has 200 rows of metrics and probe figures."""
    source = scratch_directory / "source"
    time_command(*RUNNER, "dads_point", "--steps", 20_000, "--eager", "--set", "params.batch_size=32", "--out", source)
    runs_directory = scratch_directory / "runs"
    rng = np.random.default_rng(0)
    for config_index in range(_REPORT_CONFIG_COUNT):
        for seed in range(_REPORT_SEED_COUNT):
            _copy_run(source, runs_directory / f"{config_index}-{seed}", config_index, seed, rng)
    seconds = time_command(*RUNNER, "report", runs_directory).wall_seconds
    return [{"Seconds": seconds, "MB": (runs_directory / "report.html").stat().st_size / 2**20}]


def main() -> None:
    parts = {"sweep": time_sweep, "remote": time_remote_envs, "report": time_joint_report}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    part_names = parser.parse_args().parts or list(parts)
    for name in part_names:
        with tempfile.TemporaryDirectory() as scratch_directory:
            print_table(parts[name](Path(scratch_directory)))


if __name__ == "__main__":
    main()
