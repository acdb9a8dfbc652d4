"""Evaluations of a trained graph. A probe selects a mode's inputs, and computes metrics and figures from episodes."""

from components.probes.base import Episodes, Findings, Probe, ProbeProtocol, uses_exploration
from components.probes.hierarchies import StateVisits, SubgoalPaths, SuccessByGoal
from components.probes.skills import GoalReaching, SkillCoverage, SkillSeparation

__all__ = [
    "Episodes",
    "Findings",
    "GoalReaching",
    "Probe",
    "ProbeProtocol",
    "SkillCoverage",
    "SkillSeparation",
    "StateVisits",
    "SubgoalPaths",
    "SuccessByGoal",
    "uses_exploration",
]
