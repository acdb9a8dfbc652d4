"""Keeps a multithreaded run fast when other work competes for its cores, without changing any result.

OpenMP's threads busy-wait for each other, so one preempted thread stalls the rest at every barrier. Lowering torch's
thread count would change the order of sums. A run keeps its count, and switches between two modes by timing them:

- In dedicated mode, all threads compute and busy-wait.
- In shared mode, waiting threads sleep, and the tuned tier's kernels compute every shard on the calling thread.
"""

import collections
import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterator

import attrs
import torch

from graphs.backends.cpu.autotune import use_threads
from graphs.backends.inductor_patches.serial_switch import SERIAL_FLAG
from graphs.runtime.interpreter import EventFunction
from graphs.runtime.operands import Values

_MIN_WINDOW_SECONDS = 0.04
_MIN_WINDOW_RUNS = 4
"""A window averages over the variants of an event, such as updates with and without TD3's delayed step."""
_MAX_WINDOW_SECONDS = 0.4
_MIN_BASELINE_WINDOWS = 2
_MAX_BASELINE_WINDOWS = 3
_MAX_CREDIT_SECONDS = 0.1
"""How much of the time that dedicated mode has saved may be lost again before the run leaves that mode."""
_BACKOFF_FACTOR = 4
_MAX_BACKOFF_WINDOWS = 128
_MAX_DEDICATED_WINDOWS = 256
"""After this many windows in dedicated mode, shared mode is timed again."""
_PARALLEL_ELEMENT_COUNT = 2**16
"""torch fills a tensor of this size in a parallel region."""


@contextlib.contextmanager
def suppress_busy_waiting() -> Iterator[None]:
    """Make OpenMP's waiting threads sleep until exit.

    `OMP_WAIT_POLICY` is read only when torch is imported. But OpenMP runtimes also stop busy-waiting while they manage
    more threads than there are CPUs, so this keeps an idle team of that size.
    """
    is_started = threading.Event()
    should_exit = threading.Event()

    def hold_idle_team() -> None:
        try:
            with use_threads((os.process_cpu_count() or 1) + 1):
                torch.ones(_PARALLEL_ELEMENT_COUNT, device="cpu")
        finally:
            is_started.set()
        should_exit.wait()  # The team ends with the thread that started it.

    thread = threading.Thread(target=hold_idle_team, name="idle OpenMP team", daemon=True)
    thread.start()
    try:
        is_started.wait()
        yield
    finally:
        should_exit.set()
        thread.join()


@contextlib.contextmanager
def use_shared_mode() -> Iterator[None]:
    """Run in shared mode until exit."""
    was_serial = SERIAL_FLAG.value
    SERIAL_FLAG.value = True
    try:
        with suppress_busy_waiting():
            yield
    finally:
        SERIAL_FLAG.value = was_serial


@attrs.define
class _Window:
    """A series of runs of one event in one mode."""

    seconds: float = 0.0
    run_count: int = 0


@attrs.define
class _EventTimings:
    """The timings of one event."""

    windows: dict[bool, _Window] = attrs.field(factory=lambda: {False: _Window(), True: _Window()})
    """The incomplete window of each mode, by `is_shared`."""
    is_warm: bool = False
    """Whether the first window, which includes compilation, has ended."""
    shared_costs: collections.deque[float] = attrs.field(
        factory=lambda: collections.deque(maxlen=_MAX_BASELINE_WINDOWS)
    )
    """The seconds per run in the latest windows in shared mode."""


class ContentionController:
    """Selects the mode in which the events passed to `monitor` run faster. It starts in shared mode.

    After each failed trial of dedicated mode, the next one is delayed exponentially. `clock` returns seconds.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.is_shared = False
        self._clock = clock
        self._shared_mode = contextlib.ExitStack()
        self._remaining_windows = 0
        self._backoff_windows = 1
        self._credit_seconds = 0.0
        self._set_mode(is_shared=True, window_count=1)

    def close(self) -> None:
        """Restore OpenMP's and the kernels' default behavior."""
        self._shared_mode.close()

    def monitor(self, run_event: EventFunction) -> EventFunction:
        """Return a function that calls `run_event` and times it."""
        timings = _EventTimings()
        clock = self._clock

        def run_timed_event(values: Values, count: int) -> None:
            start_time = clock()
            run_event(values, count)
            window = timings.windows[self.is_shared]
            window.seconds += clock() - start_time
            window.run_count += count
            min_seconds = _MIN_WINDOW_SECONDS if window.run_count >= _MIN_WINDOW_RUNS else _MAX_WINDOW_SECONDS
            if window.seconds >= min_seconds:
                self._end_window(timings)

        return run_timed_event

    def _end_window(self, timings: _EventTimings) -> None:
        window = timings.windows[self.is_shared]
        timings.windows[self.is_shared] = _Window()
        if not timings.is_warm:
            timings.is_warm = True
            return
        self._remaining_windows -= 1
        if self.is_shared:
            timings.shared_costs.append(window.seconds / window.run_count)
            if self._remaining_windows <= 0 and len(timings.shared_costs) >= _MIN_BASELINE_WINDOWS:
                self._set_mode(is_shared=False, window_count=_MAX_DEDICATED_WINDOWS)
        elif len(timings.shared_costs) < _MIN_BASELINE_WINDOWS:
            self._set_mode(is_shared=True, window_count=_MIN_BASELINE_WINDOWS)
        else:
            # The minimum, because a pause or a late compilation only ever lengthens a window.
            self._add_saved_time(min(timings.shared_costs) * window.run_count - window.seconds)

    def _add_saved_time(self, saved_seconds: float) -> None:
        """Account for a window that was `saved_seconds` shorter in dedicated mode than it would be in shared mode."""
        self._credit_seconds = min(self._credit_seconds + saved_seconds, _MAX_CREDIT_SECONDS)
        if self._credit_seconds < 0:
            self._set_mode(is_shared=True, window_count=self._backoff_windows)
            self._backoff_windows = min(self._backoff_windows * _BACKOFF_FACTOR, _MAX_BACKOFF_WINDOWS)
        elif self._remaining_windows <= 0:
            self._set_mode(is_shared=True, window_count=1)
        elif self._credit_seconds == _MAX_CREDIT_SECONDS:
            self._backoff_windows = 1

    def _set_mode(self, *, is_shared: bool, window_count: int) -> None:
        """Switch to the other mode for `window_count` windows."""
        if is_shared:
            self._shared_mode.enter_context(use_shared_mode())
        else:
            self._shared_mode.close()
        self.is_shared = is_shared
        self._remaining_windows = window_count
        self._credit_seconds = 0.0


_ACTIVE_CONTROLLER = contextvars.ContextVar[ContentionController | None]("contention_controller", default=None)


@contextlib.contextmanager
def use_adaptive_threads(count: int) -> Iterator[None]:
    """Set torch's thread count to `count` until exit, in the mode that suits the events passed to `monitor_event`."""
    with use_threads(count):
        if count == 1 or not torch.backends.openmp.is_available():
            yield
            return
        with contextlib.closing(ContentionController()) as controller, _ACTIVE_CONTROLLER.set(controller):
            yield


def monitor_event(run_event: EventFunction) -> EventFunction:
    """Return `run_event`, timed for the enclosing `use_adaptive_threads` if there is one with several threads."""
    controller = _ACTIVE_CONTROLLER.get()
    return run_event if controller is None else controller.monitor(run_event)
