from gymnasium import spaces
from torch import tensor

from components.hierarchy import InRange, PredicateGoals
from tests.components.span_factory import PLANE


def test_predicate_goals_match_discrete_states():
    goals = PredicateGoals(observation=spaces.Discrete(6), predicates=[5, 0])
    assert goals.reached(tensor([5, 5, 0]), tensor([0, 1, 1])).tolist() == [True, False, True]


def test_predicate_goals_evaluate_selected_predicate():
    predicates = [InRange(dimensions=[1], low=3), InRange(dimensions=[0, 1], high=0)]
    goals = PredicateGoals(observation=PLANE, predicates=predicates)
    obs = tensor([[0.0, 4], [0, 4], [-1, -1]])
    assert goals.reached(obs, tensor([0, 1, 1])).tolist() == [True, False, True]
