"""Lets a signal handler cancel a build, which can take minutes, while every other operation runs to its end.

The state is per thread. Python calls signal handlers in the main thread, so only its builds are canceled.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_is_requested = ContextVar("is_requested", default=False)
_is_allowed = ContextVar("is_allowed", default=False)
_log: ContextVar[Callable[[str], None]] = ContextVar("log", default=lambda _: None)


def request_cancellation() -> None:
    """Raise `KeyboardInterrupt` in the current build, or else at the start of the next one."""
    _is_requested.set(True)
    _log_request()
    raise_if_canceled()


def clear_cancellation() -> None:
    """Withdraw any request, so that later builds run."""
    _is_requested.set(False)


def raise_if_canceled() -> None:
    """Raise `KeyboardInterrupt` if cancellation has been requested, and is allowed here."""
    if _is_requested.get() and _is_allowed.get():
        raise KeyboardInterrupt


@contextlib.contextmanager
def allow_cancellation(log: Callable[[str], None]) -> Iterator[None]:
    """Mark a build, in which a request is acknowledged with `log` and raises `KeyboardInterrupt`."""
    with _log.set(log), _is_allowed.set(True):
        _log_request()
        raise_if_canceled()
        try:
            yield
        finally:
            raise_if_canceled()  # A library may have suppressed the exception, or replaced it with its own.


@contextlib.contextmanager
def defer_cancellation() -> Iterator[None]:
    """Mark a short part of a build that must not be left half done. A request takes effect on exit."""
    with _is_allowed.set(False):
        yield
    raise_if_canceled()


def _log_request() -> None:
    if _is_requested.get():
        _log.get()("interrupted: stopping the compiler; the run can be resumed from its last checkpoint")
