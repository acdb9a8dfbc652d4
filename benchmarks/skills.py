"""Train the four skill-discovery methods on the Ant with the same budget, and generate their table and plot.

An existing run in the runs directory is reused, and is resumed first if it is unfinished.
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.command_timing import RUNNER, TableRow, print_table, time_command
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from graphs.reporting.charts import STYLE, draw_paths
from graphs.training.run_directory import read_finished_summary

_USES_XY_PRIOR = {"dads": True, "diayn": True, "metra": False, "lsd": False}
"""For each method, whether its model receives only x and y."""
_FLAGS = {
    "dads": (
        "--steps=720000",
        "--set=params.heading=null",
        "--set=params.spread={type: LinearSchedule, start: 0.25, end: 0.175, steps: 100%}",
    )
}
"""What gives a method's spec the frame and the budget of the others."""
_EVALUATION_SEED = 12345
_AXIS_LIMITS = (-35, 35)


def _ensure_trained(method: str, run_directory: Path) -> None:
    """Train or resume the Ant spec of `method`, unless `run_directory` contains a finished run."""
    if not run_directory.exists():
        time_command(*RUNNER, f"{method}_ant", *_FLAGS.get(method, ()), "--out", run_directory)
    elif not read_finished_summary(run_directory):
        time_command(*RUNNER, "resume", run_directory)


def _make_row(method: str, metrics: dict[str, Any]) -> TableRow:
    coverage = metrics["skills"]
    planner = metrics.get("planner")
    return {
        "Method": method.upper(),
        "x-y prior": "yes" if _USES_XY_PRIOR[method] else "no",
        "Distance, m": round(coverage["distance"], 1),
        "Sectors": int(coverage["sectors"]),
        "Cells": int(coverage["cells"]),
        "Skill accuracy from path": f"{metrics['separation']['from_path']:.0%}",
        "Final distance to goal, m": f"{planner['final_distance']:.1f}" if planner else "no planner",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=Path("runs/skills"), help="the runs directory")
    parser.add_argument("--picture", type=Path, default=Path("docs/images/skills.png"), help="the image file to write")
    arguments = parser.parse_args()
    rows: list[TableRow] = []
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(12, 3.4), layout="constrained")
        axes_row = figure.subplots(1, len(_USES_XY_PRIOR))
        for axes, (method, uses_xy_prior) in zip(axes_row, _USES_XY_PRIOR.items(), strict=True):
            run_directory = arguments.runs / method
            _ensure_trained(method, run_directory)
            evaluator = CheckpointEvaluator(run_directory, seed=_EVALUATION_SEED).evaluator
            evaluation = evaluator.evaluate(1, evaluator.graph.modes)
            rows.append(_make_row(method, evaluation.metrics))
            draw_paths(axes, evaluation.figures["skills"])
            axes.set_aspect("equal", adjustable="box")
            prior_label = "with an x-y prior" if uses_xy_prior else "no x-y prior"
            axes.set(title=f"{method.upper()}, {prior_label}", xlim=_AXIS_LIMITS, ylim=_AXIS_LIMITS)
        figure.savefig(arguments.picture, dpi=90)
    print_table(rows)


if __name__ == "__main__":
    main()
