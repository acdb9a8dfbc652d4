import json
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import get_spec_error_message, read_metrics, read_weights, train

DADS = {"params__train_every": 20, "env__max_episode_steps": 6, "modes__plan__probes__planner__repeats": 2}


def has_equal_weights(run, other_run):
    other_weights = read_weights(other_run)
    return all(torch.equal(tensor, other_weights[name]) for name, tensor in read_weights(run).items())


def test_train_writes_run_directory():
    run = train(run__eval_episodes=2, run__log_every=20, env__id="Counter-v0")
    assert run.folder == Path("runs/sac_pendulum-1")
    names = {path.name for path in run.folder.iterdir()}
    assert names > {"spec.yaml", "metrics.jsonl", "summary.json", "checkpoints", "report.html"}
    summary = json.loads((run.folder / "summary.json").read_text())
    assert summary["steps"] == 60
    assert summary["updates"] == 40
    assert summary["versions"]["torch"].startswith("2.")
    assert summary["evaluation"]["return_mean"] == 3
    assert summary["evaluation"]["success_rate"] == 1
    rows = read_metrics(run)
    assert [row["step"] for row in rows] == [20, 40, 60]
    assert ["learner/critic_loss" in row for row in rows] == [False, True, True]
    assert 0 < rows[0]["seconds"] < rows[-1]["seconds"] <= summary["seconds"]
    scalars = EventAccumulator(str(run.folder)).Reload().Scalars("episode/return")
    assert [scalar.value for scalar in scalars] == [3, 3, 3]


def test_train_logs_means_and_histograms():
    events = {"watch": make_event("step", "log(height=next_obs)", "histogram(heights=next_obs)")}
    run = graphs.train(make_counter_spec(events=events), eager=True, quiet=True)
    assert read_metrics(run)[-1]["watch/height"] == 2
    assert EventAccumulator(str(run.folder)).Reload().Histograms("watch/heights")[0].histogram_value.max == 3


def test_train_never_overwrites_run():
    run = train()
    summary_text = (run.folder / "summary.json").read_text()
    assert train().folder != run.folder
    with pytest.raises(graphs.SpecError, match="already holds a run"):
        train(out=run.folder)
    assert (run.folder / "summary.json").read_text() == summary_text


@pytest.mark.parametrize(("spec", "settings"), [("sac_pendulum", {}), ("dads_point", DADS)])
def test_weights_depend_on_seed_and_not_on_evaluation(spec, settings):
    run = train(spec, **settings)
    assert has_equal_weights(run, train(spec, run__eval_every=30, run__eval_episodes=1, **settings))
    assert has_equal_weights(run, graphs.train(run.folder / "spec.yaml", eager=True, quiet=True))
    assert not has_equal_weights(run, train(spec, run__seed=1, **settings))


def test_evaluation_restores_components_that_change_while_acting():
    normalizer = {"type": "RunningNormalizer", "input": "$env.observation_space"}
    spec = make_counter_spec(
        ["normalizer.update(obs)", "calls = counting(obs)", "log(calls=calls)", "return obs"],
        components=make_components(counting="Counting", normalizer=normalizer),
    )
    run = graphs.train(spec, {"run.eval_every": 6, "run.eval_episodes": 2}, eager=True, quiet=True)
    assert [row["choose/calls"] for row in read_metrics(run)] == [3.5, 9.5]
    assert read_weights(run)["normalizer.count"] == 12


def test_train_preserves_rng_state_of_caller():
    rng_state = torch.get_rng_state()
    train()
    assert torch.equal(torch.get_rng_state(), rng_state)


def test_bfloat16_keeps_float32_weights_close_to_float32_run():
    full_precision = train(run__precision="float32")
    mixed_precision = train(run__precision="bfloat16")
    assert not has_equal_weights(full_precision, mixed_precision)
    name = "learner.actor.layers.0.weight"
    torch.testing.assert_close(
        read_weights(mixed_precision)[name], read_weights(full_precision)[name], atol=0.02, rtol=0
    )


def test_subprocess_envs_give_same_run():
    local = train(env__count=3, run__eval_episodes=2)
    remote = train(env__count=3, run__eval_episodes=2, env__remote="process")
    assert get_run_outcome(remote.folder) == get_run_outcome(local.folder)
    assert read_metrics(remote)[-1]["eval/length_mean"] == 200


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        # A step is 3 + 1 + 1 floats and 4 flags.
        ({"params.capacity": 10**8}, "100,000,000 steps needs 2.4 GB of memory, and this machine has 1.0 GB"),
        # Three networks, their moments and two targets are 11 layers of 40 GB. Training holds them three times.
        ({"params.hidden": [10**5, 10**5]}, "these networks needs 1,320."),
    ],
)
def test_check_rejects_spec_that_exceeds_memory(overrides, expected, monkeypatch):
    monkeypatch.setattr("components.memory_limits.get_total_memory", lambda: 10**9)
    assert expected in get_spec_error_message("sac_pendulum", overrides)
