import torch
from torch import tensor

from components.hierarchy import AbsoluteGoals, RelativeGoals
from tests.components.span_factory import GOAL_OBSERVATION, PLANE


def test_relative_goals_track_remaining_displacement():
    goals = RelativeGoals(observation=GOAL_OBSERVATION, key="observation", dimensions=[2, 0], bound=[4, 2])
    initial_obs = {"observation": tensor([[1.0, 9, 2]])}
    later_obs = {"observation": tensor([[2.0, 9, 3]])}
    target = goals.target(initial_obs, tensor([[3.0, -1]]))
    assert target.tolist() == [[5, 0]]
    assert goals.offer(later_obs, target).tolist() == [[2, -2]]
    assert goals.shown(later_obs, target).tolist() == [[0.5, -1]]


def test_goal_is_reached_only_within_threshold_in_every_dimension():
    goals = AbsoluteGoals(observation=PLANE, threshold=[0.5, 2])
    obs = tensor([[0.4, 1.9], [0.6, 0], [0, 2.1]])
    assert goals.reached(obs, torch.zeros(3, 2)).tolist() == [True, False, False]
