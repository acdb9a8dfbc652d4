"""The JSON Schema of specs."""

import jsonschema
import pytest

from graphs.reporting.json_schema import build_spec_schema


@pytest.mark.parametrize("best_metric", ["skills/cells", "-planner/delta", "$metric", None])
def test_schema_accepts_best_metric(best_metric):
    jsonschema.validate({"run": {"best_metric": best_metric}}, build_spec_schema())


@pytest.mark.parametrize("best_metric", ["", "--cells", "skills/", 3])
def test_schema_rejects_malformed_best_metric(best_metric):
    assert not jsonschema.Draft7Validator(build_spec_schema()).is_valid({"run": {"best_metric": best_metric}})
