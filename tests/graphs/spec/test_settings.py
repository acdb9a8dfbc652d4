"""The sections with a fixed schema."""

import pytest

from graphs import SpecError
from graphs.spec.loader import load_spec


def test_best_metric_defaults_to_none():
    assert load_spec("sac_pendulum").run.best_metric is None


@pytest.mark.parametrize("best_metric", ["return_mean", "skills/cells", "-planner/delta"])
def test_best_metric_accepts_optionally_negated_name(best_metric):
    assert load_spec("sac_pendulum", [f"run.best_metric={best_metric}"]).run.best_metric == best_metric


@pytest.mark.parametrize("value", ["''", "'-'", "--cells", "+cells", "skills/", "/cells", "a//b", "a, b", "[a]", "3"])
def test_best_metric_rejects_malformed_value(value):
    with pytest.raises(SpecError, match=r"^--set run.best_metric=.*\n.*'best_metric'.* must be"):
        load_spec("sac_pendulum", [f"run.best_metric={value}"])
