import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.exploration import EpsilonGreedy, GatedSchedule, GoalSuccess
from components.schedules import LinearSchedule


def test_goal_success_sets_greedy_probability_from_latest_attempts():
    success = GoalSuccess(goals=spaces.Discrete(3), window=4)
    success.record(tensor([0] * 6 + [1]), tensor([False, False, False, True, True, True, True]), step=tensor(0))
    assert success.rates.tolist() == [0.75, 1, 0]
    is_greedy = success.greedy(torch.arange(3).expand(20_000, 3))
    np.testing.assert_allclose(is_greedy.float().mean(0), [0.75, 0.99, 0], atol=0.008)


def test_goal_success_records_only_finished_attempts():
    success = GoalSuccess(goals=spaces.Discrete(2), window=3)
    outcomes_by_goal = [[], []]
    for _ in range(20):
        goal, reached, finished = torch.randint(2, (3, 9))
        success.record(goal, reached.bool(), finished.bool(), step=tensor(0))
        for index in finished.nonzero():
            outcomes_by_goal[goal[index]].append(reached[index].item())
        expected_rates = [sum(outcomes[-3:]) / max(len(outcomes[-3:]), 1) for outcomes in outcomes_by_goal]
        assert success.rates.tolist() == pytest.approx(expected_rates)
    assert success.attempts.tolist() == [len(outcomes) for outcomes in outcomes_by_goal]
    assert success.successes.tolist() == [sum(outcomes) for outcomes in outcomes_by_goal]


def test_gate_is_open_by_default():
    assert GoalSuccess(goals=spaces.Discrete(2)).is_open()


def test_gate_opens_permanently_and_starts_schedule():
    gate = GoalSuccess(goals=spaces.Discrete(2), gate_rate=0.9, gate_successes=2)
    epsilon = GatedSchedule(gate=gate, schedule=LinearSchedule(start=1, end=0, steps=100))

    gate.record(tensor([0, 0, 1]), tensor([True, True, True]), step=tensor(400))
    assert not gate.is_open()
    assert epsilon(tensor(450)).item() == 1

    gate.record(tensor([1]), tensor([True]), step=tensor(500))
    gate.record(tensor([1]), tensor([False]), step=tensor(510))
    assert gate.rates[1] < gate.gate_rate
    assert gate.is_open()
    assert epsilon(tensor(550)).item() == 0.5


def test_goal_success_offsets_goals_by_start():
    success = GoalSuccess(goals=spaces.Discrete(2, start=1), min_epsilon=0)
    success.record(tensor([1, 2]), tensor([True, False]), step=tensor(0))
    assert success.rates.tolist() == [1, 0]
    assert success.greedy(tensor([1, 2])).tolist() == [True, False]


def test_gated_schedule_is_range_checked():
    gate = GoalSuccess(goals=spaces.Discrete(2))
    schedule = GatedSchedule(schedule=LinearSchedule(start=2, end=0, steps=9), gate=gate)
    with pytest.raises(ValueError, match="'epsilon' must be <= 1: 2"):
        EpsilonGreedy(action=spaces.Discrete(2), epsilon=schedule)
