"""What an env returns is validated and reported in its own units, and what it is given is its own."""

from pathlib import Path

import pytest

import graphs
from graphs.checkpoints.reader import Checkpoint
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from tests.graphs.envs.helpers import make_spec, train_spec
from tests.helpers import get_spec_error_message, read_metrics

CLIP = {"type": "ClipReward", "min_reward": -1, "max_reward": 1}
REPEAT = {"type": "RepeatAction", "num_repeats": 4}


@pytest.mark.parametrize(
    ("wrappers", "remote", "expected"),
    [
        (["NormalizeReward"], None, 1000),
        (["NormalizeReward"], "process", 1000),
        (["Halve", CLIP, REPEAT], None, 1000),
        ([REPEAT, CLIP], None, 1000),
        ([CLIP, "Task", "Halve"], None, 70),
    ],
)
def test_returns_are_in_units_of_task_reward(wrappers, remote, expected):
    run = train_spec(make_spec("Scripted", wrappers=wrappers, kwargs={"reward": 100}, remote=remote))
    assert read_metrics(run)[-1]["episode/return"] == expected
    assert run.summary["evaluation"]["return_mean"] == expected


def test_first_reward_wrapper_defines_task_of_env_without_reward():
    spec = make_spec("Scripted", wrappers=["AddOne", "Halve"], id="skillwire/Point-v0", max_episode_steps=10)
    assert train_spec(spec).summary["evaluation"]["return_mean"] == 10


def test_navigation_defines_task_reward():
    wrappers = [CLIP, {"type": "Navigation", "distance": 1}, "Halve"]
    spec = make_spec("Scripted", act=["return obs.desired_goal"], wrappers=wrappers, id="skillwire/Point-v0")
    assert train_spec(spec).summary["evaluation"]["return_mean"] == 1


@pytest.mark.parametrize(("dtype", "obs"), [("int32", 0.9), ("uint8", 300), ("uint8", -1)])
def test_observation_that_cast_would_change_is_rejected(dtype, obs):
    spec = make_spec("Scripted", kwargs={"dtype": dtype, "obs": obs})
    assert f"the value {obs} would become" in get_spec_error_message(spec)


def test_float_observation_outside_its_box_is_accepted():
    assert train_spec(make_spec("Scripted", kwargs={"obs": 9.1})).summary["steps"] == 20


def test_every_env_gets_its_own_kwargs():
    run = train_spec(make_spec("Scripted", 28, kwargs={"config": {"length": 7}}, count=2))
    assert read_metrics(run)[-1]["episode/length"] == 7
    assert run.summary["evaluation"]["length_mean"] == 7


@pytest.mark.parametrize("value", [float("nan"), "False", {"grasp": False}, 0.5])
def test_invalid_success_is_rejected(value):
    assert "must be a boolean, 0 or 1" in get_spec_error_message(make_spec("Scripted", kwargs={"successes": [value]}))
    with pytest.raises(graphs.RunError, match="step 10, reported an invalid success"):
        train_spec(make_spec("Scripted", kwargs={"successes": [False] * 9 + [value]}))


@pytest.mark.parametrize(("setting", "expected"), [("final_step", 0), ("any_step", 1)])
def test_success_setting_selects_steps(setting, expected):
    run = train_spec(make_spec("Scripted", kwargs={"successes": [False, True, False]}, success=setting))
    assert read_metrics(run)[-1]["episode/success"] == expected
    assert run.summary["evaluation"]["success_rate"] == expected


def test_evaluation_lets_env_end_long_episode():
    evaluation = train_spec(make_spec("Scripted", 1, 1, kwargs={"config": {"length": 12_000}})).summary["evaluation"]
    assert evaluation["length_mean"] == 12_000
    assert "cut_off_episodes" not in evaluation


def test_evaluation_reports_episodes_that_it_cuts_off(monkeypatch):
    monkeypatch.setattr("graphs.inference.evaluation.MAX_EPISODE_STEPS", 30)
    evaluation = train_spec(make_spec("Scripted", kwargs={"config": {"length": None}})).summary["evaluation"]
    assert evaluation["length_mean"] == 30
    assert evaluation["cut_off_episodes"] == 2


@pytest.mark.parametrize("remote", [None, "process"])
def test_env_that_samples_its_space_is_reproducible(remote):
    env = {"kwargs": {"samples": True}, "count": 2, "remote": remote}
    run = train_spec(make_spec("Scripted", 20, **env))
    resumed = graphs.resume(train_spec(make_spec("Scripted", 6, **env)), 20, quiet=True)
    assert read_metrics(resumed)[-1]["episode/return"] == read_metrics(run)[-1]["episode/return"]
    assert resumed.summary["evaluation"] == run.summary["evaluation"]
    assert run.summary["evaluation"]["return_std"] > 0


@pytest.mark.parametrize("remote", [None, "process"])
@pytest.mark.parametrize("env_name", ["Scripted", "InvertedPendulum-v5"])
def test_state_files_hold_no_absolute_path(env_name, remote, capsys):
    spec = make_spec(env_name, 3, 0, remote=remote, wrappers=["Halve"], kwargs={"path": str(Path.cwd())})
    if env_name != "Scripted":
        spec["env"] |= {"id": env_name, "kwargs": {}}
        spec["components"] = {"policy": {"type": "Summarize", "space": "$env.action_space"}}
        spec["events"]["choose"]["do"] = ["action = policy(obs)", "return action"]
    run = train_spec(spec)
    for stem in ("own", "training"):
        content = (Checkpoint.find(run).directory / f"{stem}.json").read_text()
        assert '"/' not in content
    graphs.resume(run, 5)
    assert "restore" not in capsys.readouterr().err
    assert CheckpointEvaluator(run).compute_metrics(1)["episodes"] == 1
