"""Nested metrics, as an evaluation returns them."""

import math
from collections.abc import Mapping
from typing import Any

EPISODE_METRICS = ("episodes", "return_mean", "return_std", "length_mean", "success_rate", "cut_off_episodes")
"""The metrics of an evaluation that are not a probe's."""


def flatten_metrics(metrics: Mapping[str, Any], prefix: str = "") -> dict[str, float]:
    """Return `metrics` with nested keys joined by `/`, each preceded by `prefix`."""
    flattened: dict[str, float] = {}
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            flattened |= flatten_metrics(value, f"{prefix}{name}/")
        else:
            flattened[prefix + name] = value
    return flattened


def compute_score(evaluation: Mapping[str, Any], best_metric: str | None = None) -> list[float]:
    """Return the key by which evaluations are ranked, highest first.

    It is the value of `best_metric`, negated if that name starts with `-`, and `return_mean` breaks ties. Without a
    `best_metric`, or in a phase that does not run its probe, it is `success_rate`. A missing or NaN value ranks last.
    """
    metrics = flatten_metrics(evaluation)
    name = (best_metric or "").removeprefix("-")
    if name.partition("/")[0] in evaluation:
        sign = 1 if name == best_metric else -1
        value = sign * metrics.get(name, math.nan)
    else:
        value = metrics.get("success_rate", 0.0)
    return [] if math.isnan(value) else [value, metrics["return_mean"]]
