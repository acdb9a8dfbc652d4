import shutil

import numpy as np
import pytest

import graphs
from graphs.checkpoints.reader import Checkpoint
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import read_metrics, train

OBS = np.float32([1, 0, 0.5])


def test_find_selects_latest_best_or_step():
    run = train(run__eval_every=20, run__eval_episodes=1, run__checkpoint_every=20)
    best_step = max(read_metrics(run), key=lambda row: row["eval/return_mean"])["step"]
    assert Checkpoint.find(run, "latest").step == 60
    assert Checkpoint.find(run, "best").step == best_step
    assert Checkpoint.find(run, "40").step == 40


def train_with_metrics(monkeypatch, best_metric, cell_counts):
    results = zip([9, 0, 0, 0], cell_counts, strict=True)

    def summarize_episodes(_):
        return_mean, cells = next(results)
        return {"return_mean": return_mean, "probe": {"cells": cells}}

    monkeypatch.setattr("graphs.inference.evaluation.summarize_episodes", summarize_episodes)
    settings = {"steps": 8, "eval_every": 2, "eval_episodes": 1, "keep_checkpoints": 1, "best_metric": best_metric}
    monkeypatch.setattr("graphs.validation.validate.EPISODE_METRICS", ["probe"])
    return graphs.train(make_counter_spec(run=settings), eager=True, quiet=True)


@pytest.mark.parametrize(("best_metric", "expected_step"), [(None, 2), ("probe/cells", 4), ("-probe/cells", 6)])
def test_find_ranks_by_best_metric(best_metric, expected_step, monkeypatch):
    run = train_with_metrics(monkeypatch, best_metric, [5, 7, 1, 3])
    assert Checkpoint.find(run, "best").step == expected_step


def test_find_ranks_nan_last(monkeypatch):
    run = train_with_metrics(monkeypatch, "probe/cells", [np.nan, 7, np.nan, 3])
    assert Checkpoint.find(run, "best").step == 4


def test_find_rejects_best_metric_that_probe_does_not_report(monkeypatch):
    run = train_with_metrics(monkeypatch, "probe/cels", [5, 7, 1, 3])
    with pytest.raises(graphs.SpecError, match="the metrics are return_mean, probe/cells"):
        Checkpoint.find(run, "best")


def test_checkpoint_opens_outside_its_run():
    run = train(run__checkpoint_every=20)
    shutil.copytree(Checkpoint.find(run, 40).directory, "copy")
    action = graphs.load_policy("copy")(OBS)
    assert action == graphs.load_policy(run, 40)(OBS)
    assert action != graphs.load_policy(run)(OBS)


def test_checkpoint_keeps_statistics_of_its_step(write):
    write("mine.py", """
        import gymnasium

        class Falling(gymnasium.Env):
            observation_space = action_space = gymnasium.spaces.Box(-2000, 2000, (1,))
            steps = 0

            def reset(self, *, seed=None, options=None):
                return self.step(None)[0], {}

            def step(self, action):
                self.steps += 1
                return [1000 * (self.steps <= 200) + self.steps % 2], 0.0, False, False, {}

        gymnasium.register("Falling-v0", Falling)
        """)  # fmt: skip
    spec = make_counter_spec(
        ["action = normalizer(obs)", "return action"],
        {"watch": make_event("step", "normalizer.update(obs)")},
        {"id": "mine:Falling-v0", "max_episode_steps": 999},
        components=make_components(normalizer={"type": "RunningNormalizer", "input": "$env.observation_space"}),
        run={"steps": 400, "checkpoint_every": 200, "eval_episodes": 1, "eval_every": 100},
    )
    run = graphs.train(spec, eager=True, quiet=True)
    policy = graphs.load_policy(run, 200)
    assert policy.graph.components["normalizer"].count == 200
    assert policy([1001]) == pytest.approx(1)  # The mean is 1000.5, and the standard deviation 0.5.
    assert policy([1000]) == pytest.approx(-1)
    assert graphs.load_policy(run)([1000]) == pytest.approx(1, abs=0.01)


def test_read_rejects_corrupt_weights():
    directory = Checkpoint.find(train()).directory
    (directory / "weights.safetensors").write_bytes(b"garbage")
    with pytest.raises(graphs.SpecError, match="weights.safetensors\n  this checkpoint is damaged"):
        graphs.load_policy(directory)


def test_read_rejects_later_format(write):
    write("checkpoint/checkpoint.json", '{"format_version": 99}')
    with pytest.raises(graphs.SpecError, match="has format 99"):
        graphs.load_policy("checkpoint")
