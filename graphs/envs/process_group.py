"""Giving a worker its own process group, and stopping every program in that group when the worker is done."""

import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_WATCHDOG_SCRIPT = """
wait_for_exit() {
    count=0
    while [ "$count" -lt "$2" ] && kill -0 "$1"; do
        sleep 0.05
        count=$((count + 1))
    done
}
trap '' INT TERM HUP
read -r line
wait_for_exit "$1" 100
kill -TERM "-$1" || exit 0
wait_for_exit "-$1" 20
kill -KILL "-$1"
"""
"""At the end of its input, allows the worker `$1` 5 s to exit, and then its process group 1 s to handle SIGTERM."""


def start_watchdog(worker_pid: int, input_connection: Connection) -> subprocess.Popen[bytes] | None:
    """Start a process that stops the process group of `worker_pid` once the other end of `input_connection` closes.

    It therefore acts even if the caller is killed while the worker hangs. A shell needs far less memory than Python.
    Windows has no such groups, and there the result is None.
    """
    if sys.platform == "win32":
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "skillwire-watchdog", str(worker_pid)],
        stdin=input_connection.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def isolate_worker(connection: Connection) -> None:
    """Make this process lead a new process group, and survive stop signals, which its children still receive.

    The checkpoint that the parent writes on such a signal needs the env, and any program that the env has started.
    """
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, lambda *_: None)  # Unlike SIG_IGN, a handler is not inherited through exec.
    if sys.platform == "win32":
        return
    os.setsid()
    os.register_at_fork(after_in_child=connection.close)  # Otherwise a child would hide this worker's death.
    # The signals are blocked during a fork, or one that is sent at once would still reach the handler above.
    os.register_at_fork(
        before=_block_stop_signals, after_in_parent=_unblock_stop_signals, after_in_child=_reset_handlers
    )


def _block_stop_signals() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)


def _unblock_stop_signals() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def _reset_handlers() -> None:
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, signal.default_int_handler if signal_number == signal.SIGINT else signal.SIG_DFL)
    _unblock_stop_signals()
