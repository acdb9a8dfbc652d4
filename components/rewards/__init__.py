"""Reward functions. They are evaluated when a batch is sampled, so a reward is never stale."""

from components.rewards.goals import DistanceReward, ProgressReward, SparseGoalReward, TaskReward
from components.rewards.skills import DirectionReward, DiscriminabilityReward, MeanMove, PredictabilityReward

__all__ = [
    "DirectionReward",
    "DiscriminabilityReward",
    "DistanceReward",
    "MeanMove",
    "PredictabilityReward",
    "ProgressReward",
    "SparseGoalReward",
    "TaskReward",
]
