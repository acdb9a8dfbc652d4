"""Running a simulator's step beside the caller's work, if there is enough of it."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

_MIN_OVERLAP_SECONDS = 0.0005
"""The caller's work during a step from which overlapping it repays the handoff to a thread, about 0.1 ms."""
_MIN_OVERLAP_FREQUENCY = 0.25
_FREQUENCY_UPDATE_RATE = 0.1


class StepRunner:
    """Runs a function on a thread, or inline in `wait`.

    If `background` is None, the thread is used while the caller often computes between `launch` and `wait`. `clock`
    returns the CPU seconds of the calling thread, which exclude the time for which the function preempts it.
    """

    def __init__(self, background: bool | None, clock: Callable[[], float] = time.thread_time) -> None:
        self._background = background
        self._clock = clock
        self._launch_time: float | None = None
        self._overlap_frequency = 0.0
        """The moving average of whether the caller computed for `_MIN_OVERLAP_SECONDS` during a step."""
        self._executor = ThreadPoolExecutor(1, "physics")  # Its thread starts on first use.
        self._future: Future[None] | None = None
        self._inline_function: Callable[[], None] | None = None

    def launch(self, function: Callable[[], None]) -> None:
        """Schedule `function`, which should release the GIL for most of its duration."""
        background = self._background
        if background is None:
            background = self._overlap_frequency > _MIN_OVERLAP_FREQUENCY
        if background:
            self._future = self._executor.submit(function)
        else:
            self._inline_function = function
        self._launch_time = self._clock()

    def wait(self) -> None:
        """Complete the scheduled function, if there is one, and raise its exception."""
        if self._launch_time is not None:
            has_overlap = self._clock() - self._launch_time > _MIN_OVERLAP_SECONDS
            self._overlap_frequency += _FREQUENCY_UPDATE_RATE * (has_overlap - self._overlap_frequency)
            self._launch_time = None
        if self._future is not None:
            self._future.exception()  # After an interrupt during this wait, the future is still pending.
            future = self._future
            self._future = None
            future.result()
        elif self._inline_function is not None:
            function = self._inline_function
            self._inline_function = None
            function()

    def close(self) -> None:
        """Join the thread, and drop any scheduled function."""
        self._executor.shutdown()
        self._future = None
        self._inline_function = None
