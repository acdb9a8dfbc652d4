"""Everything that a spec can name. Each component is one idea, and works without the graph."""

import inspect

import attrs

from components import (
    envs,
    exploration,
    hierarchy,
    losses,
    memories,
    networks,
    optimizers,
    planners,
    preprocessors,
    probes,
    rewards,
    schedules,
    timing,
)
from components.base import Component, component, eager

__all__ = ["BUILT_IN", "Component", "component", "eager", "envs"]

_FAMILIES = (preprocessors, networks, memories, losses, optimizers, schedules, exploration, rewards, timing, planners)

BUILT_IN: dict[str, type] = {
    name: member
    for family in (*_FAMILIES, hierarchy, probes)
    for name, member in inspect.getmembers(family, inspect.isclass)
    if attrs.has(member) and not inspect.isabstract(member) and member not in (probes.Episodes, probes.Findings)
}
"""The components that a spec can name without importing anything, by `type`."""
