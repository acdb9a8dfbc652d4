"""Reading the files of a run directory that a report needs. They are only data: none of the run's code is executed."""

import functools
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from graphs.errors import SourceLocation, SpecError, describe_exception
from graphs.metrics import flatten_metrics
from graphs.spec.nodes import Node
from graphs.spec.params import resolve_constant
from graphs.spec.yaml_io import parse_yaml

CORRUPT_RECORD_ERRORS = (OSError, ValueError, KeyError, TypeError, AttributeError, IndexError)
"""The exceptions that a missing or malformed file of a run can cause."""

_UNPLOTTED_KEYS = ("step", "seconds", "phase", "updates", "eval/episodes", "eval/return_std")
_SECTION_START = re.compile(r"^(?=[^\s#])", re.MULTILINE)


@attrs.frozen(eq=False)
class RunRecords:
    """The summary, metrics and resolved spec of one run."""

    directory: Path
    summary: dict[str, Any]
    curves: dict[tuple[str, str], np.ndarray]
    """By phase and metric name, a `[point, 3]` array of step, seconds and value."""
    spec_text: str

    @classmethod
    def read(cls, directory: Path) -> RunRecords:
        """Read the run in `directory`. Raises `SpecError` if there is none, or its files are corrupt."""
        if not (directory / "summary.json").is_file():
            raise SpecError("there is no run here; specify a run directory, such as runs/dads_ant-1", directory)
        try:
            return cls(
                directory=directory,
                summary=json.loads((directory / "summary.json").read_text("utf-8")),
                curves=_parse_curves((directory / "metrics.jsonl").read_text("utf-8")),
                spec_text=(directory / "spec.yaml").read_text("utf-8"),
            )
        except CORRUPT_RECORD_ERRORS as error:
            raise make_corrupt_run_error(directory, error) from None

    @property
    def name(self) -> str:
        """The name of the run directory."""
        return self.directory.resolve().name

    def read_json(self, file_name: str) -> Any:
        """Return the content of the run's JSON file `file_name`, or `{}` if it does not exist."""
        path = self.directory / file_name
        return json.loads(path.read_text("utf-8")) if path.exists() else {}

    def get_evaluation(self, phase: str | None = None) -> dict[str, float]:
        """Return the flattened metrics of the last evaluation in `phase`, or by default in the whole run."""
        summary = self.summary["phases"].get(phase, {}) if phase else self.summary
        return flatten_metrics(summary.get("evaluation", {}))

    def get_best_metric(self) -> str | None:
        """Return `run.best_metric` of the run's spec, which may reference a param, or None if it is unset."""
        if "best_metric" not in self.spec_text:
            return None
        spec = Node({}, SourceLocation(self.directory / "spec.yaml"))
        for section in parse_spec_sections(self.spec_text, ("params:", "run:")):
            spec = spec.add_entries(**section.value)
        _, best_metric = resolve_constant(spec.get("run").get("best_metric"), spec)
        return best_metric


def make_corrupt_run_error(location: Path | str, error: Exception) -> SpecError:
    """Return the `SpecError` for the runs at `location`, whose files caused `error`."""
    return SpecError(f"this run's files are corrupt: {describe_exception(error)}", location)


def parse_spec_sections(spec_text: str, prefixes: tuple[str, ...] = ("",)) -> list[Node]:
    """Parse each top-level section of a resolved spec that starts with one of `prefixes`, as a one-entry mapping."""
    return [_parse_section(text) for text in _SECTION_START.split(spec_text) if text.startswith(prefixes)]


@functools.lru_cache(1024)  # The runs of a sweep have identical long sections, which are slow to parse.
def _parse_section(text: str) -> Node:
    return parse_yaml(text, "a run's spec.yaml", strict=True)


def _parse_curves(metrics_text: str) -> dict[tuple[str, str], np.ndarray]:
    # The last line is empty, or incomplete if the run is still writing it.
    complete_lines = metrics_text.split("\n")[:-1]
    points = defaultdict(list)
    for row in map(json.loads, complete_lines):
        for name in row.keys() - _UNPLOTTED_KEYS:
            points[row["phase"], name].append((row["step"], row["seconds"], row[name]))
    return {key: np.array(points[key], float) for key in sorted(points)}
