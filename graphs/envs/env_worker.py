"""Both ends of a connection to a process that owns several envs."""

import random
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch

from components.trees import Tree, map_tree
from graphs.envs.sequential_env import SequentialVectorEnv
from graphs.envs.vector_env import EnvStep, Observation, VectorEnvOptions
from graphs.errors import RunError, describe_exception

WarningRecord = tuple[str, type[Warning], str, int]
"""The arguments of `warnings.showwarning`."""
Response = tuple[Exception | None, Any, list[WarningRecord]]
"""A worker's reply to a request: an error and None, or None and the result; and then any new warnings."""
MakeEnv = Callable[[], gymnasium.Env]

_pending_warnings: list[WarningRecord] = []
"""In a worker, the warnings that the next response sends to the parent."""


class RemoteEnvError(ValueError):
    """A failure in a worker. The message continues the subject "the env", as in "raised OSError: ..."."""


class EnvWorker:
    """The worker's end. A request is a function and its arguments, and the function also receives this object."""

    def __init__(self, make_env: MakeEnv | None = None) -> None:
        self.make_env = make_env
        self.vector_env: SequentialVectorEnv
        self._envs: list[gymnasium.Env] = []

    def handle_request(self, function: Callable[..., Any], *arguments: Any) -> Response:
        """Call `function(self, *arguments)`, and return its result or its error."""
        try:
            return None, function(self, *arguments), _take_warnings()
        except RunError as error:
            return RunError(str(error)), None, _take_warnings()
        except Exception as error:
            return RemoteEnvError(f"raised {describe_exception(error)}"), None, _take_warnings()

    def create_envs(self, env_indices: range, options: VectorEnvOptions) -> None:
        """Create the envs that have `env_indices` in the whole batch."""
        assert self.make_env is not None
        warnings.showwarning = _queue_warning
        warnings.simplefilter("default", append=True)  # This resets the record of warnings already shown.
        for _ in env_indices:
            self._envs.append(self.make_env())
        self.vector_env = SequentialVectorEnv(self._envs, options, env_indices.start)

    def reset(self, global_step: int, seeds: Sequence[int]) -> Observation:
        """Reset every env, and seed this process's global RNGs, which all forked workers inherit in one state."""
        np.random.seed(seeds[0])
        torch.default_generator.manual_seed(seeds[0])
        random.seed(seeds[0])
        self.vector_env.global_step = global_step
        self.vector_env.reset(seeds)
        return self.vector_env.current

    def step(self, global_step: int, action: Tree) -> EnvStep:
        """Step every env with the NumPy arrays `action`."""
        self.vector_env.global_step = global_step
        self.vector_env.step_async(map_tree(torch.from_numpy, action))
        self.vector_env.step_wait()
        return self.vector_env.last_step

    def reset_finished(self) -> Observation:
        """See `VectorEnv.reset_finished`."""
        self.vector_env.reset_finished()
        return self.vector_env.current

    def set_observation(self, obs: Tree, info: Tree | None) -> None:
        """Restore the latest results, to which a step that diverges falls back."""
        self.vector_env.current = self.vector_env.current._replace(obs=obs, info=info)

    def call_method(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Return `method(self.vector_env, *arguments)`."""
        return method(self.vector_env, *arguments)

    def close(self) -> None:
        """Close the envs that have been created."""
        while self._envs:
            self._envs.pop().close()


class WorkerConnection(ABC):
    """The parent's end. One request may be pending at a time, and all its parts must be picklable."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Send a request, and wait for its result."""
        self.send_request(function, *arguments)
        return self.wait_for_result()

    def wait_for_result(self) -> Any:
        """Return the result of the pending request, or raise its `RunError` or `RemoteEnvError`."""
        error, result, warning_records = self._receive_response()
        for warning_record in warning_records:
            warnings.showwarning(*warning_record)
        if error:
            raise error
        return result

    @abstractmethod
    def send_request(self, *request: Any) -> None:
        """Send the arguments of `EnvWorker.handle_request` without blocking."""

    @abstractmethod
    def close(self) -> None:
        """Close the worker's envs, and release it."""

    @abstractmethod
    def _receive_response(self) -> Response:
        """Wait for the response to the last request. Raise `RemoteEnvError` if the worker has died."""


def _queue_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    built_in_category = next(cls for cls in category.__mro__ if cls.__module__ == "builtins")  # It is picklable.
    _pending_warnings.append((str(message), built_in_category, filename, lineno))


def _take_warnings() -> list[WarningRecord]:
    records = _pending_warnings.copy()
    _pending_warnings.clear()
    return records
