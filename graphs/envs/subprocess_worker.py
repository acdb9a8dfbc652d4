"""Env workers in subprocesses."""

import contextlib
import multiprocessing
import pickle
import signal
import sys
import weakref
from multiprocessing.connection import Connection
from typing import Any, cast

import torch

from graphs.envs.env_worker import EnvWorker, MakeEnv, RemoteEnvError, Response, WorkerConnection
from graphs.envs.process_group import isolate_worker, start_watchdog

START_METHOD = "fork" if sys.platform == "linux" else "spawn"
"""A forked worker starts at once, and inherits Gymnasium's registry. Only Linux can fork a process with threads."""

_JOIN_TIMEOUT_SECONDS = 5
_parent_connections: weakref.WeakSet[Any] = weakref.WeakSet()
"""The parent's end of every pipe. A forked worker closes its copies, or no worker would see the end of its pipe."""


class SubprocessConnection(WorkerConnection):
    """A subprocess that creates its envs with `make_env`, which must be picklable unless `START_METHOD` is `fork`."""

    def __init__(self, make_env: MakeEnv) -> None:
        context: Any = multiprocessing.get_context(START_METHOD)
        self._connection, child_connection = context.Pipe()
        _parent_connections.add(self._connection)
        self._process = context.Process(target=_serve_requests, args=(make_env, child_connection))
        self._process.start()
        child_connection.close()
        watchdog_input, self._watchdog_connection = context.Pipe(duplex=False)
        _parent_connections.add(self._watchdog_connection)
        with watchdog_input:
            self._watchdog = start_watchdog(cast(int, self._process.pid), watchdog_input)

    def close(self) -> None:
        """Close the pipe, which stops the worker, or kill it after the timeout. Then stop the programs it started."""
        self._connection.close()
        self._process.join(_JOIN_TIMEOUT_SECONDS)
        self._process.kill()
        self._process.join()
        self._watchdog_connection.close()
        if self._watchdog:
            self._watchdog.wait()

    def send_request(self, *request: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `_receive_response` reports why the worker exited.
            self._connection.send(request)

    def _receive_response(self) -> Response:
        try:
            return self._connection.recv()
        except EOFError, ConnectionError:
            self._process.join(_JOIN_TIMEOUT_SECONDS)
            exit_code = self._process.exitcode or 0
            cause = f"the signal {signal.Signals(-exit_code).name}" if exit_code < 0 else f"the exit status {exit_code}"
            raise RemoteEnvError(f"lost its process, which ended with {cause}") from None


def _serve_requests(make_env: MakeEnv, connection: Connection) -> None:
    """Handle requests in the subprocess until the parent closes `connection` or exits."""
    for parent_connection in _parent_connections:
        parent_connection.close()
    isolate_worker(connection)
    torch.set_num_threads(1)  # A thread pool does not survive a fork.

    with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(EnvWorker(make_env)) as worker:
        while True:
            response = worker.handle_request(*connection.recv())
            try:
                connection.send(response)
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                connection.send((RemoteEnvError(f"raised an error while pickling its result: {error}"), None, []))
