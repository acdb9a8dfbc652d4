"""Probes of learned skills: state coverage, distinguishability and goal reaching."""

from typing import Any, ClassVar

import attrs
import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from components.base import component, positive, validate_range
from components.exploration import SkillPrior
from components.probes.base import Episodes, Findings, Probe, to_plot_points
from components.spaces import sample
from components.trees import Tree

_DEFAULT_GOALS_BY_SIZE = {
    1: [[10], [-10], [5], [-5]],
    2: [[10, 10], [10, -10], [-10, 10], [-10, -10], [0, -10], [5, 10]],
}
_SECTOR_COUNT = 8
_CANDIDATE_SKILL_COUNT = 512
_MAX_SEPARATION_SKILLS = 64
_POINTS_PER_PATH = 10


def _sample_skills(prior: Space | SkillPrior, count: int) -> Tensor:
    """Sample `count` skills from `prior`. Discrete skills are enumerated cyclically if `count` covers them all."""
    space = prior.space if isinstance(prior, SkillPrior) else prior
    if isinstance(space, spaces.Discrete) and space.n <= count:
        return torch.arange(count) % int(space.n) + int(space.start)
    if isinstance(prior, SkillPrior):
        return prior.sample(slots=count)
    return sample(space, count)


@component
class SkillCoverage(Probe):
    """Measures the state coverage of skills sampled from the prior, with one skill per episode.

    The metrics are the mean final `distance` from the start, the number of grid `cells` visited, and the number of the
    eight compass `sectors` in which some episode ends more than `far` from its start.
    """

    skill: Space | SkillPrior
    position: list[int]
    """The dimensions of the observation that contain x and y."""
    episodes: int = attrs.field(default=48, validator=validate_range(100_000))
    cell: float = attrs.field(default=1.0, validator=positive)
    """Side length of a grid cell."""
    far: float = attrs.field(default=5.0, validator=positive)
    """Distance threshold above which an episode counts for its sector."""

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return the episode count, and the input `skill` `[episode, ...]`."""
        return self.episodes, {"skill": _sample_skills(self.skill, self.episodes)}

    def measure(self, episodes: Episodes) -> Findings:
        """Compute the coverage metrics of `episodes`, a figure of their paths, and a heat map of visited cells."""
        paths = [obs[:, self.position] for obs in episodes.obs]
        displacements = np.array([path[-1] - path[0] for path in paths])
        distances = np.linalg.norm(displacements, axis=1)
        sectors = _compute_sector_indices(displacements)
        visits = self._count_visits(paths)
        metrics = {
            "distance": float(distances.mean()),
            "cells": len(visits),
            "sectors": len(set(sectors[distances > self.far])),
        }
        path_figure = {
            "title": "Where each skill leads",
            "paths": [to_plot_points(path) for path in paths],
            "colours": episodes.inputs["skill"].tolist(),
        }
        heat_map = {"title": "How many skills visit each cell", "visits": visits, "cell": self.cell}
        return Findings(metrics, [path_figure, heat_map])

    def _count_visits(self, paths: list[np.ndarray]) -> list[list[int]]:
        """Return [column, row, number of `paths` that enter it] for every visited cell."""
        cells_by_path = [np.unique(np.floor(path / self.cell).astype(int), axis=0) for path in paths]
        cells, counts = np.unique(np.concatenate(cells_by_path), axis=0, return_counts=True)
        visits = []
        for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
            row = cell[1] if len(cell) > 1 else 0
            visits.append([cell[0], row, count])
        return visits


def _compute_sector_indices(displacements: np.ndarray) -> np.ndarray:
    """Return the compass sector of each of `displacements` `[episode, size]`. Sector 0 is centered on the x axis."""
    y = displacements[:, 1] if displacements.shape[1] > 1 else 0.0
    headings = np.arctan2(y, displacements[:, 0])
    sector_angle = 2 * np.pi / _SECTOR_COUNT
    return np.round(headings / sector_angle).astype(int) % _SECTOR_COUNT


@component
class SkillSeparation(Probe):
    """Measures how accurately skills can be classified from their episodes, which run with exploration noise.

    The classifier is leave-one-out nearest centroid, so it uses no model of the method. The metrics are its accuracy
    on the whole path (`from_path`) and on the final position (`from_end`), and the accuracy of guessing (`chance`).
    """

    explores: ClassVar[bool] = True

    skill: Space | SkillPrior
    position: list[int]
    """The dimensions of the observation that the classifier uses."""
    skills: int = attrs.field(default=8, validator=validate_range(_MAX_SEPARATION_SKILLS, 2))
    """Number of skills, spread over the prior. A discrete space of up to 64 skills is evaluated in full instead."""
    repeats: int = attrs.field(default=6, validator=validate_range(50, 2))
    """Number of episodes per skill."""

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return the episode count, and the input `skill` `[episode, ...]` with each skill `repeats` times."""
        candidates = _sample_skills(self.skill, _CANDIDATE_SKILL_COUNT)
        if not candidates.is_floating_point():
            distinct_skills = candidates.unique()
            if len(distinct_skills) <= _MAX_SEPARATION_SKILLS:
                return len(distinct_skills) * self.repeats, {"skill": distinct_skills.repeat(self.repeats)}
        points = candidates.reshape(len(candidates), -1).float()
        episode_indices = _select_farthest_points(points, self.skills) * self.repeats
        return len(episode_indices), {"skill": candidates[episode_indices]}

    def measure(self, episodes: Episodes) -> Findings:
        """Compute the classification accuracies on `episodes`, and a bar chart of the accuracy by skill."""
        skills, labels = np.unique(episodes.inputs["skill"], axis=0, return_inverse=True)
        skill_count = len(skills)
        if skill_count < 2:
            return Findings({})
        labels = labels.ravel()
        paths = np.array([_subsample_path(obs) for obs in episodes.obs], float)[..., self.position]
        is_correct_from_path = _classify_leave_one_out(paths.reshape(len(paths), -1), labels) == labels
        is_correct_from_end = _classify_leave_one_out(paths[:, -1].reshape(len(paths), -1), labels) == labels
        accuracy = float(is_correct_from_path.mean())
        chance = 1 / skill_count
        metrics = {"from_path": accuracy, "from_end": float(is_correct_from_end.mean()), "chance": chance}
        figure: dict[str, Any] = {
            "title": "Fraction of each skill's paths that are classified correctly",
            "bars": {str(label): float(is_correct_from_path[labels == label].mean()) for label in range(skill_count)},
        }
        min_accuracy = chance + (1 - chance) / 4
        if accuracy < min_accuracy:
            figure["problem"] = (
                f"The skills did not separate: {accuracy:.0%} of the paths are classified correctly, "
                f"where chance is {chance:.0%}."
            )
        return Findings(metrics, figure)


