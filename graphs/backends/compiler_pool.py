"""Runs C++ compilers in the background, one per core, in processes that an interrupt stops."""

import concurrent.futures
import contextlib
import functools
import os
import re
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Self

from graphs.backends import cancellation

_MAX_THREADS = 1024
"""Threads are created on demand, and most of them wait for a core or for another task."""
_KILLED_PATTERN = re.compile(
    r"(Killed|Terminated|Interrupt|Hangup)( signal terminated program|(: \d+)?$)", re.MULTILINE
)
"""How the drivers of GCC and Clang report that one of their subprocesses was killed."""


class CompilerError(RuntimeError):
    """The C++ compiler failed or was killed. The first line of the message says which."""


@functools.cache
def get_compiler_version(compiler: str) -> str | None:
    """Return the output of `compiler --version`, or None if it cannot be run."""
    try:
        return subprocess.run([compiler, "--version"], capture_output=True, check=True, text=True).stdout
    except OSError, subprocess.CalledProcessError:
        return None


class CompilerPool:
    """Runs tasks in threads, and their compilers on up to `core_count` cores, by default all that this process may use.

    It is a context manager, whose exit stops all compilers that are still running.
    """

    def __init__(self, core_count: int | None = None) -> None:
        self._core_count = core_count or os.process_cpu_count() or 1
        # With one extra compiler, no core idles while a short job starts or a long one finishes.
        self._job_slots = threading.Semaphore(self._core_count + 1)
        self._executor = concurrent.futures.ThreadPoolExecutor(_MAX_THREADS, "compiler")
        self._tasks_by_directory: dict[Path, Future[None]] = {}
        self._processes: set[subprocess.Popen[str]] = set()
        self._process_lock = threading.Lock()
        self._stop_event = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with cancellation.defer_cancellation():
            with self._process_lock:
                self._stop_event.set()
                for process in self._processes:
                    with contextlib.suppress(ProcessLookupError, PermissionError):  # The group has already exited.
                        os.killpg(process.pid, signal.SIGTERM)
            self._executor.shutdown()

    def submit(self, output_directory: Path, task: Callable[[], None]) -> None:
        """Start `task`, which fills `output_directory`, unless a task for that directory has already been started."""
        if output_directory not in self._tasks_by_directory:
            self._tasks_by_directory[output_directory] = self._executor.submit(task)

    def is_done(self, output_directory: Path) -> bool:
        """Return whether `wait(output_directory)` would not block."""
        task = self._tasks_by_directory.get(output_directory)
        return task is None or task.done()

    def wait(self, output_directory: Path) -> None:
        """Wait for the task that fills `output_directory`, if there is one, and raise its exception."""
        if task := self._tasks_by_directory.get(output_directory):
            task.result()

    def sleep(self, seconds: float) -> None:
        """Wait for `seconds` in a task. Raise `CancelledError` if the pool exits."""
        if self._stop_event.wait(seconds):
            raise CancelledError

    @contextlib.contextmanager
    def reserve_core(self) -> Iterator[None]:
        """Start fewer compilers until exit, to leave a core to the calling thread if there are several."""
        reserved_count = sum(self._job_slots.acquire(blocking=False) for _ in range(min(self._core_count, 2)))
        try:
            yield
        finally:
            for _ in range(reserved_count):
                self._job_slots.release()

    def run_compilers(self, commands: list[list[str]]) -> None:
        """Run `commands` concurrently, and wait for all of them. Raise `CompilerError` if one fails."""
        futures = [self._executor.submit(self._run_compiler, command) for command in commands]
        concurrent.futures.wait(futures)
        for future in futures:
            future.result()

    def _run_compiler(self, command: list[str]) -> None:
        with self._job_slots:
            with self._process_lock:
                if self._stop_event.is_set():
                    raise CancelledError
                process = _start_process_group(command)
                self._processes.add(process)
            output, _ = process.communicate()
            with self._process_lock:
                self._processes.remove(process)
        _check_exit_status(process.returncode, output)


def _start_process_group(command: list[str]) -> subprocess.Popen[str]:
    """Start `command` in its own process group, which includes the compiler's subprocesses and gets no Ctrl-C."""
    return subprocess.Popen(
        command,
        env=os.environ | {"LC_ALL": "C"},  # The messages are parsed.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        process_group=0,
    )


def _check_exit_status(exit_status: int, output: str) -> None:
    if exit_status == 0:
        return
    if exit_status < 0 or _KILLED_PATTERN.search(output):
        raise CompilerError("the C++ compiler was killed, possibly for lack of memory")
    first_error = re.search(r"error: (.*)", output)
    reason = first_error[1] if first_error else f"exit status {exit_status}"
    raise CompilerError(f"the C++ compiler failed: {reason}\n{output}")
