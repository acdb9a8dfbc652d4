import math

import pytest

from components.hierarchy import AbsoluteGoals, RelativeGoals
from components.rewards import DistanceReward, ProgressReward
from tests.components.span_factory import PLANE, make_span


@pytest.mark.parametrize(
    ("function_name", "scaled", "expected_reward", "expected_terminal"),
    [
        ("negative", False, -5, False),
        ("negative", True, -math.sqrt(0.5), False),
        ("non_negative", False, 20 - 5, True),
        ("non_negative", True, 2 * math.sqrt(2) - math.sqrt(0.5), True),
        ("exponential", False, math.exp(-25), True),
        ("exponential", True, math.exp(-0.5), True),
    ],
)
def test_distance_reward_matches_formula(function_name, scaled, expected_reward, expected_terminal):
    goals = RelativeGoals(observation=PLANE, bound=[6, 8])
    reward_function = DistanceReward(goals=goals, kind=function_name, scaled=scaled, scale=2)
    reward, is_terminal = reward_function(make_span([[0, 0], [1, 1]], target=[4.0, 5.0], terminated=True))
    assert reward.item() == pytest.approx(2 * expected_reward, rel=1e-5)
    assert is_terminal.item() == expected_terminal


def test_progress_reward_is_decrease_in_distance():
    span = make_span([[0, 0], [9, 9], [3, 0]], target=[3.0, 4.0])
    reward, _ = ProgressReward(goals=AbsoluteGoals(observation=PLANE), scale=2)(span)
    assert reward.tolist() == [2 * (5 - 4)]
