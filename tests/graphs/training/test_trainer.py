"""Phases, callbacks, and what the trainer leaves behind after an error."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import graphs
from graphs.checkpoints.layout import list_checkpoints
from graphs.inference.policy import open_run
from graphs.training.callbacks.base import Callback
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import read_metrics, read_weights, train


def read_status(run_directory):
    return json.loads(Path(run_directory, "summary.json").read_text())["status"]


def test_phases_have_own_budget_events_frozen_components_and_env():
    spec = make_counter_spec(
        ["action = line(obs)", "return action"],
        {"learn": make_event({"rate": 1}, "loss = line.compute_loss()", "sgd.minimize(loss)")},
        components=make_components(line="Line", sgd={"type": "SGD", "of": "$line", "lr": 0.5}),
        phases={
            "idle": {"steps": 4, "events": ["choose"]},
            "learning": {"episodes": 1, "env": {"kwargs": {"lengths": [2]}}},
            "frozen": {"frozen": ["line"]},
        },
    )
    run = graphs.train(spec, eager=True, quiet=True)
    assert {row["phase"]: row["step"] for row in read_metrics(run)} == {"idle": 4, "learning": 6, "frozen": 12}
    assert [read_weights(run, step)["line.slope"].item() for step in (4, 6, 12)] == [0, 0.75, 0.75]


def test_callback_receives_metrics_evaluations_and_checkpoints():
    rows = []
    evaluations = []
    checkpoint_names = []

    class Recorder(Callback):
        def on_metrics(self, row):
            rows.append(row)

        def on_evaluation(self, result):
            evaluations.append(result)

        def on_checkpoint(self, path):
            checkpoint_names.append(path.name)

    spec = make_counter_spec(run={"steps": 12, "log_every": 4, "eval_episodes": 1, "checkpoint_every": 8})
    run = graphs.train(spec, eager=True, quiet=True, callbacks=[Recorder()])
    assert rows == read_metrics(run)
    assert evaluations == [run.summary["evaluation"]]
    assert checkpoint_names == ["step-000000000", "step-000000008", "step-000000012"]


def test_error_in_evaluation_still_logs_and_saves(monkeypatch):
    monkeypatch.setattr("graphs.inference.evaluation.summarize_episodes", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(out="run", run__eval_every=30, run__eval_episodes=1, env__id="Counter-v0")
    assert [row["step"] for row in read_metrics("run")] == [30]
    assert list(list_checkpoints(Path("run"))) == [30]


@pytest.mark.parametrize(
    ("failure", "cause"),
    [("raise", "the motor is on fire"), ("obs", "observation with NaN"), ("reward", "the reward nan")],
)
def test_env_error_stops_run_and_keeps_checkpoint(failure, cause):
    settings = {"env__id": "Counter-v0", "env__kwargs": {"fails_at": 300, "failure": failure}, "run__steps": 999}
    with pytest.raises(graphs.RunError, match=rf"the env Counter-v0\D+0\D+ step 300\b.*{cause}"):
        train(out="run", params__warmup_steps=280, run__checkpoint_every=100, **settings)
    assert np.isfinite(graphs.load_policy("run")([1.0])).all()
    assert read_status("run") == "failed"
    assert cause in Path("run/report.html").read_text()


@pytest.mark.parametrize(
    ("failure", "remote", "expected"),
    [
        ("exit", None, "raised SystemExit: 3"),
        ("raise", "process", "raised OSError: the motor is on fire"),
        ("exit", "process", "raised SystemExit: 3"),
        ("die", "process", "signal SIGKILL"),
    ],
)
def test_env_exit_or_lost_process_stops_run(failure, remote, expected):
    env = {"id": "Counter-v0", "count": 2, "remote": remote, "kwargs": {"fails_at": 15, "failure": failure}}
    with pytest.raises(graphs.RunError, match=rf"Counter-v0\D+0\D+ step 30\b.*{expected}"):
        train(out="run", env=env, run__checkpoint_every=20)
    assert list(list_checkpoints(Path("run"))) == [20, 28]
    assert np.isfinite(graphs.load_policy("run")([0.0]))


def test_non_finite_loss_stops_run_at_that_step():
    lr = {"type": "LinearSchedule", "start": 0, "end": 1e30, "after": 44, "steps": 1}
    with pytest.raises(graphs.RunError, match=r"'learner/\w+' became NaN or infinite at step 4[67];"):
        train(out="run", params__lr=lr, run__checkpoint_every=20)
    assert list(list_checkpoints(Path("run"))) == [20, 40]
    assert all(torch.isfinite(tensor).all() for tensor in read_weights("run").values())
    assert read_status("run") == "failed"


def test_diverged_weights_are_never_saved():
    with pytest.raises(graphs.RunError, match="NaN|not finite"):
        train(out="run", params__lr=1e30, run__checkpoint_every=10)
    graph, _ = open_run("run")
    assert all(tensor.isfinite().all() for tensor in graph.tensors.values())
