"""Exporting the results of several runs as CSV."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from graphs.reporting.grouping import RunGroup
from graphs.reporting.records import RunRecords

_SUMMARY_COLUMNS = ("seed", "status", "steps", "updates", "seconds")
_FORMULA_PREFIX = re.compile(r"\s*[=+@-]|[\t\r\n]")
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[+-]?\d+)?")


def to_csv(groups: Sequence[RunGroup]) -> bytes:
    """Return a CSV file with one row per run in `groups`: its settings, its summary and its final evaluation."""
    rows = [_make_row(run, group) for group in groups for run in group.runs]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_formula, columns))
    for row in rows:
        writer.writerow(_escape_formula(row.get(column, "")) for column in columns)
    return stream.getvalue().encode("utf-8-sig")  # Without the byte order mark, Excel does not assume UTF-8.


def _make_row(run: RunRecords, group: RunGroup) -> dict[str, Any]:
    return {
        "run": run.name,
        "spec": run.summary["name"],
        **group.differences,
        **{column: run.summary[column] for column in _SUMMARY_COLUMNS},
        **{f"eval/{name}": value for name, value in run.get_evaluation().items()},
    }


def _escape_formula(cell: object) -> object:
    """Prefix `'` to a string that a spreadsheet would otherwise execute as a formula."""
    if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
