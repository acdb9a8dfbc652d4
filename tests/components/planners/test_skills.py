import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.planners import DiscretePlanner, MPPIPlanner
from tests.components.skill_models import make_linear_dynamics

ORIGIN = torch.zeros(1, 2)


def test_planner_return_sums_every_step_of_every_skill():
    planner = MPPIPlanner(model=make_linear_dynamics([[1.0, 0], [0, 1]]), horizon=2, hold=2)
    returns = planner.returns(ORIGIN, goal=tensor([[10.0, 0]]), plans=tensor([[[[1.0, 0], [-1, 0]]]]))
    assert returns.item() == -(9 + 8 + 9 + 10)


@pytest.mark.parametrize(("max_norm", "expected"), [(None, [-1, 1]), (1.0, [-0.707, 0.707])])
def test_mppi_selects_skill_that_leads_to_goal(max_norm, expected):
    # The model rotates each skill by 90 degrees, so the direction of the goal is the wrong skill.
    planner = MPPIPlanner(model=make_linear_dynamics([[0.0, 0.2], [-0.2, 0]]), max_norm=max_norm)
    skill, _ = planner(ORIGIN, goal=tensor([[10.0, 10.0]]), plan=torch.zeros(1, 1, 2))
    assert skill[0].tolist() == pytest.approx(expected, abs=0.1)


def test_mppi_returns_remaining_plan_padded_with_zeros():
    planner = MPPIPlanner(model=make_linear_dynamics([[0.2, 0], [0, 0.2]]), horizon=3)
    _, plan = planner(ORIGIN, goal=tensor([[50.0, 0.0]]), plan=torch.zeros(1, 3, 2))
    assert plan[0, :2, 0].min() > 0.8
    assert plan[0, 2].tolist() == [0, 0]


@pytest.mark.parametrize(("hold", "expected"), [(1, 0), (10, 1)])
def test_discrete_planner_simulates_full_skill_duration(hold, expected):
    # Skill 0 is faster. It is better over one step, but overshoots the goal over ten.
    planner = DiscretePlanner(model=make_linear_dynamics([[1.0, 0.2], [0, 0]], spaces.Discrete(2)), hold=hold)
    skill, _ = planner(ORIGIN, goal=tensor([[2.0, 0]]), plan=None)
    assert skill.item() == expected
