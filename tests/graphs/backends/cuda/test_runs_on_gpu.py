"""Whole runs with `run.device: cuda`: training, evaluation, checkpoints, and the commands that open them."""

from unittest import mock

import numpy as np
import pytest
import torch

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from tests.graphs.backends.cuda.helpers import needs_gpu
from tests.helpers import read_metrics, read_weights, train

SKILL_RUN = {
    "run__device": "cuda",
    "run__log_every": 20,
    "env__count": 2,
    "env__vectorized": True,
    "env__max_episode_steps": 5,
    "params__capacity": 100,
    "params__train_every": 10,
    "params__model_updates": 1,
    "params__updates_per_step": 0.1,
    "params__lr": 1e-3,
    "params__rivals": 4,
}


def hide_gpu():
    return mock.patch("graphs.validation.device_check._find_unavailability_cause", return_value="there is no GPU")


def test_gpu_run_resumes_exactly(gpu):
    uninterrupted = train(eager=False, run__device="cuda", run__steps=30, run__log_every=5)
    interrupted = train(eager=False, run__device="cuda", run__steps=25, run__log_every=5)
    resumed = graphs.resume(interrupted, 30, quiet=True)
    assert resumed.summary["engine"]["device"] == str(gpu.device)
    assert resumed.summary["engine"]["eager_regions"] == []
    assert resumed.summary["updates"] == 10
    torch.testing.assert_close(read_weights(resumed), read_weights(uninterrupted), atol=0, rtol=0)
    assert get_run_outcome(resumed.folder)["replay"] == get_run_outcome(uninterrupted.folder)["replay"]


def test_gpu_run_evaluates_probes_and_continues_on_cpu(gpu, capsys):
    modes = {"follow": {"probes": {"skills": {"episodes": 4}, "separation": {"skills": 2, "repeats": 2}}}}
    run = train("dads_point", run__steps=40, run__eval_episodes=1, modes=modes, **SKILL_RUN)
    assert run.summary["engine"]["device"] == str(gpu.device)
    assert run.summary["evaluation"].keys() >= {"skills", "separation", "planner"}
    with hide_gpu():
        policy = graphs.load_policy(run)
        assert np.isfinite(policy(policy.observation_space.sample(), skill=[1, 0])).all()
        resumed = graphs.resume(run, 60, eager=True)
    assert "the run continues on the CPU" in "".join(capsys.readouterr())
    assert resumed.summary["engine"]["device"] == "cpu"
    assert resumed.summary["updates"] > run.summary["updates"] > 0


def test_gpu_run_starts_from_loaded_weights(gpu):
    source = train(run__steps=22)
    run = train(run__device="cuda", run__steps=2, components__learner={"load": {"run": str(source.folder.resolve())}})
    name = next(name for name in read_weights(source) if name.startswith("learner.actor.") and "weight" in name)
    assert torch.equal(read_weights(run)[name], read_weights(source)[name])


@needs_gpu
def test_gpu_run_trains_in_bfloat16():
    run = train(eager=False, run__device="cuda", run__precision="bfloat16")
    assert run.summary["engine"]["eager_regions"] == []
    assert np.isfinite(read_metrics(run)[-1]["learner/critic_loss"])


@needs_gpu
@pytest.mark.parametrize(
    ("spec", "overrides", "metric", "minimum"),
    [
        ("sac_pendulum", {}, ("return_mean",), -250),
        ("ppo_cartpole", {}, ("return_mean",), 400),
        ("dads_point", {"env.vectorized": True}, ("planner", "arrival_rate"), 0.9),
    ],
)
def test_gpu_run_learns(spec, overrides, metric, minimum):
    run = graphs.train(spec, {"run.device": "cuda", "run.eval_every": 0} | overrides, quiet=True)
    value = run.summary["evaluation"]
    for key in metric:
        value = value[key]
    assert run.summary["engine"]["eager_regions"] == []
    assert value >= minimum
