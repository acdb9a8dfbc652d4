"""Exploration strategies: action noise, uniform sampling, and rates that adapt to goal success."""

from components.exploration.noise import EpsilonGreedy, GaussianNoise, OrnsteinUhlenbeckNoise
from components.exploration.priors import RandomWarmup, SkillPrior
from components.exploration.success import GatedSchedule, GoalSuccess

__all__ = [
    "EpsilonGreedy",
    "GatedSchedule",
    "GaussianNoise",
    "GoalSuccess",
    "OrnsteinUhlenbeckNoise",
    "RandomWarmup",
    "SkillPrior",
]
