"""The run directory: creating and locking it, and its summary.json."""

import contextlib
import functools
import itertools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from graphs.checkpoints.layout import FORMAT_VERSION
from graphs.errors import SpecError
from graphs.io import expand_user_path, write_json
from graphs.training.callbacks.base import RunContext
from graphs.training.versions import add_current_versions

_RUN_FILES = (
    "spec.yaml",
    "metrics.jsonl",
    "summary.json",
    "figures.json",
    "wiring.json",
    "report.html",
    "code",
    "env_files",
)


@contextlib.contextmanager
def create_run_directory(out: str | os.PathLike[str] | None, name: str) -> Iterator[Path]:
    """Yield `out`, or a new `runs/NAME-N`, locked. Raise `SpecError` if it holds a run."""
    directory = _create_numbered_directory(name) if out is None else expand_user_path(out)
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot create the run directory: {error.strerror}; choose another with --out"
        raise SpecError(message, directory) from None
    _require_unused(directory)
    with lock_directory(directory):
        _require_unused(directory)
        yield directory


def _create_numbered_directory(name: str) -> Path:
    for number in itertools.count(1):
        directory = Path("runs") / f"{name}-{number}"
        if not directory.is_symlink() and not directory.exists():
            with contextlib.suppress(FileExistsError):  # Another process has just created it.
                directory.mkdir(parents=True)
                break
    return directory


def _require_unused(directory: Path) -> None:
    # A run that was killed before its first checkpoint has left only hidden files, which may be replaced.
    paths = [*(directory / name for name in _RUN_FILES), *directory.glob("checkpoints/[!.]*")]
    if existing_names := [path.relative_to(directory).as_posix() for path in paths if path.exists()]:
        raise SpecError(
            f"this directory already holds a run, or files that one would replace ({', '.join(existing_names[:4])}); "
            "choose another with --out, or continue it with `resume`",
            directory,
        )


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold the write lock of `directory`. The operating system releases it when the process ends, however it does."""
    lock = filelock.FileLock(directory / ".lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise SpecError(
            "another process is writing to this run directory; wait for it, or stop it", directory
        ) from None
    except OSError as error:
        raise SpecError(f"cannot write to the run directory: {error.strerror}", directory) from None
    try:
        yield
    finally:
        lock.release()


def write_summary(run: RunContext, status: str, error_message: str | None = None) -> dict[str, Any]:
    """Write summary.json, now and after every further warning, and return its contents.

    The warnings and versions of the existing file are kept.
    """
    run.progress.on_warning = None
    previous_summary = read_summary(run.directory)
    versions, version_warning = add_current_versions(previous_summary, "resume", run.progress.start)
    if version_warning:
        run.progress.warn(version_warning)
    run.progress.on_warning = functools.partial(write_summary, run, status, error_message)
    statistics = run.statistics
    summary = {
        "format_version": FORMAT_VERSION,
        "name": statistics.name,
        "status": status,
        "seed": run.graph.spec.run.seed,
        "steps": statistics.steps,
        "updates": statistics.updates,
        "seconds": run.elapsed_seconds,
        "evaluation": statistics.evaluation,
        "phases": statistics.phases,
        "discarded_steps": statistics.discarded_steps,
        "engine": statistics.engine,
        **({"error": error_message} if error_message else {}),
        "warnings": _merge_warnings(previous_summary, run.progress.warnings),
        **versions,
    }
    write_json(run.directory / "summary.json", summary, indent=1)
    return summary


def record_eval_versions(checkpoint_directory: Path, step: int) -> str | None:
    """Return a warning if the current versions differ from those that trained the checkpoint at `step`.

    They are then added to the run's summary and report, unless its directory is read-only or is being trained in.
    """
    from graphs.reporting.html_report import write_report  # Matplotlib is slow to import.

    directory = checkpoint_directory.resolve().parent.parent
    _, warning = add_current_versions(read_summary(directory), "eval", step)
    if warning:
        with contextlib.suppress(SpecError, OSError), lock_directory(directory):
            summary = read_summary(directory)
            versions, _ = add_current_versions(summary, "eval", step)
            updated_summary = summary | {"warnings": _merge_warnings(summary, [warning])} | versions
            if updated_summary != summary:
                write_json(directory / "summary.json", updated_summary, indent=1)
                write_report([directory])
    return warning


def _merge_warnings(summary: dict[str, Any], warnings: list[str]) -> list[str]:
    return list(dict.fromkeys([*summary.get("warnings", []), *warnings]))


def read_summary(directory: Path) -> dict[str, Any]:
    """Return the summary of the run in `directory`, or `{}` if it is missing or corrupt."""
    with contextlib.suppress(OSError, ValueError):
        summary = json.loads((directory / "summary.json").read_text(encoding="utf-8"))
        if isinstance(summary, dict):
            return summary
    return {}


def read_finished_summary(directory: Path) -> dict[str, Any] | None:
    """Return the summary of the run in `directory` if it has finished and has its report, and otherwise None."""
    summary = read_summary(directory)
    return summary if summary.get("status") == "finished" and (directory / "report.html").exists() else None
