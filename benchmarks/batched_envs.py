"""Measure the loop on batched envs, with no updates: 1,024 Ants, and point envs in growing numbers."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium

from benchmarks.command_timing import RUNNER, TableRow, print_table, read_step_rate, time_command
from graphs.spec.loader import load_spec

_ANT_COUNT = 1024
_ANT_ITERATIONS = 60
_BARE_ANT_STEPS = 10_000
_POINT_STEPS = {64: 2_000_000, 1024: 10_000_000, 16_384: 16_000_000}
"""The length of the run with each number of envs."""
_POINT_CAPACITY = 1_000_000


def _make_overrides(num_envs: int, steps: int) -> dict[str, Any]:
    return {
        "env.vectorized": True,
        "env.count": num_envs,
        "run.steps": steps,
        "run.eval_episodes": 0,
        "params.warmup_steps": 2 * steps,
    }


def _measure_bare_ant_rate() -> float:
    """Return the steps per second of one of Gymnasium's Ants with random actions, which are sampled beforehand."""
    settings = load_spec("dads_ant").env
    with gymnasium.make(settings.id, settings.max_episode_steps, disable_env_checker=True, **settings.kwargs) as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        actions = [env.action_space.sample() for _ in range(_BARE_ANT_STEPS)]
        start_time = time.perf_counter()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
    return _BARE_ANT_STEPS / (time.perf_counter() - start_time)


def time_ants(scratch_directory: Path) -> list[TableRow]:
    """Compare `dads_ant` with one Gymnasium Ant, which is timed before and after it."""
    overrides = _make_overrides(_ANT_COUNT, _ANT_COUNT * _ANT_ITERATIONS) | {"run.log_every": 10 * _ANT_COUNT}
    flags = [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]
    rate_before = _measure_bare_ant_rate()
    result = time_command(*RUNNER, "dads_ant", *flags, "--out", scratch_directory / "run")
    bare_rate = (rate_before + _measure_bare_ant_rate()) / 2
    rate = read_step_rate(scratch_directory / "run")
    return [{"Steps per second": rate, "One Ant": bare_rate, "Ratio": rate / bare_rate, "MB": result.peak_megabytes}]


def _train_points(num_envs: int, run_directory: Path) -> tuple[float, float]:
    """Train in this process. Return the steps per second, and the fraction of the run's time spent on checkpoints."""
    import graphs
    from graphs.training.callbacks.base import Callback

    class CheckpointTimer(Callback):
        seconds = 0.0

        def on_before_checkpoint(self) -> None:
            self.start_time = time.perf_counter()

        def on_checkpoint(self, path: Path) -> None:
            self.seconds += time.perf_counter() - self.start_time

    timer = CheckpointTimer()
    overrides = _make_overrides(num_envs, _POINT_STEPS[num_envs]) | {"params.capacity": _POINT_CAPACITY}
    run = graphs.train("dads_point", overrides, run_directory, quiet=True, callbacks=[timer])
    return read_step_rate(run_directory), timer.seconds / run.summary["seconds"]


def time_points(scratch_directory: Path) -> list[TableRow]:
    """Time `dads_point`, whose iterations then consist of acting, stepping and storing."""
    rows: list[TableRow] = []
    for num_envs in _POINT_STEPS:
        argv = (sys.executable, "-m", "benchmarks.batched_envs", "--train", num_envs, scratch_directory / str(num_envs))
        rate, checkpoint_fraction = map(float, time_command(*argv).stdout.split())
        rows.append(
            {
                "Envs": num_envs,
                "Iteration, µs": round(1e6 * num_envs / rate),
                "For each env, µs": round(1e6 / rate, 2),
                "Checkpoints": f"{checkpoint_fraction:.1%}",
            }
        )
    return rows


def main() -> None:
    parts = {"ants": time_ants, "points": time_points}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    # The benchmark passes this option to its own subprocesses.
    parser.add_argument("--train", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.train:
        print(*_train_points(int(arguments.train[0]), Path(arguments.train[1])))
        return
    for name in arguments.parts or list(parts):
        with tempfile.TemporaryDirectory() as scratch_directory:
            print_table(parts[name](Path(scratch_directory)))


if __name__ == "__main__":
    main()
