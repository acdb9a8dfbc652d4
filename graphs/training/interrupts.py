"""Stopping a run cleanly on a signal."""

import contextlib
import os
import select
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from graphs.backends import cancellation

_OUTPUT_DESCRIPTORS = (1, 2)


class InterruptHandler:
    """Defers Ctrl-C, SIGTERM, SIGHUP and Ctrl-Break to the end of a loop iteration, so that no update is half applied.

    An iteration that needs a build is abandoned instead, and none of it is saved: without its kernel, it cannot
    compute the same bits as an uninterrupted run.
    """

    def __init__(self) -> None:
        self.is_interrupted = False

    @contextlib.contextmanager
    def defer(self) -> Iterator[None]:
        """Inside this context, a signal sets `is_interrupted`, and a further Ctrl-C raises `KeyboardInterrupt`."""
        with contextlib.ExitStack() as stack:
            stack.callback(cancellation.clear_cancellation)
            if threading.current_thread() is threading.main_thread():
                for signal_number in _list_stop_signals():
                    previous_handler = signal.signal(signal_number, self._handle_signal)
                    stack.callback(signal.signal, signal_number, previous_handler)
            yield

    def _handle_signal(self, signal_number: int, _frame: object) -> None:
        _discard_disconnected_output()
        if not self.is_interrupted:
            self.is_interrupted = True
            cancellation.request_cancellation()
        elif signal_number == signal.SIGINT:  # `timeout` and a closing terminal send their one signal twice.
            raise KeyboardInterrupt


def _list_stop_signals() -> list[int]:
    """Return the signals that stop a run. Only POSIX has SIGHUP, and only Windows has SIGBREAK."""
    signal_numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` ignores it.
        signal_numbers.append(signal.SIGHUP)
    if hasattr(signal, "SIGBREAK"):
        signal_numbers.append(signal.SIGBREAK)
    return signal_numbers


def _discard_disconnected_output() -> None:
    """Redirect stdout and stderr to the null device if their reader is gone, so that logging cannot prevent saving."""
    if sys.platform == "win32":  # It cannot poll a pipe or a console.
        return
    poller = select.poll()
    for descriptor in _OUTPUT_DESCRIPTORS:
        poller.register(descriptor, select.POLLHUP | select.POLLERR)
    for descriptor, events in poller.poll(0):
        if events & (select.POLLHUP | select.POLLERR):
            with Path(os.devnull).open("wb") as null_device:
                os.dup2(null_device.fileno(), descriptor)
