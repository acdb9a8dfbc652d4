"""The `report` command: one self-contained HTML page for one run or several."""

import base64
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import jinja2
import numpy as np

from graphs.errors import SpecError
from graphs.io import write_file
from graphs.reporting import charts
from graphs.reporting.csv_export import to_csv
from graphs.reporting.graph_visualization import to_svg
from graphs.reporting.grouping import RunGroup, group_runs_by_config
from graphs.reporting.output_files import validate_report_path
from graphs.reporting.ranking import list_ranking_metrics, rank_groups
from graphs.reporting.records import CORRUPT_RECORD_ERRORS, RunRecords, make_corrupt_run_error
from graphs.reporting.statistics import Estimate, estimate_curve, estimate_iqm

_TEMPLATE_DIRECTORY = Path(__file__).parent
_PERFORMANCE_PREFIXES = ("eval", "episode")
"""The prefixes of the metrics that are charted first, and also against wall-clock time if there are several runs."""
_X_COLUMNS = {"steps": 0, "seconds": 1}
_VALUE_COLUMN = 2


@attrs.frozen
class _Section:
    """The results of one phase. Each phase has its own env and reward, so no chart spans two."""

    phase: str | None
    """None if no run has more than one phase."""
    metrics: dict[str, dict[RunGroup, Estimate]]
    figures: list[tuple[RunRecords, dict[str, Any]]]
    curves: dict[str, list[tuple[str, str]]]
    """By metric prefix, the title and data URL of each chart."""


