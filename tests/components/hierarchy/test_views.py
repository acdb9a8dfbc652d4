from torch import tensor

from components.hierarchy import Fingerprint, GoalView, TaskGoals
from tests.components.span_factory import GOAL_OBSERVATION


def test_goal_view_concatenates_features_goal_and_critic_keys():
    goals = TaskGoals(observation=GOAL_OBSERVATION)
    view = GoalView(input=GOAL_OBSERVATION, goals=goals, drop=[1], critic_keys=["achieved_goal"], normalize=False)
    obs = {
        "observation": tensor([[1.0, 2, 3]]),
        "achieved_goal": tensor([[7.0, 8]]),
        "desired_goal": tensor([[0.0, 0]]),
    }
    assert view(obs, tensor([[5.0, -10]])).tolist() == [[1, 3, 0.5, -1, 7, 8]]
    assert view.actor_size == 4


def test_fingerprint_encodes_training_progress():
    assert Fingerprint(steps=100)(step=tensor(25), slots=1).tolist() == [[1.25, 3.75]]
