"""The components of a level: goal spaces, network inputs, goal termination, and relabeling of spans."""

from components.hierarchy.attempts import AnyOf, Attempts, SubgoalTest
from components.hierarchy.cooperation import Cooperation
from components.hierarchy.goals import AbsoluteGoals, NoGoals, RelativeGoals, TaskGoals
from components.hierarchy.predicates import InRange, PredicateGoals
from components.hierarchy.relabeling import (
    Chain,
    HindsightAction,
    HindsightGoal,
    OffPolicyCorrection,
    RandomGoal,
    SubgoalPenalty,
)
from components.hierarchy.views import Attach, Fingerprint, GoalView

__all__ = [
    "AbsoluteGoals",
    "AnyOf",
    "Attach",
    "Attempts",
    "Chain",
    "Cooperation",
    "Fingerprint",
    "GoalView",
    "HindsightAction",
    "HindsightGoal",
    "InRange",
    "NoGoals",
    "OffPolicyCorrection",
    "PredicateGoals",
    "RandomGoal",
    "RelativeGoals",
    "SubgoalPenalty",
    "SubgoalTest",
    "TaskGoals",
]
