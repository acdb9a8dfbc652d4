"""A batch of envs that is divided among worker processes, so that slow ones step in parallel."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import attrs
import numpy as np

from components.protocols import StateDict
from components.trees import Tree, map_tree
from graphs.assembly.env_metadata import EnvMetadata
from graphs.envs.env_worker import EnvWorker, RemoteEnvError, WorkerConnection
from graphs.envs.sequential_env import SequentialVectorEnv
from graphs.envs.vector_env import EnvStep, Observation, VectorEnv, VectorEnvOptions
from graphs.runtime.device_context import CPU

Requests = Mapping[int, tuple[Any, ...]]
"""A function and its arguments for some of the workers, by worker index."""


class RemoteVectorEnv(VectorEnv):
    """Gives each of `workers` an equal shard of `num_envs` envs. They step between `step_async` and `step_wait`."""

    def __init__(self, workers: Sequence[WorkerConnection], num_envs: int, options: VectorEnvOptions) -> None:
        super().__init__(num_envs, options)
        self._workers = workers
        bounds = [num_envs * index // len(workers) for index in range(len(workers) + 1)]
        self._shards = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        self._worker_steps: list[EnvStep] = []
        # The metadata's env factory cannot be pickled.
        worker_options = attrs.evolve(options, metadata=EnvMetadata.from_dict(self.metadata.to_dict()), device=CPU)
        try:
            self._call_all((EnvWorker.create_envs, range(num_envs)[shard], worker_options) for shard in self._shards)
        except BaseException:
            self.close()
            raise

    @property
    def time_limit(self) -> int | None:
        return self._call({0: (EnvWorker.call_method, attrgetter("time_limit"))})[0]

    @property
    def instance_count(self) -> int:
        return self.num_envs

    def retire_finished(self) -> None:
        request = (EnvWorker.call_method, SequentialVectorEnv.retire_finished)
        self._call(dict.fromkeys(self._list_finished_workers(), request))

    def get_infos(self, env_indices: Sequence[int]) -> list[dict[str, Any]]:
        requests = {}
        for worker_index, shard in enumerate(self._shards):
            if offsets := [index - shard.start for index in env_indices if shard.start <= index < shard.stop]:
                requests[worker_index] = (EnvWorker.call_method, SequentialVectorEnv.get_infos, offsets)
        return list(itertools.chain.from_iterable(self._call(requests).values()))

    def apply(self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        shards = [shard for shard in self._shards if shard.start < len(arguments)]
        requests = ((EnvWorker.call_method, VectorEnv.apply, function, arguments[shard]) for shard in shards)
        return list(itertools.chain.from_iterable(self._call_all(requests)))

    def load_state_dict(self, state: StateDict) -> None:
        super().load_state_dict(state)
        self._call_all((EnvWorker.set_observation, *_slice_tree(self.current[:2], shard)) for shard in self._shards)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _reset_all(self, seeds: Sequence[int]) -> Observation:
        results = self._call_all((EnvWorker.reset, self.global_step, seeds[shard]) for shard in self._shards)
        obs, info, first = _concatenate([result[:3] for result in results])
        return Observation(obs, info, first, True)

    def _start_step(self, action: Tree) -> None:
        arrays = map_tree(lambda tensor: tensor.numpy(), action)
        for worker, shard in zip(self._workers, self._shards, strict=True):
            worker.send_request(EnvWorker.step, self.global_step, map_tree(itemgetter(shard), arrays))

    def _finish_step(self) -> EnvStep:
        steps = self._worker_steps = [self._wait_for_result(index) for index in range(len(self._workers))]
        reward, obs, info, task_reward = _concatenate(
            [(step.reward, step.next_obs, step.info, step.task_reward) for step in steps]
        )
        if not any(step.any_done for step in steps):
            no_env = self._false_mask
            return EnvStep(reward, obs, no_env, no_env, no_env, no_env, info, False, task_reward, None)
        masks = [(step.terminated, step.truncated, step.discard, step.done) for step in steps]
        terminated, truncated, discard, done = _concatenate(masks)
        successes = [np.full(len(step.done), np.nan) if step.success is None else step.success for step in steps]
        success = np.concatenate(successes)
        return EnvStep(reward, obs, terminated, truncated, discard, done, info, True, task_reward, success)

    def _reset_finished(self) -> Observation:
        results = self._call(dict.fromkeys(self._list_finished_workers(), (EnvWorker.reset_finished,)))
        parts = [
            results[index][:2] if index in results else (step.next_obs, step.info)
            for index, step in enumerate(self._worker_steps)
        ]
        obs, info = _concatenate(parts)
        return Observation(obs, info, self.last_step.done, True)

    def _list_finished_workers(self) -> list[int]:
        return [index for index, step in enumerate(self._worker_steps) if step.any_done]

    def _call_all(self, requests: Iterable[tuple[Any, ...]]) -> list[Any]:
        """Run one of `requests` on each worker, starting with the first."""
        return list(self._call(dict(enumerate(requests))).values())

    def _call(self, requests: Requests) -> dict[int, Any]:
        for worker_index, request in requests.items():
            self._workers[worker_index].send_request(*request)
        return {worker_index: self._wait_for_result(worker_index) for worker_index in requests}

    def _wait_for_result(self, worker_index: int) -> Any:
        try:
            return self._workers[worker_index].wait_for_result()
        except RemoteEnvError as error:
            raise self._make_error(self._shards[worker_index].start, str(error)) from None


def _concatenate(parts: Sequence[Tree]) -> Tree:
    return map_tree(lambda *arrays: None if arrays[0] is None else np.concatenate(arrays), *parts)


def _slice_tree(tree: Tree, shard: slice) -> Tree:
    return map_tree(lambda array: None if array is None else array[shard], tree)