def write_report(run_directories: Sequence[str | os.PathLike[str]], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the report on `run_directories` to `out`, and return its path. For several runs, write a CSV beside it.

    A sweep's directory is expanded to its runs. `out` defaults to `report.html` in the only directory, or in the
    working directory if there are several. Only the files of an earlier report are replaced.
    """
    directories = _find_run_directories(run_directories)
    runs = [RunRecords.read(directory) for directory in directories]
    default_directory = Path(run_directories[0]) if len(run_directories) == 1 else Path()
    report_path = Path(out) if out else default_directory / "report.html"
    validate_report_path(report_path, directories)
    files = {}
    try:
        groups = group_runs_by_config(runs)
        if len(runs) > 1:
            files[report_path.with_suffix(".csv")] = to_csv(groups)
        files[report_path] = _render_page(runs, groups).encode()
    except CORRUPT_RECORD_ERRORS as error:
        raise make_corrupt_run_error(", ".join(map(str, directories[:3])), error) from None
    try:
        for path, content in files.items():
            write_file(path, content)
    except OSError as error:
        message = f"cannot write the report: {error.strerror}; choose another file with --out"
        raise SpecError(message, report_path) from None
    return report_path


def _find_run_directories(paths: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """Expand each sweep directory in `paths` to its runs, and drop duplicates."""
    directories = []
    for path in map(Path, paths):
        if (path / "summary.json").exists():
            directories.append(path)
        else:
            # A path with no runs is kept, so that reading it reports the error.
            directories += sorted(summary.parent for summary in path.glob("*/summary.json")) or [path]
    return list({directory.resolve(): directory for directory in directories}.values())


def _render_page(runs: list[RunRecords], groups: list[RunGroup]) -> str:
    ranking_metrics = list_ranking_metrics(groups)
    leading_names = [metric.name for metric in ranking_metrics]
    ranked_groups = rank_groups(groups, ranking_metrics)
    charted_groups = ranked_groups[: len(charts.PALETTE)]
    sections = [
        _Section(
            phase=phase,
            metrics=_move_to_front(_estimate_metrics(ranked_groups, phase), leading_names),
            figures=_render_probe_figures(charted_groups, phase),
            curves=_render_curves(charted_groups, phase, leading_names),
        )
        for phase in _list_phases(runs)
    ]
    evaluated_names = {name for run in runs for name in run.get_evaluation()}
    script = (_TEMPLATE_DIRECTORY / "sorting.js").read_text("utf-8")
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY), autoescape=True)
    return environment.get_template("page.html").render(
        runs=runs,
        groups=ranked_groups,
        ranking_metrics=[metric for metric in ranking_metrics if metric.name in evaluated_names],
        colors=dict(zip(charted_groups, charts.PALETTE, strict=False)),
        warnings=_group_runs_by_warning(runs),
        runs_by_versions=_group_runs_by_versions(runs),
        sections=sections,
        wirings={group: to_svg(group.runs[0].read_json("wiring.json")) for group in charted_groups},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _list_phases(runs: list[RunRecords]) -> list[str | None]:
    """Return the phase of each section of the page."""
    if all(len(run.summary["phases"]) <= 1 for run in runs):
        return [None]
    return list(dict.fromkeys(phase for run in runs for phase in run.summary["phases"]))


def _group_runs_by_warning(runs: list[RunRecords]) -> dict[str, list[RunRecords]]:
    """Return the runs that have each warning, whether it is in their summaries or in their probes' figures."""
    runs_by_warning: dict[str, list[RunRecords]] = {}
    for run in runs:
        probe_warnings = [figure["problem"] for figure in run.read_json("figures.json").values() if "problem" in figure]
        for warning in dict.fromkeys([*run.summary.get("warnings", []), *probe_warnings]):
            runs_by_warning.setdefault(warning, []).append(run)
    return runs_by_warning


def _group_runs_by_versions(runs: list[RunRecords]) -> dict[str, list[RunRecords]]:
    """Return the runs that started under each set of package versions, by its description."""
    runs_by_versions: dict[str, list[RunRecords]] = {}
    for run in runs:
        description = ", ".join(f"{name} {version}" for name, version in run.summary["versions"].items())
        runs_by_versions.setdefault(description, []).append(run)
    return runs_by_versions


def _move_to_front[T](entries: Mapping[str, T], keys: Sequence[str]) -> dict[str, T]:
    """Reorder `entries` to start with those of `keys` that it has."""
    return {key: entries[key] for key in keys if key in entries} | dict(entries)


def _estimate_metrics(groups: list[RunGroup], phase: str | None) -> dict[str, dict[RunGroup, Estimate]]:
    """Aggregate every metric of the last evaluation in `phase` over the seeds of each group."""
    estimates: dict[str, dict[RunGroup, Estimate]] = {}
    for group in groups:
        evaluations = group.list_evaluations(phase)
        for name in dict.fromkeys(name for evaluation in evaluations for name in evaluation):
            values = [evaluation[name] for evaluation in evaluations if name in evaluation]
            estimates.setdefault(name, {})[group] = estimate_iqm(values)
    return estimates


def _render_probe_figures(groups: list[RunGroup], phase: str | None) -> list[tuple[RunRecords, dict[str, Any]]]:
    """Render the probe figures in `phase` of each group's first run, and add the `url` of each."""
    figures = []
    for group in groups:
        run = group.runs[0]
        for figure in run.read_json("figures.json").values():
            figure_phase = figure.get("phase") or list(run.summary["phases"])[-1]
            if phase in (None, figure_phase):
                figures.append((run, figure | {"url": charts.render_probe_figure(figure)}))
    return figures


def _render_curves(
    groups: list[RunGroup], phase: str | None, leading_names: list[str]
) -> dict[str, list[tuple[str, str]]]:
    """Chart every metric logged in `phase`, with one line per group. The evaluation's `leading_names` come first."""
    curves = _move_to_front(_collect_curves(groups, phase), [f"eval/{name}" for name in leading_names])
    has_several_runs = sum(len(group.runs) for group in groups) > 1
    charts_by_prefix: dict[str, list[tuple[str, str]]] = {}
    for name, curves_by_group in curves.items():
        prefix, _, title = name.partition("/")
        x_units = ("steps", "seconds") if has_several_runs and prefix in _PERFORMANCE_PREFIXES else ("steps",)
        for x_unit in x_units:
            lines = [_aggregate_curves(group_curves, x_unit) for group_curves in curves_by_group]
            charts_by_prefix.setdefault(prefix, []).append((f"{title}, by {x_unit}", charts.render_curves(lines)))
    return _move_to_front(charts_by_prefix, _PERFORMANCE_PREFIXES)


def _collect_curves(groups: list[RunGroup], phase: str | None) -> dict[str, list[list[np.ndarray]]]:
    """Return the curves logged in `phase`, by metric name, then by group index, then by run."""
    curves: dict[str, list[list[np.ndarray]]] = {}
    for group_index, group in enumerate(groups):
        for run in group.runs:
            for (curve_phase, name), curve in run.curves.items():
                if phase in (None, curve_phase):
                    curves.setdefault(name, [[] for _ in groups])[group_index].append(curve)
    return curves


def _aggregate_curves(curves: list[np.ndarray], x_unit: str) -> tuple[np.ndarray, Estimate] | None:
    if not curves:
        return None
    return estimate_curve([curve[:, [_X_COLUMNS[x_unit], _VALUE_COLUMN]] for curve in curves])
