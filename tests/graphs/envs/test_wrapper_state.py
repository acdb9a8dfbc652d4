import numpy as np
import pytest

import graphs
from graphs.checkpoints.reader import Checkpoint
from graphs.checkpoints.wrapper_section import read_wrapper_section
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from tests.graphs.envs.helpers import make_spec, train_spec
from tests.helpers import read_metrics, train


def delete_training_state(run):
    paths = list(run.folder.glob("checkpoints/*/training.*"))
    assert paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize(("count", "remote"), [(1, None), (2, None), (2, "process")])
@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "Center"])
def test_wrapper_statistics_reach_evaluation_and_checkpoint(wrapper, count, remote):
    run = train_spec(make_spec("Cue", 106, 4, wrappers=[wrapper], count=count, remote=remote))
    assert run.summary["evaluation"]["return_mean"] == 5
    delete_training_state(run)
    assert CheckpointEvaluator(run).compute_metrics(4)["return_mean"] == 5


def test_wrapper_statistics_are_frozen_in_evaluation():
    run = train_spec(make_spec("Cue", 50, wrappers=["NormalizeObservation"]))
    episodes = CheckpointEvaluator(run).evaluator.run_episodes(30)
    assert len(np.unique(episodes.obs)) == 2


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "Center"])
def test_wrapper_statistics_reach_later_phase(wrapper):
    phases = {"first": {"steps": 100}, "second": {"env": {"count": 8}}}
    run = train_spec(make_spec("Cue", 140, 0, wrappers=[wrapper], sections={"phases": phases}))
    assert read_metrics(run)[-1]["episode/return"] == 5


@pytest.mark.parametrize("remote", [None, "process"])
def test_checkpoint_without_wrapper_section_uses_saved_envs(remote, monkeypatch):
    monkeypatch.setattr("graphs.training.trainer.read_batch_wrapper_state", lambda _: {})
    run = train_spec(make_spec("Cue", 100, 0, wrappers=["NormalizeObservation"], remote=remote))
    assert read_wrapper_section(Checkpoint.find(run)) == {}
    assert CheckpointEvaluator(run).compute_metrics(4)["return_mean"] == 5
    delete_training_state(run)
    with pytest.raises(graphs.SpecError, match="statistics of NormalizeObservation"):
        CheckpointEvaluator(run)


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "Center"])
def test_policy_env_starts_every_episode_from_saved_statistics(wrapper):
    env = graphs.load_policy(train_spec(make_spec("Cue", 100, 0, wrappers=[wrapper]))).make_env()
    first_obs, _ = env.reset(seed=0)
    assert abs(first_obs[0]) == pytest.approx(1, abs=0.3)
    env.step([0.0])
    assert env.reset(seed=0)[0] == first_obs


def test_wrapper_that_cannot_be_restored_keeps_statistics_on_resume():
    resumed = graphs.resume(train_spec(make_spec("Cue", 100, 0, wrappers=["Center"])), 105, quiet=True)
    assert graphs.load_policy(resumed).make_env().get_wrapper_attr("moments")["count"] > 120


def test_load_starts_from_wrapper_statistics_of_source_run():
    source = train(env__wrappers=["NormalizeObservation"], env__count=1)
    loads = {"components__learner__load": str(source.folder)}
    run = train(env__wrappers=["NormalizeObservation"], env__count=1, run__steps=5, **loads)
    statistics = graphs.load_policy(run).make_env().get_wrapper_attr("obs_rms")
    assert statistics.count == pytest.approx((60 + 1) + (5 + 1), abs=0.01)


def test_wrapper_that_steps_in_reset_is_evaluated():
    run = train_spec(make_spec("Scripted", 13, wrappers=["EpisodicLife"]))
    assert run.summary["evaluation"]["length_mean"] == 9
