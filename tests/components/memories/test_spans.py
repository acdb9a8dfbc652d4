from collections import Counter

import numpy as np
import pytest
import torch

from components.losses import FoldSpan
from components.memories import AlignedSpans, Replay, Spans
from tests.components.memories.helpers import array_library, sample_and_check  # noqa: F401

FIRST_ENV = np.zeros(1, int)


def make_replay(periods, episode_lengths, capacity=1000):
    """Record episodes of a hierarchy whose levels act at fixed `periods`, listed from the lowest level up.

    The observation is the time step. A level's action is 100 plus the step at which it was selected, and its goal is
    200 plus the step at which the goal was set.
    """
    replay = Replay(capacity=capacity)
    # A goal lasts for the period of the level above, and the top level's for the whole episode.
    goal_periods = [*list(periods.values())[1:], 10**6]
    step = 0
    for episode_length in episode_lengths:
        for episode_step in range(episode_length):
            level_states = {}
            for (level, period), goal_period in zip(periods.items(), goal_periods, strict=True):
                action_age = episode_step % period
                goal_age = episode_step % goal_period
                level_states[level] = {
                    "chose": action_age == 0,
                    "renewed": goal_age == 0,
                    "testing": False,
                    "choice": 100 + step - action_age,
                    "target": 200 + step - goal_age,
                }
            terminated = episode_step == episode_length - 1
            replay.append(obs=step, next_obs=step + 1, reward=1.0, terminated=terminated, **level_states)
            step += 1
    return replay


def make_aligned_spans(periods, episode_lengths, capacity=1000):
    replay = make_replay(periods, episode_lengths, capacity)
    return AlignedSpans(of=[Spans(of=replay, level=level, longest=period) for level, period in periods.items()])


def get_step_ranges(span):
    """Return the first time step and the exclusive last time step of each span in the batch."""
    return list(zip(span["obs"].tolist(), span["next_obs"][:, -1].tolist(), strict=True))


def test_aligned_spans_contain_requested_step_at_every_level():
    batch = make_aligned_spans({"worker": 1, "middle": 3, "top": 9}, [18]).around(FIRST_ENV, np.array([6]))
    assert list(batch) == ["worker", "middle", "top"]
    assert get_step_ranges(batch["worker"]) == [(6, 7)]
    assert get_step_ranges(batch["middle"]) == [(6, 9)]
    assert get_step_ranges(batch["top"]) == [(0, 9)]


def test_aligned_spans_use_action_and_termination_of_each_level():
    sampler = make_aligned_spans({"worker": 1, "low": 2, "high": 4, "top": 8}, [7, 20])
    batch = sampler.around(FIRST_ENV, np.array([5]))
    assert [span["action"].item() for span in batch.values()] == [105, 104, 104, 100]
    assert [span["terminated"].item() for span in batch.values()] == [False, False, True, True]


def test_aligned_spans_sample_every_step_with_complete_spans():
    batch = make_aligned_spans({"worker": 1, "top": 4}, [10, 10, 10], capacity=25).sample(2000)
    sampled_steps = batch["worker"]["obs"]
    assert sampled_steps.unique().tolist() == list(range(8, 27))
    assert (batch["top"]["obs"] <= sampled_steps).all()
    assert (sampled_steps < batch["top"]["next_obs"][:, -1]).all()


@pytest.mark.parametrize("prioritized", [False, True])
def test_spans_sample_only_complete_spans_uniformly(prioritized):
    replay = make_replay({"worker": 1, "top": 4}, [6, 9, 20], capacity=27)
    # Rewind to step 29, where the span that starts at step 27 is incomplete.
    replay.load_state_dict(replay.state_dict() | {"write_step": 29})
    span = Spans(of=replay, level="top", longest=4, prioritized=prioritized).sample(5000)
    counts = Counter(get_step_ranges(span))
    assert sorted(counts) == [(10, 14), (14, 15), (15, 19), (19, 23), (23, 27)]
    assert list(counts.values()) == pytest.approx([1000] * 5, abs=120)


def test_spans_of_lowest_level_cover_capacity_including_terminal_steps():
    replay = make_replay({"worker": 1, "middle": 3, "top": 9}, [9, 9], capacity=12)
    span = Spans(of=replay, level="worker").sample(1000)
    assert span["obs"].unique().tolist() == list(range(6, 18))
    assert span["obs"][span["terminated"]].unique().tolist() == [8, 17]


@pytest.mark.parametrize("prioritized", [False, True])
def test_spans_reject_level_that_never_sets_chose(prioritized):
    replay = make_replay({"worker": 1, "top": 2}, [9])
    replay.field("top")["chose"][:] = False
    with pytest.raises(ValueError, match="none of the 8 stored steps has `top.chose` set"):
        sample_and_check(Spans(of=replay, level="top", longest=2, prioritized=prioritized))


def test_spans_include_attempts_of_lower_level():
    replay = make_replay({"worker": 1, "middle": 2, "top": 6}, [9, 9])
    sampler = Spans(of=replay, level="top", longest=6, below="middle", below_attempts=3)
    attempts = sampler.cut(np.zeros(2, int), np.array([0, 6]))["below"]
    assert {name: value.tolist() for name, value in attempts.items()} == {
        "obs": [[0, 2, 4], [6, 8, 8]],
        "next_obs": [[2, 4, 6], [8, 9, 9]],
        "action": [[100, 102, 104], [106, 108, 108]],
        "valid": [[True, True, True], [True, True, False]],
        "target": [200, 206],
        "spent": [True, False],
    }


@pytest.mark.parametrize(("start", "expected"), [(0, [2, 4, 6]), (4, [6]), (6, [8, 9])])
def test_spans_take_future_obs_from_span_ends_with_same_goal(start, expected):
    replay = make_replay({"worker": 1, "middle": 2, "top": 6}, [9, 9])
    sampler = Spans(of=replay, level="middle", longest=2, lookahead=6)
    span = sampler.cut(np.zeros(200, int), np.full(200, start))
    assert span["future_obs"].unique().tolist() == expected


@pytest.mark.parametrize(
    ("reduction", "expected_reward", "expected_discount"),
    [("sum", 7, 0.5), ("mean", 7 / 3, 0.5), ("discounted", 3, 0.125)],
)
def test_fold_span_ignores_padding_of_sampled_span(reduction, expected_reward, expected_discount):
    replay = make_replay({"worker": 1, "top": 4}, [3, 9])
    span = Spans(of=replay, level="top", longest=4).batch_at(FIRST_ENV, np.array([0]))
    rewards = torch.tensor([[1.0, 2, 4, 99]])
    fold_span = FoldSpan(gamma=0.5, rewards=reduction)
    transition = fold_span(span, rewards, torch.tensor([False]))
    assert transition["reward"].item() == pytest.approx(expected_reward)
    assert transition["discount"].item() == pytest.approx(expected_discount)
    assert transition["next_obs"].item() == 3
    terminal_transition = fold_span(span, rewards, torch.tensor([True]))
    assert terminal_transition["discount"].item() == 0
