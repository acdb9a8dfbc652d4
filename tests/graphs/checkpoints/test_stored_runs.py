"""Runs stored by a release open in every later one. Never train these again: add a directory for each new format."""

import importlib.metadata
import json
import re
import shutil

import numpy as np
import pytest

import graphs
import runner
from components import BUILT_IN
from graphs.checkpoints.layout import FORMAT_VERSION
from tests.helpers import ROOT, read_metrics

STORED_RUNS = sorted(ROOT.glob("tests/stored/*/*"))
RESUMABLE_RUNS = [run for run in STORED_RUNS if run.parent.name != "format-1"]


def get_test_id(run):
    return f"{run.parent.name}/{run.name}"


def read_json(path):
    return json.loads(path.read_text())


def uses_other_mujoco_release(run):
    uses_mujoco = "_ant" in run.name or "_robot" in run.name
    stored_version = read_json(run / "summary.json")["versions"]["mujoco"] if uses_mujoco else None
    return uses_mujoco and stored_version != importlib.metadata.version("mujoco")


@pytest.mark.parametrize("run", STORED_RUNS, ids=get_test_id)
def test_stored_run_opens_and_acts_as_recorded(run):
    expected = read_json(run / "acted.json")
    policy = graphs.load_policy(run, trust=True)
    actions = [policy(obs, **expected["inputs"]) for obs in expected["obs"]]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)
    assert runner.main(["eval", shutil.copytree(run, "run"), "--episodes", "1", "--trust"]) == 0
    assert runner.main(["report", str(run), "--out", "report.html"]) == 0


@pytest.mark.parametrize("run", [run for run in RESUMABLE_RUNS if not uses_other_mujoco_release(run)], ids=get_test_id)
def test_stored_run_resumes_as_recorded(run, capsys):
    expected = read_json(run / "resumed.json")
    resumed = graphs.resume(shutil.copytree(run, "run"), expected["step"], trust=True)
    assert "restore" not in capsys.readouterr().err
    assert read_metrics(resumed)[-1] | {"seconds": 0, "phase": 0} == pytest.approx(
        expected | {"seconds": 0, "phase": 0}, rel=1e-3, abs=1e-4
    )


@pytest.mark.parametrize("run", list(filter(uses_other_mujoco_release, RESUMABLE_RUNS)), ids=get_test_id)
def test_stored_run_of_other_mujoco_release_resumes(run, capsys):
    expected = read_json(run / "resumed.json")
    resumed = graphs.resume(shutil.copytree(run, "run"), expected["step"])
    assert resumed.summary["updates"] == expected["updates"]
    # Format 2 cannot divide its simulation state without the release that wrote it.
    assert ("starts a new episode" in capsys.readouterr().err) == (run.parent.name == "format-2")


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_stored_runs_cover_every_stateful_built_in(version):
    specs = "".join(path.read_text() for path in ROOT.glob(f"tests/stored/format-{version}/*/spec.yaml"))
    stateful_types = {name for name, cls in BUILT_IN.items() if "state_attributes" in dir(cls)}
    assert stateful_types - set(re.findall(r"type: (\w+)", specs)) == set()