def _select_farthest_points(points: Tensor, count: int) -> list[int]:
    """Return the indices of `count` of `points` `[point, size]`, by farthest-point sampling from the first."""
    indices = [0]
    while len(indices) < count:
        distances_to_selected = torch.cdist(points, points[indices]).amin(1)
        indices.append(int(distances_to_selected.argmax()))
    return indices


def _subsample_path(obs: np.ndarray) -> np.ndarray:
    """Return `_POINTS_PER_PATH` evenly spaced steps of `obs` `[time + 1, size]`, ending with the last."""
    times = np.linspace(0, len(obs) - 1, _POINTS_PER_PATH + 1).astype(int)
    return obs[times[1:]]


def _classify_leave_one_out(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Predict a label for each of `points` `[point, size]`: that of the nearest centroid of all other points."""
    membership = labels[:, None] == np.arange(labels.max() + 1)
    # Both are [point, label, ...], and exclude the point itself.
    sums = membership.T @ points - membership[..., None] * points[:, None]
    counts = np.maximum(membership.sum(0) - membership, 1)
    centroids = sums / counts[..., None]
    distances = np.linalg.norm(centroids - points[:, None], axis=-1)
    # Rounding makes identical paths tie. Otherwise floating-point error in the sums would reveal the label.
    return distances.round(6).argmin(1)


@component
class GoalReaching(Probe):
    """Measures how closely a planner approaches goals, over `repeats` episodes per goal.

    `delta` is the mean distance to the goal over an episode, divided by the initial distance: standing still gives 1.
    `final_distance` is the mean at the end, and `arrival_rate` the fraction of episodes that end within `radius`.
    """

    goals: list[list[float]] | Space | None = None
    """The goals, or a Box from which each of `repeats` episodes samples one; by default several at distance 5 to 15."""
    position: list[int]
    """The dimensions of the observation that a goal specifies."""
    repeats: int = attrs.field(default=4, validator=validate_range(10_000))
    radius: float = attrs.field(default=1.5, validator=positive)

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return the episode count, and the input `goal` `[episode, size]`."""
        if isinstance(self.goals, Space):
            goals = sample(self.goals, self.repeats)
        else:
            goal_list = self.goals or _DEFAULT_GOALS_BY_SIZE.get(len(self.position))
            if goal_list is None:
                raise ValueError(f"'goals' must be set, because 'position' has {len(self.position)} dimensions")
            goals = torch.tensor(goal_list, dtype=torch.float32).repeat_interleave(self.repeats, 0)
        return len(goals), {"goal": goals}

    def measure(self, episodes: Episodes) -> Findings:
        """Compute the distance metrics of `episodes`, and a figure of their paths and goals."""
        goals = episodes.inputs["goal"]
        paths = [obs[:, self.position] for obs in episodes.obs]
        distances_by_episode = [np.linalg.norm(path - goal, axis=1) for path, goal in zip(paths, goals, strict=True)]
        relative_distances = [distances[1:].mean() / max(distances[0], 1e-6) for distances in distances_by_episode]
        final_distances = np.array([distances[-1] for distances in distances_by_episode])
        metrics = {
            "delta": float(np.mean(relative_distances)),
            "final_distance": float(final_distances.mean()),
            "arrival_rate": float((final_distances < self.radius).mean()),
        }
        figure = {
            "title": "The planner's paths to its goals",
            "paths": [to_plot_points(path) for path in paths],
            "colours": goals.tolist(),
            "goals": [to_plot_points(goal[None])[0] for goal in goals],
        }
        return Findings(metrics, figure)
