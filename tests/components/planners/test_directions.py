import pytest
from torch import tensor

from components.planners import DirectionPlanner
from tests.components.skill_models import THREE_SKILLS, make_linear_embedding

STATE = tensor([[7.0, 1, 1]])
GOAL = tensor([[2.0, 2]])


def test_direction_planner_points_at_goal_in_embedding():
    planner = DirectionPlanner(model=make_linear_embedding([[0, 0, 3], [0, -4, 0]]), position=[1, 2])
    (skill,) = planner(STATE, GOAL)
    assert skill.tolist() == pytest.approx([0.6, -0.8])


def test_direction_planner_selects_discrete_skill_with_largest_displacement():
    model = make_linear_embedding([[0, 0, 3], [0, -4, 0], [0, 9, 0]], THREE_SKILLS)
    assert DirectionPlanner(model=model, position=[1, 2])(STATE, GOAL).item() == 3
