"""Protecting existing files: an output replaces only an earlier output of the same kind."""

import re
from collections.abc import Sequence
from pathlib import Path

from graphs.errors import SpecError

_HEADER_BYTES = 4096
_PAGE_HEADER = r"<!doctype html>.*· Skillwire</title>"
_HEADER_PATTERNS = {
    ".html": _PAGE_HEADER,
    ".htm": _PAGE_HEADER,
    ".csv": '\ufeff"run","spec",(.*,)?"seed","status","steps","updates","seconds"',
    ".svg": r'<svg xmlns="[^"]+" width="\d+" height="\d+" font-family="ui-monospace, Menlo, Consolas, monospace"',
}
"""By suffix, how a report, its CSV file and a wiring diagram begin."""


def require_replaceable(path: Path) -> None:
    """Raise `SpecError` if `path`, a report's or a diagram's file, has content that Skillwire did not write."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES).decode(errors="replace")
        if not header or re.match(_HEADER_PATTERNS[path.suffix.lower()], header, re.DOTALL):
            return
    raise SpecError(
        "this is not an earlier output of this command, so it was kept; move it, or choose another --out", path
    )


def validate_report_path(report_path: Path, run_directories: Sequence[Path]) -> None:
    """Raise `SpecError` unless the report on `run_directories`, and its CSV file, may be written at `report_path`."""
    if report_path.suffix.lower() not in (".html", ".htm"):
        raise SpecError("a report is an HTML page, so its file name must end in .html", f"--out {report_path}")
    is_run_report = report_path.name == "report.html" and report_path.with_name("wiring.json").exists()
    if is_run_report and [directory.resolve() for directory in run_directories] != [report_path.parent.resolve()]:
        raise SpecError("this is the report of the run in that directory; choose another --out", report_path)
    require_replaceable(report_path)
    if len(run_directories) > 1:
        require_replaceable(report_path.with_suffix(".csv"))
