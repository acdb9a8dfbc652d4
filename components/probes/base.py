"""The probe interface, with its input and result types."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, runtime_checkable

import attrs
import numpy as np

from components.trees import Tree


@attrs.frozen(eq=False)
class Episodes:
    """Complete episodes as NumPy arrays. Each list has one entry per episode."""

    inputs: dict[str, Tree]
    """The mode's inputs, `[episode, ...]`."""
    obs: list[Tree]
    """Observations `[time + 1, ...]`, including the final one."""
    action: list[Tree]
    """Actions `[time, ...]`."""
    reward: list[np.ndarray]
    """Rewards `[time]`."""
    state: list[dict[str, Tree]]
    """The graph's state `[time, ...]` at each action, by path."""
    final_info: list[dict[str, Any]]
    """The `info` of the last env step."""


@attrs.frozen
class Findings:
    """The result of a probe: metrics, and figures for the report.

    A figure has a `title`, an optional `note`, and one of:

    - `bars`: values by label.
    - `paths`: lists of [x, y]. Optional keys are `colours` (per path an index, or a vector whose direction sets the
      hue), `goals` to mark, `walls` as [x, y, width, height], and `arrows` as lists of [x, y, end x, end y] by label.
    - `visits`: a heat map as [column, row, count], with the `cell` size.

    A figure's optional `problem` is a warning, which the report shows at its top.
    """

    numbers: dict[str, float]
    """Scalar metrics by name."""
    figure: dict[str, Any] | list[dict[str, Any]] | None = None


@runtime_checkable
class ProbeProtocol(Protocol):
    """The methods that evaluation calls on a probe. A user's probe need not inherit from `Probe`."""

    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return the number of episodes to run, and the mode's inputs as `[episode, ...]`."""

    def measure(self, episodes: Episodes) -> Findings:
        """Compute metrics and figures from the completed `episodes`."""


@runtime_checkable
class _DeclaresExploration(Protocol):
    """A probe that sets the optional `explores` flag."""

    explores: bool


def uses_exploration(probe: object) -> bool:
    """Return whether the episodes of `probe` run with exploration noise: its `explores` flag, by default False."""
    return isinstance(probe, _DeclaresExploration) and bool(probe.explores)


class Probe(ABC):
    """Base class of the built-in probes, which implements `ProbeProtocol`."""

    explores: ClassVar[bool] = False
    """Whether the probe's episodes run with exploration noise, as in training."""

    @abstractmethod
    def trials(self) -> tuple[int, dict[str, Tree]]:
        """Return the number of episodes to run, and the mode's inputs as `[episode, ...]`."""

    @abstractmethod
    def measure(self, episodes: Episodes) -> Findings:
        """Compute metrics and figures from the completed `episodes`."""


def to_plot_points(path: np.ndarray, max_points: int = 101) -> list[list[float]]:
    """Subsample `path` `[time, size]` to at most `max_points` [x, y] pairs. If `size` is 1, y is the time step."""
    points = path[:, :2] if path.shape[1] > 1 else np.column_stack([path[:, 0], np.arange(len(path))])
    indices = np.unique(np.linspace(0, len(path) - 1, max_points).round().astype(int))
    return points[indices].astype(float).round(3).tolist()
