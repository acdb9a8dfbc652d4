"""The report's charts, rendered with Matplotlib as SVG data URLs."""

import base64
import colorsys
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, MaxNLocator

from graphs.reporting.statistics import Estimate

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Labels come from users' specs, and may contain `$`.
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa7b8",
    "axes.grid": True,
    "grid.color": "#e8ecf1",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
}
PALETTE = ("#2563eb", "#ea580c", "#16a34a", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", "#db2777", "#4b5563", "#65a30d")

_MAX_MARKED_POINTS = 24
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def render_curves(curves: Sequence[tuple[np.ndarray, Estimate] | None]) -> str:
    """Plot `curves`, each an x grid and its estimate, with their intervals. A None only skips a color of `PALETTE`."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(3.7, 2.2))
        axes = figure.add_axes((0.17, 0.12, 0.79, 0.82))
        for curve, color in zip(curves, PALETTE, strict=False):
            if curve is None:
                continue
            x_grid, estimate = curve
            marker = "o" if len(x_grid) <= _MAX_MARKED_POINTS else ""
            axes.plot(x_grid, estimate.iqm, color=color, linewidth=1.3, marker=marker, markersize=3)
            if (estimate.low < estimate.high).any():
                axes.fill_between(x_grid, estimate.low, estimate.high, color=color, alpha=0.15, linewidth=0)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        return _to_data_url(figure)


def render_probe_figure(data: Mapping[str, Any]) -> str:
    """Plot `data`, a figure in the format of `components.probes.Findings`: bars, a visit heatmap or paths."""
    height = 3.0 if "bars" in data else 5.2
    axes_width = 0.82 if "visits" in data else 0.86  # A heatmap needs a margin for its color bar.
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(5.4, height))
        axes = figure.add_axes((0.11, 0.09, axes_width, 0.88))
        if "bars" in data:
            axes.bar(list(data["bars"]), list(data["bars"].values()), color=PALETTE[0], zorder=2)
        elif "visits" in data:
            _draw_visit_heatmap(axes, data)
        else:
            draw_paths(axes, data)
        return _to_data_url(figure)


def draw_paths(axes: Axes, data: Mapping[str, Any]) -> None:
    """Draw the x-y `paths` of the probe figure `data` on `axes`, with its `walls`, `arrows` and `goals`."""
    for x, y, width, height in data.get("walls", ()):
        axes.add_patch(Rectangle((x, y), width, height, color="#c7ced8", zorder=1.8))
    _draw_arrows(axes, data.get("arrows", {}))
    paths = data["paths"]
    color_keys = data.get("colours") or range(len(paths))
    colors = [_get_color(key) for key in color_keys]
    for path, color in zip(paths, colors, strict=True):
        x, y = np.array(path, float).T
        axes.plot(x, y, color=color, linewidth=1.2, alpha=0.85)
        axes.plot(x[-1], y[-1], "o", color=color, markersize=3.5)
    for (x, y), color in zip(data.get("goals", ()), colors, strict=False):
        axes.plot(x, y, "*", color=color, markersize=15, markeredgecolor="#1b2430", markeredgewidth=0.7, zorder=5)
    _configure_xy_axes(axes)


def _draw_arrows(axes: Axes, arrows_by_label: Mapping[str, Any]) -> None:
    for index, (label, arrows) in enumerate(arrows_by_label.items()):
        color = PALETTE[(index + 1) % len(PALETTE)]
        start_x, start_y, end_x, end_y = np.array(arrows, float).T
        axes.plot([start_x, end_x], [start_y, end_y], color=color, linewidth=0.5, alpha=0.6)
        axes.plot(end_x, end_y, "x", color=color, markersize=4 + 3 * index, label=label)
    if arrows_by_label:
        axes.legend(loc="upper center")


def _draw_visit_heatmap(axes: Axes, data: Mapping[str, Any]) -> None:
    columns, rows, counts = np.array(data["visits"], float).T
    corners = (np.column_stack([columns, rows])[:, None] + _UNIT_SQUARE) * data["cell"]
    cells = PolyCollection(list(corners), array=counts, norm=LogNorm(1, max(counts.max(), 2)), zorder=2)
    axes.add_collection(cells)
    axes.autoscale_view()
    _configure_xy_axes(axes)
    color_bar = axes.figure.colorbar(cells, ax=axes, format="%g", ticks=[1, 2, 5, 10, 20, 50, 100], fraction=0.05)
    color_bar.minorticks_off()


def _configure_xy_axes(axes: Axes) -> None:
    axes.set(xlabel="x", ylabel="y")
    axes.set_aspect("equal", adjustable="datalim")


def _get_color(key: int | list[float]) -> str | tuple[float, float, float]:
    """Map a class index to a palette color, or a vector's direction to a hue and its length to a saturation."""
    if not isinstance(key, list):
        return PALETTE[int(key) % len(PALETTE)]
    x, y = (*key, 0.0)[:2]
    hue = math.atan2(y, x) / math.tau % 1
    saturation = 0.25 + 0.7 * min(math.hypot(x, y), 1)
    return colorsys.hsv_to_rgb(hue, saturation, 0.85)


def _to_data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
