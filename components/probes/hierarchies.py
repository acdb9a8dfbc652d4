"""Probes of hierarchical agents: subgoals, success rates and state visitation."""

import attrs
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from components.base import Component, component, validate_range
from components.exploration import GoalSuccess
from components.probes.base import Episodes, Findings, Probe, to_plot_points
from components.trees import Tree


@component
class SubgoalPaths(Probe):
    """Plots episodes of a goal env: its walls, the agent's paths, and the targets that each level received.

    The metric `LEVEL_miss` is the mean distance to a level's target when that goal ends, in the first two dimensions.
    """

    levels: list[str]
    """Paths of the levels whose targets are plotted."""
    episodes: int = attrs.field(default=1, validator=validate_range(10_000))

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return the episode count, and no inputs."""
        return self.episodes, {}

    def measure(self, episodes: Episodes) -> Findings:
        """Compute each level's mean miss distance in `episodes`, and a figure of the paths and subgoals."""
        paths = [obs["achieved_goal"][:, :2] for obs in episodes.obs]
        metrics = {}
        arrows = {}
        for level in self.levels:
            starts, targets, ends = _collect_subgoal_segments(level, paths, episodes.state)
            metrics[f"{level}_miss"] = float(np.linalg.norm(targets - ends, axis=1).mean())
            arrows[f"subgoals for {level}"] = np.hstack([starts, targets]).astype(float).round(2).tolist()
        figure = {
            "title": "The path, and each level's subgoals" if self.levels else "The paths to the goals",
            "paths": [to_plot_points(path) for path in paths],
            "goals": [to_plot_points(obs["desired_goal"][-1:])[0] for obs in episodes.obs],
            "arrows": arrows,
            "walls": np.asarray(episodes.final_info[0].get("walls", [])).tolist(),
        }
        return Findings(metrics, figure)


def _collect_subgoal_segments(
    level: str, paths: list[np.ndarray], states: list[dict[str, Tree]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the start position, the target and the end position of every goal of `level`, all `[goal, 2]`."""
    starts = []
    targets = []
    ends = []
    for path, state in zip(paths, states, strict=True):
        start_times = np.union1d([0], np.flatnonzero(state[f"{level}.renewed"]))
        end_times = [*start_times[1:], -1]
        starts.append(path[start_times])
        targets.append(state[f"{level}.target"][start_times, :2])
        ends.append(path[end_times])
    return np.concatenate(starts), np.concatenate(targets), np.concatenate(ends)


@component
class SuccessByGoal(Probe):
    """Reports the worker's recent success rate for each goal in training."""

    of: GoalSuccess

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return 0 episodes, because the rates come from training."""
        return 0, {}

    def measure(self, episodes: Episodes) -> Findings:
        """Return the success rates by goal index, as metrics and as a bar chart. `episodes` is ignored."""
        rates = {str(goal_index): rate for goal_index, rate in enumerate(self.of.rates.tolist())}
        return Findings(rates, {"title": "Success for each goal, in training", "bars": rates})


@component
class StateVisits(Component, Probe):
    """Counts the states of a Discrete space that are passed to `record`, and plots their relative frequencies."""

    states: spaces.Discrete

    def __attrs_post_init__(self) -> None:
        self.counts = nn.Buffer(torch.zeros(int(self.states.n), dtype=torch.int64))

    def record(self, state: Tensor, exclude: Tensor | None = None) -> None:
        """Count one visit for each element of `state` `[num_envs]`, except where the mask `exclude` is set."""
        one_hot = state[:, None] - int(self.states.start) == torch.arange(len(self.counts))
        if exclude is not None:
            one_hot = one_hot & ~exclude[:, None]
        self.counts.add_(one_hot.sum(0))

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return 0 episodes, because the counts come from training."""
        return 0, {}

    def measure(self, episodes: Episodes) -> Findings:
        """Return a bar chart of the fraction of visits by state. `episodes` is ignored."""
        fractions = (self.counts / self.counts.sum().clamp(min=1)).tolist()
        bars = {str(state): fraction for state, fraction in enumerate(fractions, int(self.states.start))}
        return Findings({}, {"title": "Fraction of visits to each state, in training", "bars": bars})
