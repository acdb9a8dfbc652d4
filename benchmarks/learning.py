"""Retrain rows of the table in docs/results.md, and rewrite them. All rows take about five hours on one core."""

import argparse
import json
import tempfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import attrs

from benchmarks.command_timing import ROOT, RUNNER, time_command
from graphs.metrics import flatten_metrics

_RESULTS_PATH = ROOT / "docs" / "results.md"
_HEADER_SEPARATOR = "|---|---|---|---|---|\n"
_EVALUATION_SEED = 12345


@attrs.frozen
class Experiment:
    """The runs that produce one row of the table."""

    spec: str
    seed_count: int
    metric_formats: Mapping[str, str]
    """The format specifier of each evaluation metric to report."""
    overrides: Sequence[str] = ()
    """`KEY=VALUE` templates. `{seed}` is the seed, and `{runs}` is the directory with the runs of earlier rows."""
    eval_episodes: int = 100


_SUCCESS = {"success_rate": ".2f"}
_RETURN = {"return_mean": ",.0f"}
_ARRIVAL = {"planner/arrival_rate": ".2f"}
_DELTA = {"planner/delta": ".2f"}
_COVERAGE = {"skills/distance": ".1f", "skills/cells": ".0f", "skills/sectors": ".0f"}
_FLAT_MAZE_OVERRIDES = (
    "env.id=skillwire/PointMaze-v0",
    "env.count=16",
    "env.eval_kwargs.goal=[0,16]",
    "run.steps=400000",
    "params.warmup_steps=10000",
    "params.updates_per_step=0.15",
    "params.batch_size=128",
)
_FLAT_CHAIN_OVERRIDES = (
    "env.id=skillwire/StochasticChain-v0",
    "env.count=16",
    "run.steps=150000",
    "params.updates_per_step=0.1875",
)
_BLIND_PENDULUM_OVERRIDES = ("env.id=skillwire/BlindPendulum-v0", "run.steps=60000")

EXPERIMENTS = {
    "dads_ant": Experiment("dads_ant", 3, _COVERAGE | _DELTA),
    "metra_ant": Experiment("metra_ant", 2, _COVERAGE | _DELTA),
    "dads_point": Experiment("dads_point", 1, _ARRIVAL),
    "metra_point": Experiment("metra_point", 1, _ARRIVAL),
    "lsd_point": Experiment("lsd_point", 1, _ARRIVAL),
    "diayn_point": Experiment("diayn_point", 3, {"separation/from_end": ".2f"}),
    "metra_half_cheetah": Experiment("metra_half_cheetah", 1, _COVERAGE | _ARRIVAL),
    "metra_tripod": Experiment("metra_tripod", 1, _COVERAGE | _ARRIVAL),
    "diayn_point_manager": Experiment("diayn_point_manager", 3, _SUCCESS),
    "dads_ant_manager": Experiment("dads_ant_manager", 2, _SUCCESS, ["params.skills_run={runs}/dads_ant-{seed}"]),
    "sac_ant_navigation": Experiment("sac_ant_navigation", 1, _SUCCESS),
    "hiro_point_maze": Experiment("hiro_point_maze", 3, _SUCCESS),
    "hiro_sac_point_maze": Experiment("hiro_sac_point_maze", 3, _SUCCESS),
    "hiro3_point_maze": Experiment("hiro3_point_maze", 3, _SUCCESS),
    "hac_point_maze": Experiment("hac_point_maze", 3, _SUCCESS),
    "cher_point_maze": Experiment("cher_point_maze", 3, _SUCCESS),
    "flat TD3 on that maze": Experiment("td3_pendulum", 1, _SUCCESS, _FLAT_MAZE_OVERRIDES),
    "hiro_ant_maze": Experiment("hiro_ant_maze", 1, _SUCCESS),
    "hdqn_chain": Experiment("hdqn_chain", 3, {"return_mean": ".3f"}, eval_episodes=10_000),
    "flat DQN on that chain": Experiment("dqn_cartpole", 1, {"return_mean": ".3f"}, _FLAT_CHAIN_OVERRIDES, 10_000),
    "hdqn_key": Experiment("hdqn_key", 3, {"return_mean": ".2f"}),
    "her_bit_flip": Experiment("her_bit_flip", 1, _SUCCESS),
    "the same without relabeling": Experiment("her_bit_flip", 1, _SUCCESS, ["params.relabel_share=0"]),
    "her_point_maze": Experiment("her_point_maze", 1, _SUCCESS),
    "her_fetch_reach": Experiment("her_fetch_reach", 3, _SUCCESS),
    "her_fetch_push": Experiment("her_fetch_push", 2, _SUCCESS),
    "her_fetch_pick_and_place": Experiment("her_fetch_pick_and_place", 1, _SUCCESS),
    "sac_pendulum": Experiment("sac_pendulum", 3, _RETURN),
    "td3_pendulum": Experiment("td3_pendulum", 3, _RETURN),
    "ddpg_pendulum": Experiment("ddpg_pendulum", 3, _RETURN),
    "dqn_cartpole": Experiment("dqn_cartpole", 5, _RETURN),
    "dddqn_cartpole": Experiment("dddqn_cartpole", 3, _RETURN),
    "ppo_cartpole": Experiment("ppo_cartpole", 1, _RETURN),
    "sac_cartpole": Experiment("sac_cartpole", 1, _RETURN),
    "sac_blind_pendulum": Experiment("sac_blind_pendulum", 1, _RETURN),
    "feed-forward SAC on that pendulum": Experiment("sac_pendulum", 1, _RETURN, _BLIND_PENDULUM_OVERRIDES),
    "dqn_catch": Experiment("dqn_catch", 1, _SUCCESS),
}
"""The experiments by row label, in table order."""


