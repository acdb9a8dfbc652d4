import pytest
import torch
from torch import tensor

from components.hierarchy import AbsoluteGoals, Attempts, SubgoalTest
from tests.components.span_factory import LINE


@pytest.mark.parametrize(("until_reached", "expected"), [(False, [False, True, False]), (True, [True, True, False])])
def test_attempts_finish_at_limit_or_reached_goal(until_reached, expected):
    attempts = Attempts(goals=AbsoluteGoals(observation=LINE), limit=3, until_reached=until_reached)
    attempt_count, is_finished, is_reached = attempts(
        tries=tensor([0, 2, 2]),
        tried=tensor([True, True, False]),
        obs=tensor([[0.0], [5], [5]]),
        target=torch.zeros(3, 1),
    )
    assert attempt_count.tolist() == [1, 3, 2]
    assert is_finished.tolist() == expected
    assert is_reached.tolist() == [True, False, False]


def test_attempts_compute_maximum_goal_duration():
    assert Attempts(goals=AbsoluteGoals(observation=LINE), limit=3, longest=5).ticks == 15


def test_subgoal_test_samples_at_rate():
    is_tested = SubgoalTest(rate=0.3)(False, slots=10_000)
    assert is_tested.float().mean().item() == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("rate", [0, 0.3])
def test_subgoal_test_propagates_from_higher_level(rate):
    assert SubgoalTest(rate=rate)(torch.ones(50, dtype=torch.bool), slots=50).all()


def test_attempts_have_no_outcome_on_discarded_step():
    has_outcome = Attempts(goals=AbsoluteGoals(observation=LINE), limit=3).has_outcome(
        tensor([False, True, False, False, True]),
        terminated=tensor([False, False, True, False, False]),
        truncated=tensor([False, False, False, True, True]),
        discard=tensor([False, False, False, False, True]),
    )
    assert has_outcome.tolist() == [False, True, True, True, False]
