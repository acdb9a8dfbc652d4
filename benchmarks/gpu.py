"""Run the CUDA tests, and measure training on a GPU. A part whose packages are not installed is skipped."""

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import graphs
from benchmarks.command_timing import ROOT, TableRow, print_table, read_metrics, read_step_rate
from benchmarks.speed import _train_baseline
from benchmarks.workloads import Workload
from graphs.training.callbacks.base import Callback

_TEST_KEYWORDS = "cuda or gpu or device"
_TEST_TIMEOUT_SECONDS = 270
_CHEETAH = Workload("SAC", "sac_pendulum", "HalfCheetah-v5", width=256, batch_size=256, steps=9000)
_ANT_SPEC = "dads_ant_gpu"
_MAX_ANT_SECONDS = 180
_SKILL_COUNT = 64
_SECTOR_COUNT = 8


class _TimeLimit(Callback):
    def on_metrics(self, row: dict[str, Any]) -> None:
        if row["seconds"] > _MAX_ANT_SECONDS:
            raise TimeoutError


def _find_missing_packages(*names: str) -> list[str]:
    return [name for name in names if importlib.util.find_spec(name) is None]


def _make_row(figure: str, value: str) -> TableRow:
    return {"Figure": figure, "Value": value}


def run_tests() -> list[TableRow]:
    """Run the tests of the device path. They use the GPU, since there is one."""
    if missing := _find_missing_packages("pytest", "xdist", "hypothesis"):
        return [_make_row("CUDA tests", f"skipped: {', '.join(missing)} not installed (the extra 'test')")]
    command = [sys.executable, "-m", "pytest", "-q", "-k", _TEST_KEYWORDS]
    try:
        result = "failed" if subprocess.run(command, cwd=ROOT, timeout=_TEST_TIMEOUT_SECONDS).returncode else "passed"
    except subprocess.TimeoutExpired:
        result = f"failed to finish in {_TEST_TIMEOUT_SECONDS} s"
    return [_make_row("CUDA tests", result)]


def measure_cheetah() -> list[TableRow]:
    """Measure SAC on one HalfCheetah, which is simulated on the CPU, in Skillwire and in SBX."""
    with tempfile.TemporaryDirectory() as run_directory:
        graphs.train(_CHEETAH.spec, _CHEETAH.get_overrides() | {"run.device": "cuda"}, run_directory, quiet=True)
        rate = read_step_rate(Path(run_directory))
    rows = [_make_row("SAC on one HalfCheetah, steps per second", f"{rate:,.0f}")]
    figure = "the same in SBX"
    if _find_missing_packages("sbx"):
        return [*rows, _make_row(figure, "skipped: SBX is not installed (the extra 'bench')")]
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would reserve most of the GPU's memory.
    if importlib.import_module("jax").default_backend() != "gpu":
        return [*rows, _make_row(figure, "skipped: JAX has no CUDA plugin (pip install 'jax[cuda13]')")]
    baseline_rate, _ = _train_baseline(_CHEETAH, "sbx")
    return [*rows, _make_row(figure, f"{baseline_rate:,.0f}; Skillwire is {rate / baseline_rate:.2f} times as fast")]


def measure_ant() -> list[TableRow]:
    """Train the Ant's skills, and measure the speed and how far they lead on Gymnasium's own Ant."""
    if _find_missing_packages("mujoco_warp"):
        return [_make_row(_ANT_SPEC, "skipped: MuJoCo Warp is not installed (the extra 'warp')")]
    with tempfile.TemporaryDirectory() as directory:
        run_directory = Path(directory)
        try:
            graphs.train(_ANT_SPEC, {"run.eval_episodes": 0}, run_directory, quiet=True, callbacks=[_TimeLimit()])
        except TimeoutError:
            return [_make_row(_ANT_SPEC, f"stopped at {read_step_rate(run_directory):,.0f} steps per second")]
        return describe_ant_run(run_directory)


def describe_ant_run(run_directory: Path) -> list[TableRow]:
    """Return the speed of the finished run in `run_directory`, and the distances that its skills reach."""
    rate = read_step_rate(run_directory)
    last_row = read_metrics(run_directory)[-1]
    displacements = _measure_displacements(run_directory)
    distances = np.linalg.norm(displacements, axis=1)
    headings = np.arctan2(displacements[:, 1], displacements[:, 0])
    sectors = np.round(headings / (2 * np.pi) * _SECTOR_COUNT).astype(int) % _SECTOR_COUNT
    worst_distance = min(distances[sectors == sector].max(initial=0) for sector in range(_SECTOR_COUNT))
    return [
        _make_row(f"{_ANT_SPEC}, steps per second", f"{rate:,.0f}"),
        _make_row("its training time at that rate, s", f"{last_row['step'] / rate:.0f}"),
        _make_row("its total time, with compilation, s", f"{last_row['seconds']:.0f}"),
        _make_row(f"mean distance of {_SKILL_COUNT} skills, m", f"{distances.mean():.1f}"),
        _make_row(f"distance reached in all {_SECTOR_COUNT} sectors, m", f"{worst_distance:.1f}"),
    ]


def _measure_displacements(run_directory: Path) -> np.ndarray:
    """Return the final displacements `[skill, 2]` of uniformly sampled skills, each in one episode of one Ant."""
    policy = graphs.load_policy(run_directory)
    displacements = []
    with policy.make_env() as env:
        for seed, skill in enumerate(np.random.default_rng(0).uniform(-1, 1, (_SKILL_COUNT, 2))):
            obs, _ = env.reset(seed=seed)
            start = obs[:2].copy()
            is_done = False
            while not is_done:
                obs, _, terminated, truncated, _ = env.step(policy(obs, skill=skill))
                is_done = terminated or truncated
            displacements.append(obs[:2] - start)
    return np.array(displacements)


_PARTS: dict[str, Callable[[], list[TableRow]]] = {"tests": run_tests, "ant": measure_ant, "cheetah": measure_cheetah}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=_PARTS, help="default: all")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU; without one, pytest runs these tests on an emulated device")
    rows = [_make_row("GPU", f"{torch.cuda.get_device_name()}, torch {torch.__version__}")]
    for name in arguments.parts or _PARTS:
        rows += _PARTS[name]()
    print_table(rows)
    if any(str(row["Value"]).startswith("failed") for row in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
