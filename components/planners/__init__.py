"""Planners, which select skills that reach a goal by using a learned skill model."""

from components.planners.directions import DirectionPlanner
from components.planners.skills import DiscretePlanner, MPPIPlanner

__all__ = ["DirectionPlanner", "DiscretePlanner", "MPPIPlanner"]