def train_and_evaluate(label: str, seed: int, runs_directory: Path) -> dict[str, float]:
    """Train one seed of the row `label`, and return its evaluation metrics, `cpu_minutes` and `peak_megabytes`."""
    experiment = EXPERIMENTS[label]
    run_directory = runs_directory / f"{label}-{seed}"
    flags = [f"--set={override.format(seed=seed, runs=runs_directory)}" for override in experiment.overrides]
    flags.append("--set=run.threads=1")
    training = time_command(*RUNNER, experiment.spec, *flags, "--seed", seed, "--out", run_directory)
    evaluation = time_command(
        *RUNNER, "eval", run_directory, "--episodes", experiment.eval_episodes, "--seed", _EVALUATION_SEED, "--json"
    )
    usage = {"cpu_minutes": training.cpu_seconds / 60, "peak_megabytes": training.peak_megabytes}
    return flatten_metrics(json.loads(evaluation.stdout)) | usage


def format_row(label: str, results: Sequence[Mapping[str, float]]) -> str:
    """Return the Markdown row for `label`, from one result of `train_and_evaluate` per seed."""
    experiment = EXPERIMENTS[label]
    metric_texts = []
    for name, format_spec in experiment.metric_formats.items():
        values = ", ".join(format(result[name], format_spec) for result in results)
        metric_texts.append(f"`{name.rpartition('/')[2]}` {values}")
    cpu_minutes = [result["cpu_minutes"] for result in results]
    min_minutes = f"{min(cpu_minutes):.1f}"
    max_minutes = f"{max(cpu_minutes):.1f}"
    cells = (
        f"`{label}`" if label == experiment.spec else label,
        f"{results[0]['step']:,.0f}",
        "; ".join(metric_texts),
        min_minutes if min_minutes == max_minutes else f"{min_minutes} to {max_minutes}",
        f"{max(result['peak_megabytes'] for result in results):,.0f}",
    )
    return f"| {' | '.join(cells)} |"


def read_results_page() -> tuple[str, dict[str, str]]:
    """Return the text of docs/results.md that precedes the table's rows, and the rows by label."""
    preamble, separator, body = _RESULTS_PATH.read_text().partition(_HEADER_SEPARATOR)
    return preamble + separator, {row.split("|")[1].strip(" `"): row for row in body.splitlines()}


def write_row(label: str, row: str) -> None:
    """Add or replace the row `label` in docs/results.md."""
    preamble, rows = read_results_page()
    rows[label] = row
    _RESULTS_PATH.write_text(preamble + "".join(f"{rows[name]}\n" for name in EXPERIMENTS if name in rows))


def check_results_page(pending_labels: Collection[str]) -> None:
    """Exit unless the table has the rows of `EXPERIMENTS`, in order. Rows in `pending_labels` may be missing."""
    _, rows = read_results_page()
    expected_labels = [label for label in EXPERIMENTS if label in rows or label not in pending_labels]
    if list(rows) != expected_labels:
        mismatched = ", ".join(sorted(rows.keys() ^ set(expected_labels))) or "their order"
        raise SystemExit(f"the rows of {_RESULTS_PATH} differ from EXPERIMENTS in: {mismatched}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows",
        nargs="*",
        choices=EXPERIMENTS,
        metavar="ROW",
        help="default: all. dads_ant_manager must be preceded by dads_ant",
    )
    parser.add_argument("--check", action="store_true", help="only check that the table has the expected rows")
    arguments = parser.parse_args()
    labels = [] if arguments.check else arguments.rows or list(EXPERIMENTS)
    check_results_page(labels)
    with tempfile.TemporaryDirectory() as runs_directory:
        for label in labels:
            seeds = range(EXPERIMENTS[label].seed_count)
            results = [train_and_evaluate(label, seed, Path(runs_directory)) for seed in seeds]
            # Each row is written immediately, so that an interrupt loses at most one.
            write_row(label, format_row(label, results))


if __name__ == "__main__":
    main()
