import numpy as np
import pytest

from components.probes import Episodes, GoalReaching, SkillCoverage, SkillSeparation
from tests.components.skill_models import CONTINUOUS_SKILLS, THREE_SKILLS


def make_episodes(paths, **inputs):
    """Return episodes with the observations `paths` and the mode's `inputs`."""
    return Episodes(
        inputs={name: np.array(values) for name, values in inputs.items()},
        obs=[np.array(path, float) for path in paths],
        action=[],
        reward=[],
        state=[],
        final_info=[],
    )


def make_straight_paths(displacements, step_count):
    start = np.array([0.5, 0.5])
    return [np.linspace(start, start + displacement, step_count + 1) for displacement in displacements]


def test_skill_coverage_computes_distance_cells_and_sectors():
    paths = make_straight_paths([(6, 0), (8, 0), (0, -6), (-4, 0)], step_count=48)
    probe = SkillCoverage(skill=CONTINUOUS_SKILLS, position=[0, 1])
    metrics = probe.measure(make_episodes(paths, skill=np.zeros((4, 2)))).numbers
    assert metrics == {"distance": 6, "cells": 1 + 8 + 6 + 4, "sectors": 2}


def test_skill_coverage_counts_skills_once_per_cell():
    paths = [[[0.5, 0.5], [0.6, 0.6], [1.5, 0.5]], [[0.5, 0.5], [0.5, -0.5]]]
    _, heat_map = SkillCoverage(skill=THREE_SKILLS, position=[0, 1]).measure(make_episodes(paths, skill=[1, 2])).figure
    assert heat_map["visits"] == [[0, -1, 1], [0, 0, 2], [1, 0, 1]]


def test_skill_separation_distinguishes_paths_with_same_end():
    up = [[0], [5], [0]]
    down = [[0], [-5], [0]]
    episodes = make_episodes([up, down, up, down, up, up], skill=[1, 2] * 3)
    findings = SkillSeparation(skill=THREE_SKILLS, position=[0]).measure(episodes)
    assert findings.numbers == {"from_path": pytest.approx(5 / 6), "from_end": 0.5, "chance": 0.5}
    assert "problem" not in findings.figure


@pytest.mark.parametrize("noise_std", [0, 1])
def test_skill_separation_reports_chance_when_paths_ignore_skill(noise_std):
    probe = SkillSeparation(skill=CONTINUOUS_SKILLS, position=[0, 1])
    episode_count, inputs = probe.trials()
    paths = 0.1 + noise_std * np.random.default_rng(0).normal(size=(episode_count, 9, 2))
    findings = probe.measure(make_episodes(paths, skill=inputs["skill"].numpy()))
    assert findings.numbers["from_path"] == pytest.approx(1 / 8, abs=0.1 * noise_std)
    assert "did not separate" in findings.figure["problem"]


def test_goal_reaching_computes_distance_metrics():
    episodes = make_episodes(make_straight_paths([(4, 0), (0, 0)], step_count=4), goal=[[4.5, 0.5]] * 2)
    metrics = GoalReaching(goals=[], position=[0, 1]).measure(episodes).numbers
    assert metrics == {"delta": ((3 + 2 + 1 + 0) / 16 + 1) / 2, "final_distance": 2, "arrival_rate": 0.5}
