"""The interquartile mean (IQM) over seeds, with a percentile bootstrap interval (Agarwal et al. 2021)."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

_RESAMPLE_COUNT = 2000
_MAX_CURVE_POINTS = 100


@attrs.frozen
class Estimate:
    """An interquartile mean and the bounds of its 95% interval. Each is a scalar, or `[point]` for a curve."""

    iqm: np.ndarray
    low: np.ndarray
    high: np.ndarray


def estimate_iqm(values: Sequence[float] | np.ndarray) -> Estimate:
    """Compute the interquartile mean of `values`, `[run, ...]`, over its first axis, with a 95% bootstrap interval."""
    iqms = _get_iqm_weights(len(values)) @ np.sort(values, axis=0)
    # A single value is its own interval; using it directly avoids rounding differences between rows.
    bootstrap_iqms = iqms[1:] if len(values) > 1 else iqms[:1]
    low, high = np.percentile(bootstrap_iqms, [2.5, 97.5], axis=0)
    return Estimate(iqms[0], low, high)


def estimate_curve(curves: Sequence[np.ndarray]) -> tuple[np.ndarray, Estimate]:
    """Aggregate `curves`, one `[point, 2]` array of x and y per run. Returns a common x grid and the IQM at each x.

    A run counts only up to its last x. Before its first x it counts with its first y, because runs start logging at
    slightly different times.
    """
    x_grid = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
    if len(x_grid) > _MAX_CURVE_POINTS:
        x_grid = np.linspace(x_grid[0], x_grid[-1], _MAX_CURVE_POINTS)
    values = np.array([np.interp(x_grid, *_downsample_curve(curve).T) for curve in curves])
    is_present = np.array([x_grid <= curve[-1, 0] for curve in curves])
    run_counts = is_present.sum(axis=0)
    result = np.zeros((3, len(x_grid)))
    # Runs only drop out as x grows, so points with the same run count have the same runs.
    for run_count in np.unique(run_counts):
        point_mask = run_counts == run_count
        run_mask = is_present[:, point_mask.argmax()]
        result[:, point_mask] = attrs.astuple(estimate_iqm(values[run_mask][:, point_mask]))
    return x_grid, Estimate(*result)


@functools.cache
def _get_iqm_weights(count: int) -> np.ndarray:
    """Return the `[1 + resample, count]` matrix that maps sorted values to their IQM, then to each resample's IQM."""
    resampled_indices = np.sort(np.random.default_rng(0).integers(count, size=(_RESAMPLE_COUNT, count)))
    indices = np.vstack([np.arange(count), resampled_indices])
    trimmed_indices = indices[:, count // 4 : count - count // 4]
    rows = np.arange(len(indices))[:, None]
    weights = np.zeros((len(indices), count))
    np.add.at(weights, (rows, trimmed_indices), 1 / trimmed_indices.shape[1])
    return weights


def _downsample_curve(curve: np.ndarray) -> np.ndarray:
    """Average consecutive points of a long `curve`. Subsampling it instead would keep all of its noise."""
    if len(curve) <= 2 * _MAX_CURVE_POINTS:
        return curve
    bin_starts = np.linspace(0, len(curve), _MAX_CURVE_POINTS, endpoint=False).astype(int)
    bin_sizes = np.diff(bin_starts, append=len(curve))
    return np.add.reduceat(curve, bin_starts) / bin_sizes[:, None]
