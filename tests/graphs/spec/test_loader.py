"""Loading whole specs."""

import os
import subprocess
import sys

import pytest

from graphs.spec.loader import load_spec
from graphs.spec.yaml_io import dump_yaml
from tests.helpers import ROOT, SHIPPED_SPECS, get_required_overrides


def test_load_spec_does_not_import_torch():
    script = "import sys; from graphs.spec.loader import load_spec; load_spec('dads_ant'); print(*sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    modules = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    assert "graphs.spec.type_validation" in modules
    assert "torch" not in modules
    assert "components" not in modules


def test_load_spec_converts_percentages_to_steps_once(write):
    spec = load_spec("sac_pendulum", ["run.steps=1000", "params.warmup_steps=2.5%"])
    assert spec.run.eval_every == 200
    extended_spec = load_spec(write("resolved.yaml", dump_yaml(spec.tree)), ["run.steps=9000"])
    assert extended_spec.run.eval_every == 200
    assert extended_spec.events["train"].at.after == 25


@pytest.mark.parametrize("name", SHIPPED_SPECS)
def test_resolved_spec_is_self_contained_and_idempotent(write, name):
    text = dump_yaml(load_spec(name, get_required_overrides(name)).tree)
    assert ".yaml" not in text
    assert dump_yaml(load_spec(write("resolved.yaml", text)).tree) == text
