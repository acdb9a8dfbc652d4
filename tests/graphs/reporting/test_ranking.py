"""The order of a joint report's rows, columns and charts."""

import math
import re

import pytest

from graphs.reporting.html_report import write_report
from tests.graphs.reporting.fake_runs import copy_run
from tests.helpers import train

# By `params.gamma`. Each metric gives a different order.
EVALUATIONS = {
    "0.1": {"return_mean": 1, "success_rate": 0.5, "skills": {"cells": 30}, "planner": {"delta": 0.5}},
    "0.2": {"return_mean": 2, "success_rate": 0.5, "skills": {"cells": 10}, "planner": {"delta": 0.9}},
    "0.3": {"return_mean": 3, "success_rate": 0.0, "skills": {"cells": 20}, "planner": {"delta": 0.1}},
}


@pytest.fixture(autouse=True)
def _declare_fake_probes(monkeypatch):
    monkeypatch.setattr("graphs.validation.validate.EPISODE_METRICS", ["return_mean", "skills", "planner"])


def create_runs(evaluations, **overrides):
    template = train(run__eval_episodes=1, run__seed=0, **overrides).folder
    for gamma, evaluation in evaluations.items():
        copy_run(template, gamma, gamma, evaluation)
    return template


def render_report():
    return write_report(["sweep"]).read_text()


def list_row_gammas(page):
    return re.findall(r'<th data-value="sac_pendulum gamma=([\d.]+)', page)


def list_metric_columns(page):
    columns = re.findall(r"<th><button>(.*?)</button>", page)
    return columns[columns.index("params.gamma") + 1 : columns.index("seconds")]


def test_ranking_defaults_to_success_rate_then_return_and_shows_probe_metrics():
    create_runs(EVALUATIONS)
    page = render_report()
    assert list_row_gammas(page) == ["0.2", "0.1", "0.3"]
    assert list_metric_columns(page) == ["success_rate", "return_mean", "skills/cells", "planner/delta"]
    assert "ranked by success_rate, then return_mean." in page


@pytest.mark.parametrize(
    ("overrides", "expected_column", "expected_gammas"),
    [
        ({"run__best_metric": "skills/cells"}, "skills/cells", ["0.1", "0.3", "0.2"]),
        ({"run__best_metric": "-planner/delta"}, "planner/delta", ["0.3", "0.1", "0.2"]),
        ({"run__best_metric": "$metric", "params__metric": "skills/cells"}, "skills/cells", ["0.1", "0.3", "0.2"]),
    ],
    ids=["highest", "lowest", "param"],
)
def test_ranking_uses_best_metric(overrides, expected_column, expected_gammas):
    create_runs(EVALUATIONS, **overrides)
    page = render_report()
    assert list_row_gammas(page) == expected_gammas
    assert list_metric_columns(page)[0] == expected_column


def test_ranking_applies_best_metric_to_runs_that_do_not_set_it():
    create_runs({gamma: EVALUATIONS[gamma] for gamma in ("0.1", "0.2")})
    create_runs({"0.3": EVALUATIONS["0.3"]}, run__best_metric="skills/cells")
    assert list_row_gammas(render_report()) == ["0.1", "0.3", "0.2"]


def test_ranking_puts_missing_and_nan_values_last():
    evaluations = {
        "0.1": {"return_mean": 2},
        "0.2": {"return_mean": 3, "planner": {"delta": math.nan}},
        "0.3": {"return_mean": 1, "planner": {"delta": 5.0}},
    }
    create_runs(evaluations, run__best_metric="-planner/delta")
    assert list_row_gammas(render_report()) == ["0.3", "0.2", "0.1"]


def test_ranking_breaks_ties_regardless_of_seed_count():
    template = create_runs({})
    for seed_count in range(1, 8):
        for seed in range(seed_count):
            copy_run(template, f"{seed_count}-{seed}", f"0.{seed_count}", {"return_mean": seed_count}, seed)
    assert list_row_gammas(render_report()) == ["0.7", "0.6", "0.5", "0.4", "0.3", "0.2", "0.1"]


def test_ranking_selects_charted_configurations():
    evaluations = {f"0.{index:02}1": {"return_mean": index} for index in range(11)}
    create_runs(evaluations, run__best_metric="-return_mean")
    page = render_report()
    assert "The charts show the best 10 of 11" in page
    assert re.findall(r"<summary>sac_pendulum gamma=([\d.]+)", page)[:10] == list(evaluations)[:10]
