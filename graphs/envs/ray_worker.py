"""Env workers in Ray actors, which may run on other machines."""

import atexit
import contextlib
import copy
import functools
import os
from collections.abc import Callable
from typing import Any

from graphs import ray_cluster
from graphs.envs.env_worker import EnvWorker, MakeEnv, RemoteEnvError, Response, WorkerConnection

_idle_actors: list[Any] = []
"""Actors whose envs are closed. They are reused, since starting one takes seconds and every evaluation needs some."""


class _RayEnvWorker(EnvWorker):
    """The actor class. It outlives its envs, and `configure` selects the next ones."""

    def configure(self, make_env: MakeEnv) -> None:
        self.make_env = make_env

    def handle_request(self, function: Callable[..., Any], *arguments: Any) -> Response:
        return super().handle_request(function, *copy.deepcopy(arguments))  # Ray delivers read-only arrays.


@functools.cache
def _connect_to_ray() -> Any:
    """Return the `ray` module, connected until this process exits."""
    exit_stack = contextlib.ExitStack()
    atexit.register(exit_stack.close)
    return exit_stack.enter_context(ray_cluster.connect_to_ray(os.environ.get("RAY_ADDRESS")))


def _acquire_actor() -> Any:
    if _idle_actors:
        return _idle_actors.pop()
    # An actor is mostly idle, and reserves no CPU: in a sweep whose runs reserve every CPU, it would never start.
    actor_class = _connect_to_ray().remote(num_cpus=0, scheduling_strategy="SPREAD")(_RayEnvWorker)
    return actor_class.remote()


class RayConnection(WorkerConnection):
    """A Ray actor that creates its envs with the picklable `make_env`."""

    def __init__(self, make_env: MakeEnv) -> None:
        self._actor = _acquire_actor()
        self._actor.configure.remote(make_env)
        self._pending_response: Any = None

    def close(self) -> None:
        """Close the envs, and keep the actor for reuse."""
        if self._actor is not None:
            self._actor.close.remote()
            _idle_actors.append(self._actor)
            self._actor = None

    def send_request(self, *request: Any) -> None:
        self._pending_response = self._actor.handle_request.remote(*request)

    def _receive_response(self) -> Response:
        ray = _connect_to_ray()
        try:
            return ray.get(self._pending_response)
        except ray.exceptions.RayError as error:
            self._actor = None
            reason = str(error).strip().splitlines()[-1]
            raise RemoteEnvError(f"lost its Ray actor: {reason}") from None
