"""Kill runs at random times, resume each one to completion, and compare it with an uninterrupted run."""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import random
import tempfile
import time
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import attrs

import graphs
from benchmarks.command_timing import TableRow, print_table
from graphs.checkpoints.comparison import get_run_outcome

_SMALL_REPLAY: dict[str, Any] = {"params.warmup_steps": 400, "params.capacity": 2000}
_RUN_OVERRIDES = {"run.checkpoint_every": "10%", "run.eval_every": "50%", "run.eval_episodes": 1, "run.threads": 1}
WORKLOADS: dict[str, tuple[str, dict[str, Any]]] = {
    "SAC": ("sac_pendulum", _SMALL_REPLAY | {"run.steps": 2500}),
    "prioritized DQN": ("dddqn_cartpole", _SMALL_REPLAY | {"run.steps": 3000, "params.prioritized": True}),
    "HER": ("her_bit_flip", _SMALL_REPLAY | {"run.steps": 8000}),
    "HIRO": ("hiro_point_maze", _SMALL_REPLAY | {"run.steps": 5000}),
    "DADS": ("dads_ant", _SMALL_REPLAY | {"run.steps": 2500, "modes": None, "events.replan": None}),
    "PPO": ("ppo_cartpole", {"run.steps": 12_000}),
}
_STAGES = ("during startup", "during training", "during a save", "after training")

# The fork server imports these modules once, so that a random kill is likely to occur during training.
_PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
_PROCESS_CONTEXT.set_forkserver_preload(
    [
        "graphs.training.resume",
        "graphs.reporting.html_report",
        "torch.fx.experimental.proxy_tensor",
        "torch._dynamo",
        "torch.utils.tensorboard",
    ]
)


@attrs.frozen
class _TrainingJob:
    """A restartable job, as on a preemptible machine."""

    spec: str
    overrides: dict[str, Any]
    eager: bool

    def train_or_resume(self, run_directory: Path) -> None:
        """Resume the run in `run_directory` if it has a checkpoint, and otherwise start it."""
        if _has_checkpoint(run_directory):
            graphs.resume(run_directory, quiet=True)
        else:
            graphs.train(self.spec, self.overrides, run_directory, eager=self.eager, quiet=True)

    def start_process(self, run_directory: Path) -> BaseProcess:
        """Start `train_or_resume` in a new process."""
        process = _PROCESS_CONTEXT.Process(target=self.train_or_resume, args=(run_directory,))
        process.start()
        return process

    def run_to_completion(self, run_directory: Path) -> float:
        """Run `train_or_resume` in a new process, and return its duration in seconds."""
        start_time = time.perf_counter()
        process = self.start_process(run_directory)
        process.join()
        if process.exitcode:
            raise SystemExit(f"the run in {run_directory} failed with exit code {process.exitcode}")
        return time.perf_counter() - start_time


def _has_checkpoint(run_directory: Path) -> bool:
    return any(run_directory.glob("checkpoints/step-*"))


def _get_stage_at_kill(run_directory: Path) -> str:
    """Infer from the files of a killed run which of `_STAGES` it was in."""
    with contextlib.suppress(FileNotFoundError):
        if json.loads((run_directory / "summary.json").read_text())["status"] == "finished":
            return "after training"
    if (run_directory / "checkpoints" / ".partial").exists():
        return "during a save"
    return "during training" if _has_checkpoint(run_directory) else "during startup"


def _kill_and_resume(job: _TrainingJob, kill_count: int, scratch_directory: Path, rng: random.Random) -> dict[str, int]:
    """Kill and resume `kill_count` runs of `job`. Count the kills in each stage, and the identical outcomes."""
    run_directories = (scratch_directory / str(index) for index in itertools.count())
    # The first run fills the kernel cache, so that the duration of the second excludes compilation.
    job.run_to_completion(next(run_directories))
    reference_directory = next(run_directories)
    duration = job.run_to_completion(reference_directory)
    expected_outcome = get_run_outcome(reference_directory)
    counts = dict.fromkeys(("kills", "identical", *_STAGES), 0)
    while counts["kills"] < kill_count:
        run_directory = next(run_directories)
        process = job.start_process(run_directory)
        process.join(rng.uniform(0, duration))
        process.kill()
        process.join()
        finished_before_kill = process.exitcode == 0
        if finished_before_kill:
            continue
        counts["kills"] += 1
        counts[_get_stage_at_kill(run_directory)] += 1
        job.run_to_completion(run_directory)
        if get_run_outcome(run_directory) == expected_outcome:
            counts["identical"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="the total, divided evenly among the workloads")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--eager", action="store_true")
    arguments = parser.parse_args()
    rng = random.Random(arguments.seed)
    kills_per_workload, remainder = divmod(arguments.kills, len(WORKLOADS))
    rows: list[TableRow] = []
    for index, (name, (spec, overrides)) in enumerate(WORKLOADS.items()):
        job = _TrainingJob(spec, overrides | _RUN_OVERRIDES, arguments.eager)
        kill_count = kills_per_workload + (index < remainder)
        with tempfile.TemporaryDirectory() as scratch_directory:
            rows.append({"workload": name, **_kill_and_resume(job, kill_count, Path(scratch_directory), rng)})
    print_table(rows)
    if any(row["identical"] != row["kills"] for row in rows):
        raise SystemExit("some resumed runs differ from the uninterrupted run")


if __name__ == "__main__":
    main()
