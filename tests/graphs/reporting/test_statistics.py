"""Interquartile means and their bootstrap intervals."""

import numpy as np
import pytest
from scipy import stats

from graphs.reporting.statistics import estimate_curve, estimate_iqm


def sample_values(count):
    return np.random.default_rng(1).exponential(size=count)


@pytest.mark.parametrize("count", [1, 3, 8, 21])
def test_estimate_iqm_matches_scipy_trimmed_mean(count):
    values = sample_values(count)
    assert estimate_iqm(values).iqm == pytest.approx(stats.trim_mean(values, 0.25))


@pytest.mark.parametrize("count", [8, 21])
def test_estimate_iqm_interval_matches_scipy_bootstrap(count):
    values = sample_values(count)
    expected = stats.bootstrap(
        [values], lambda sample, axis: stats.trim_mean(sample, 0.25, axis), method="percentile", rng=0
    ).confidence_interval
    actual = estimate_iqm(values)
    assert actual.low == pytest.approx(expected.low, rel=0.08)
    assert actual.high == pytest.approx(expected.high, rel=0.08)


def test_estimate_curve_excludes_runs_past_their_end():
    long_curve = np.array([[0, 0], [2, 4], [4, 4]], float)
    short_curve = np.array([[0, 2], [1, 2], [2, 2]], float)
    x_grid, estimate = estimate_curve([long_curve, short_curve])
    assert x_grid.tolist() == [0, 1, 2, 4]
    assert estimate.iqm.tolist() == [1, 2, 3, 4]
    assert estimate.low.tolist() == [0, 2, 2, 4]
    assert estimate.high.tolist() == [2, 2, 4, 4]
