"""Measure the size and speed of a replay buffer of 1 million steps, against smaller ones and fewer envs."""

import argparse
import functools
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.command_timing import TableRow, print_table
from components.memories import Replay, WindowSampler
from components.trees import list_leaves

_NUM_ENVS = 100
_EPISODE_LENGTH = 200
_BATCH_SIZE = 256
_OBS_SIZE = 27
_ACTION_SIZE = 8
_BYTES_PER_STEP = 4 * (_OBS_SIZE + _ACTION_SIZE + 1) + 2
"""The raw data of one Ant step: a float32 observation, action and reward, and two flags."""
_LARGE_NUM_ENVS = 16_384
_SMALL_NUM_ENVS = 1024
_ROUND_COUNT = 9
_SAMPLES_PER_ROUND = 200
_ADDS_PER_ROUND = 20


def make_full_replay(capacity: int) -> Replay:
    """Return a replay buffer filled with `capacity` random steps that have the Ant's shapes."""
    replay = Replay(capacity=capacity)
    rng = np.random.default_rng(0)
    obs = rng.random((_NUM_ENVS, _OBS_SIZE), np.float32)
    for time_step in range(1, capacity // _NUM_ENVS + 1):
        action = rng.random((_NUM_ENVS, _ACTION_SIZE), np.float32)
        next_obs = rng.random(obs.shape, np.float32)
        truncated = time_step % _EPISODE_LENGTH == 0
        replay.add(obs=obs, action=action, reward=action[:, 0], next_obs=next_obs, truncated=truncated)
        obs = np.zeros_like(obs) if truncated else next_obs
    return replay


def count_bytes(replay: Replay) -> int:
    """Return the total size of the distinct arrays in `replay`, including its next-observation storage."""
    attributes = [vars(replay), *map(vars, replay.next_observations.values())]
    bytes_by_id = {id(leaf): leaf.nbytes for leaf in list_leaves(attributes) if isinstance(leaf, np.ndarray)}
    return sum(bytes_by_id.values())


def make_add_function(num_envs: int) -> Callable[[], None]:
    """Return a function that adds one step of `num_envs` Ants, with staggered episodes, to a full replay buffer."""
    replay = Replay(capacity=1_000_000)
    rng = np.random.default_rng(0)
    action = rng.random((num_envs, _ACTION_SIZE), np.float32)
    next_obs = rng.random((num_envs, _OBS_SIZE), np.float32)
    truncated = np.arange(num_envs) % _EPISODE_LENGTH == 0
    obs = np.where(truncated[:, None], 0, next_obs)
    fields: dict[str, Any] = {"obs": obs, "action": action, "reward": action[:, 0].copy(), "next_obs": next_obs}
    fields["truncated"] = truncated
    add = functools.partial(replay.add, **fields)
    while not replay.oldest_step:
        add()
    return add


def time_interleaved(functions: Sequence[Callable[[], object]], call_count: int = _SAMPLES_PER_ROUND) -> list[float]:
    """Return the microseconds per call of each of `functions`, as the median over rounds of `call_count` calls."""
    timings: list[list[float]] = [[] for _ in functions]
    for _ in range(_ROUND_COUNT):
        for function, samples in zip(functions, timings, strict=True):
            samples.append(1e6 * timeit.timeit(function, number=call_count) / call_count)
    return [statistics.median(samples) for samples in timings]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    large_replay = make_full_replay(1_000_000)
    replays = (large_replay, make_full_replay(100_000))
    td_errors = torch.rand(_BATCH_SIZE)

    def sample_and_update(sampler: WindowSampler) -> None:
        sampler.update(sampler.sample(_BATCH_SIZE)["index"], td_errors)

    prioritized = [
        functools.partial(sample_and_update, WindowSampler(of=replay, prioritized=True)) for replay in replays
    ]
    uniform = [functools.partial(WindowSampler(of=replay).sample, _BATCH_SIZE) for replay in replays]
    env_counts = (_LARGE_NUM_ENVS, _SMALL_NUM_ENVS)
    add_times = time_interleaved([make_add_function(num_envs) for num_envs in env_counts], _ADDS_PER_ROUND)
    measurements = {
        "adding a step of 16,384 envs, ns per env, versus 1,024 envs": [
            1e3 * add_time / num_envs for add_time, num_envs in zip(add_times, env_counts, strict=True)
        ],
        "prioritized sampling and update, µs, versus 100,000 steps": time_interleaved(prioritized),
        "uniform sampling, µs, versus 100,000 steps": time_interleaved(uniform),
        "MB, versus the raw data": [count_bytes(large_replay) / 1e6, _BYTES_PER_STEP * len(large_replay) / 1e6],
    }
    rows: list[TableRow] = [
        {"Measurement": label, "Result": result, "Baseline": baseline, "Ratio": round(result / baseline, 2)}
        for label, (result, baseline) in measurements.items()
    ]
    print_table(rows)


if __name__ == "__main__":
    main()
