"""Compare the returns of Skillwire and SBX after 100,000 steps of SAC on HalfCheetah. Requires the extra `bench`."""

import argparse
import importlib
import tempfile

import numpy as np

from benchmarks.command_timing import TableRow, print_table
from benchmarks.workloads import Workload

WORKLOAD = Workload("SAC", "sac_pendulum", "HalfCheetah-v5", width=256, batch_size=256, steps=100_000)
_LEARNERS = ("float32", "bfloat16", "sbx")
"""Skillwire at each precision, and SBX."""
_EVAL_EPISODES = 100


def _measure_skillwire_return(precision: str, seed: int, device: str) -> float:
    import graphs

    overrides = WORKLOAD.get_overrides()
    overrides["run"] |= {
        "precision": precision,
        "seed": seed,
        "eval_episodes": _EVAL_EPISODES,
        "threads": 1,
        "device": device,
    }
    with tempfile.TemporaryDirectory() as run_directory:
        run = graphs.train(WORKLOAD.spec, overrides, run_directory, quiet=True)
        return run.summary["evaluation"]["return_mean"]


def _measure_sbx_return(seed: int) -> float:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    model = WORKLOAD.make_baseline_model(importlib.import_module("sbx"), seed)
    model.learn(WORKLOAD.steps)
    eval_env = make_vec_env(WORKLOAD.env_id, 20, seed=seed + 1000)
    mean_return, _ = evaluate_policy(model, eval_env, _EVAL_EPISODES)
    return float(np.mean(mean_return))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_LEARNERS, default=list(_LEARNERS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", default="cpu", help="Skillwire's run.device")
    arguments = parser.parse_args()
    rows: list[TableRow] = []
    for learner in arguments.only:
        row: TableRow = {"Learner": learner}
        for seed in arguments.seeds:
            if learner == "sbx":
                mean_return = _measure_sbx_return(seed)
            else:
                mean_return = _measure_skillwire_return(learner, seed, arguments.device)
            row[f"Seed {seed}"] = round(mean_return)
        rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
