"""A run's output on the terminal, all of which goes to standard error, and the collection of its warnings."""

import contextlib
import threading
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

MAX_PYTHON_WARNINGS = 50

_WARNING_PREFIX = "warning: "
_BAR_REFRESH_SECONDS = 0.25
_LINE_INTERVAL_SECONDS = 30.0
_OMITTED_METRICS = ("episodes", "return_std", "length_mean")


class Progress:
    """A progress bar from `start` to `total`, with the rate and the time left. Without a terminal, it prints lines.

    It collects every warning, even if it is `quiet`. As a context manager, it collects Python's warnings too.
    """

    def __init__(self, name: str, total: int, quiet: bool = False, start: int = 0, unit: str = "steps") -> None:
        self.start = start
        self.warnings: list[str] = []
        self.on_warning: Callable[[], object] | None = None
        """Called after each addition to `warnings`."""
        self._total = total
        self._unit = unit
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            auto_refresh=False,
            disable=not self._console.is_terminal,
            redirect_stdout=False,
        )
        self._task_id = self._bar.add_task(name, total=total, completed=start, status="")
        self._logged_messages: set[str] = set()
        self._python_warning_count = 0
        self._log_lock = threading.RLock()  # Envs may step, and warn, in other threads.
        self._resources = contextlib.ExitStack()
        self._interval = _BAR_REFRESH_SECONDS if self._console.is_terminal else _LINE_INTERVAL_SECONDS
        self._next_update_time = time.monotonic()

    def __enter__(self) -> Progress:
        self._resources.enter_context(warnings.catch_warnings())
        warnings.showwarning = self._show_python_warning
        if not self._bar.disable:
            self._resources.enter_context(self._bar)
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def log_once(self, message: str) -> None:
        """Print `message`, unless it has been printed before. If it starts with `warning: `, add it to `warnings`."""
        with self._log_lock:
            if message in self._logged_messages:
                return
            self._logged_messages.add(message)
            self._console.print(message)
            if message.startswith(_WARNING_PREFIX):
                self.warnings.append(message.removeprefix(_WARNING_PREFIX))
                if self.on_warning:
                    with contextlib.suppress(OSError):  # The code that warned must not receive a full disk's error.
                        self.on_warning()

    def warn(self, message: str) -> None:
        """Log `message` as a warning."""
        self.log_once(_WARNING_PREFIX + message)

    def _show_python_warning(
        self,
        message: Warning | str,
        category: type[Warning],
        filename: str,
        lineno: int,
        file: object = None,
        line: object = None,
    ) -> None:
        """Replaces `warnings.showwarning`. The count is limited, since a message may differ at every step."""
        text = Text.from_ansi(str(message)).plain  # Gymnasium colors its messages.
        description = f"{category.__name__} at {Path(filename).name}:{lineno}: {text}"
        if description in self.warnings:
            return
        self._python_warning_count += 1
        if self._python_warning_count > MAX_PYTHON_WARNINGS:
            description = f"only the first {MAX_PYTHON_WARNINGS} distinct Python warnings are listed"
        self.warn(description)

    def update(self, completed: int, force: bool = False) -> None:
        """Show that `completed` units are done. Unless `force` is set, this is rate-limited."""
        now = time.monotonic()
        if now < self._next_update_time and not force:
            return
        self._next_update_time = now + self._interval
        self._bar.update(self._task_id, completed=completed)
        task = self._bar.tasks[0]
        rate = task.speed
        if not rate and force:
            rate = (completed - self.start) / (task.elapsed or 1)
        status = f"{completed:,} of {self._total:,} {self._unit}"
        if rate:
            if self._unit == "steps":
                status += f", {rate:,.0f} steps/s"
            minutes, seconds = divmod(round(max(self._total - completed, 0) / rate), 60)
            status += f", {minutes}:{seconds:02} left"
            if self._bar.disable:
                self._console.print(status)
        self._bar.update(self._task_id, status=status, refresh=True)


def format_metrics(metrics: Mapping[str, Any]) -> str:
    """Return the main metrics of an evaluation as one line."""
    return ", ".join(
        f"{name} ({format_metrics(value)})" if isinstance(value, Mapping) else f"{name} {value:.4g}"
        for name, value in metrics.items()
        if name not in _OMITTED_METRICS
    )
