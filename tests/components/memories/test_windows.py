import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from components.losses import NStepReturns
from components.memories import Replay, WindowSampler
from components.preprocessors import FrameStack
from tests.components.memories.helpers import array_library  # noqa: F401

# What ends a sequence at a step. The empty string is no boundary; "skill" changes the field `skill`.
BOUNDARIES = st.sampled_from(["", "", "", "terminated", "truncated", "discard", "skill"])
DISCARDED = -1


@pytest.mark.parametrize("capacity", [100, 5])
@pytest.mark.parametrize(("end_flag", "expected"), [("truncated", [4, 6, 8]), ("terminated", [3, 4, 4])])
def test_window_sampler_limits_n_step_targets_to_episode(capacity, end_flag, expected):
    replay = Replay(capacity=capacity)
    for _ in range(4):  # With capacity 5, these records make the episode wrap around the ring.
        replay.append(reward=100.0, next_value=100.0, terminated=True)
    replay.append(reward=1.0, next_value=-1.0)
    replay.append(reward=2.0, next_value=-1.0)
    replay.append(reward=4.0, next_value=8.0, **{end_flag: True})
    replay.extend(reward=np.full(2, 100.0), next_value=np.full(2, 100.0))
    window = WindowSampler(of=replay, length=3).cut(np.zeros(3, int), np.arange(4, 7))
    batch = NStepReturns(gamma=0.5)(window)
    targets = batch["reward"] + batch["discount"] * batch["next_value"]
    assert targets.tolist() == expected


def fill_replay(replay, boundaries_by_step):
    """Add a step of two envs for each pair of boundaries. Return each record's sequence id, as `[time, num_envs]`."""
    skill = np.zeros(2)
    current_ids = np.zeros(2, int)
    sequence_ids = []
    for step, boundaries in enumerate(np.array(boundaries_by_step)):
        flags = {name: boundaries == name for name in ("terminated", "truncated", "discard")}
        replay.add(step=np.full(2, step), env_index=np.arange(2), skill=skill, **flags)
        sequence_ids.append(np.where(flags["discard"], DISCARDED, current_ids))
        skill = skill + (boundaries == "skill")
        current_ids = current_ids + (boundaries != "")
    return np.array(sequence_ids)


@given(st.lists(st.tuples(BOUNDARIES, BOUNDARIES), min_size=1, max_size=30), st.integers(2, 24), st.integers(1, 5))
def test_window_sampler_returns_longest_contiguous_sequence(boundaries_by_step, capacity, length):
    replay = Replay(capacity=capacity)
    sampler = WindowSampler(of=replay, length=length, within="skill")
    sequence_ids = fill_replay(replay, boundaries_by_step)
    step_count = len(boundaries_by_step)
    has_valid_record = (sequence_ids[replay.oldest_step :] != DISCARDED).any()
    if replay.device is None:  # On a device, `ready` reads no flag.
        assert sampler.ready == has_valid_record
    if not has_valid_record:
        return

    window = sampler.sample(40)
    for steps, env_indices, valid in zip(window["step"], window["env_index"], window["valid"], strict=True):
        start = steps[0].item()
        env_sequence_ids = sequence_ids[:, env_indices[0].item()]
        assert start >= step_count - math.ceil(capacity / 2)
        assert env_sequence_ids[start] != DISCARDED
        candidates = range(start, min(start + length, step_count))
        expected_steps = [step for step in candidates if env_sequence_ids[step] == env_sequence_ids[start]]
        padding = length - len(expected_steps)
        assert steps.tolist() == expected_steps + expected_steps[-1:] * padding
        assert valid.tolist() == [True] * len(expected_steps) + [False] * padding


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.integers(8, 30), st.integers(1, 4))
def test_window_sampler_reconstructs_frame_stacks_and_burn_in(episode_lengths, capacity, frames):
    replay = Replay(capacity=capacity)
    frame_stack = FrameStack(input=spaces.Box(0, 999, ()), frames=frames)
    stack = torch.zeros(1, frames)
    # Each observation is `100 * episode + step`, so the newest frame identifies a stack.
    expected_stacks = {}
    for episode, episode_length in enumerate(episode_lengths):
        for step in range(episode_length + 1):
            obs = 100.0 * episode + step
            stack = frame_stack(stack, torch.tensor([obs]), first=torch.tensor([step == 0]))
            expected_stacks[obs] = stack[0].tolist()
            if step < episode_length:
                replay.append(obs=obs, next_obs=obs + 1, terminated=step == episode_length - 1)

    window = WindowSampler(of=replay, length=2, frames=frames, burn_in=2).sample(30)
    for name in ("obs", "next_obs"):
        for sampled_stack in window[name].flatten(0, 1).tolist():
            assert sampled_stack == expected_stacks[sampled_stack[-1]]

    start_observations = window["obs"][:, 0, -1].tolist()
    burn_in_observations = window["before"]["obs"][..., -1].tolist()
    burn_in_masks = window["before"]["valid"].tolist()
    for start_obs, burn_in_obs, valid in zip(start_observations, burn_in_observations, burn_in_masks, strict=True):
        episode_step = start_obs % 100
        assert burn_in_obs == [start_obs - min(lag, episode_step) for lag in (2, 1)]
        assert valid == [episode_step >= lag for lag in (2, 1)]


def test_window_sampler_excludes_reset_record_from_frames_and_burn_in():
    replay = Replay(capacity=9)
    replay.append(obs=1.0, next_obs=2.0, truncated=True)
    replay.append(obs=2.0, next_obs=10.0, discard=True)  # The step in which a next-step autoreset env resets.
    replay.append(obs=10.0, next_obs=11.0)
    window = WindowSampler(of=replay, frames=2, burn_in=1).cut(np.array([0]), np.array([2]))
    assert window["obs"].tolist() == [[[10, 10]]]
    assert window["before"]["valid"].tolist() == [[False]]
