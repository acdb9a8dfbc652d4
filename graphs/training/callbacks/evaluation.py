"""Evaluation during training."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphs.inference.evaluation import Evaluator
from graphs.io import write_json
from graphs.metrics import compute_score, flatten_metrics
from graphs.seeding import EVALUATION_STREAM
from graphs.training.callbacks.base import Callback, Record, RunContext
from graphs.training.progress import format_metrics


class EvaluationCallback(Callback):
    """Evaluates every `interval` steps and at the end of each phase, and requests a checkpoint for a phase's best."""

    def __init__(self, interval: int) -> None:
        self.interval = interval

    def on_record(self, run: RunContext, record: Record) -> None:
        settings = run.graph.spec.run
        is_scheduled = record.reason == "interval" and record.has_interval_elapsed(self.interval)
        if not settings.eval_episodes or not (is_scheduled or record.reason == "phase_end"):
            return
        try:
            metrics = _evaluate(run, record)
        except BaseException:
            record.needs_checkpoint = True  # An env that fails in evaluation then costs no training.
            raise
        record.evaluation = metrics
        record.metrics |= flatten_metrics(metrics, "eval/")
        run.statistics.evaluation = metrics
        run.statistics.phases[record.phase]["evaluation"] = metrics
        score = compute_score(metrics, settings.best_metric)
        if score >= run.statistics.best_scores.get(record.phase, []):
            run.statistics.best_scores[record.phase] = score
            record.needs_checkpoint = True
        for callback in run.callbacks:
            callback.on_evaluation(metrics)


def _evaluate(run: RunContext, record: Record) -> dict[str, Any]:
    """Run the phase's own episodes, and the probes of the modes of this phase and later ones."""
    graph = run.graph
    settings = graph.spec.run
    phase_names = [phase.name for phase in graph.spec.phases]
    remaining_phases = phase_names[phase_names.index(record.phase) :]
    mode_names = [name for name, mode in graph.modes.items() if mode.phase in remaining_phases]
    seed_key = (settings.seed, EVALUATION_STREAM, record.step)
    factories = run.validated.env_factories
    evaluator = Evaluator(
        graph,
        factories,
        record.phase,
        record.step,
        seed_key,
        wrapper_state=run.wrapper_state,
        reports_task_reward=run.statistics.reports_task_reward,
    )
    result = evaluator.evaluate(settings.eval_episodes, mode_names)
    _update_figures(run.directory / "figures.json", record.phase, result.figures)
    run.progress.log_once(f"evaluation at step {record.step:,}: {format_metrics(result.metrics)}")
    for figure in result.figures.values():
        if "problem" in figure and record.step >= settings.steps:
            run.progress.log_once(f"warning: {figure['problem']}")
    return result.metrics


def _update_figures(path: Path, phase: str, figures: Mapping[str, dict[str, Any]]) -> None:
    """The figures of an earlier phase stay, unless `figures` has the same name."""
    previous_figures = {}
    with contextlib.suppress(FileNotFoundError, ValueError):
        previous_figures = json.loads(path.read_text(encoding="utf-8"))
    write_json(path, previous_figures | {name: figure | {"phase": phase} for name, figure in figures.items()})
