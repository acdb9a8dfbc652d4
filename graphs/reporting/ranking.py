"""Ranking groups of runs by the `run.best_metric` of their specs."""

import math
from collections.abc import Sequence

import attrs

from graphs.reporting.grouping import RunGroup
from graphs.reporting.statistics import estimate_iqm

_DEFAULT_METRICS = ("success_rate", "return_mean")
_WORST_SCORE = -1e300  # Finite, because the interquartile mean multiplies trimmed values by zero.


@attrs.frozen
class RankingMetric:
    """An evaluation metric that orders runs, and its direction."""

    name: str
    is_lower_better: bool = False

    def get_score(self, evaluation: dict[str, float]) -> float:
        """Return this metric of `evaluation`, signed so that higher is better. A missing or NaN value ranks last."""
        value = evaluation.get(self.name, math.nan)
        if math.isnan(value):
            return _WORST_SCORE
        score = -value if self.is_lower_better else value
        return min(max(score, _WORST_SCORE), -_WORST_SCORE)


def list_ranking_metrics(groups: Sequence[RunGroup]) -> list[RankingMetric]:
    """Return the metrics that rank `groups`, by priority: each spec's `run.best_metric`, then the defaults.

    Values of different metrics are not comparable, so all groups are ranked by the same list.
    """
    best_metrics = [group.runs[0].get_best_metric() for group in groups]
    metrics: dict[str, RankingMetric] = {}
    for text in (*filter(None, best_metrics), *_DEFAULT_METRICS):
        name = text.removeprefix("-")
        metrics.setdefault(name, RankingMetric(name, is_lower_better=text.startswith("-")))
    return list(metrics.values())


def rank_groups(groups: Sequence[RunGroup], metrics: Sequence[RankingMetric]) -> list[RunGroup]:
    """Sort `groups`, best first, by the interquartile mean of each of `metrics` in their final evaluations."""

    def get_ranking_key(group: RunGroup) -> list[float]:
        evaluations = group.list_evaluations()
        return [_estimate_score(metric, evaluations) for metric in metrics]

    return sorted(groups, key=get_ranking_key, reverse=True)


def _estimate_score(metric: RankingMetric, evaluations: list[dict[str, float]]) -> float:
    scores = [metric.get_score(evaluation) for evaluation in evaluations]
    if min(scores) == max(scores):
        # The rounding of a mean depends on the number of seeds, and must not break a tie.
        return scores[0]
    return float(estimate_iqm(scores).iqm)
