import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from tests.graphs.envs.helpers import make_spec, train_spec
from tests.helpers import read_metrics, train

CARTPOLE = {"spec": "sac_cartpole", "params__lr": 1e-3, "env__count": 5, "run__steps": 200, "run__eval_episodes": 7}


def test_workers_with_several_envs_equal_local_envs(capsys):
    local = train(**CARTPOLE)
    remote_options = CARTPOLE | {"env__remote": "process", "env__workers": 2}
    remote = train(**remote_options)
    assert remote.summary["evaluation"] == local.summary["evaluation"]
    assert read_metrics(remote)[-1] | {"seconds": 0} == read_metrics(local)[-1] | {"seconds": 0}
    resumed = graphs.resume(train(**remote_options | {"run__steps": 100}), 200)
    assert "restore" not in capsys.readouterr().err
    uninterrupted = train(**remote_options)
    assert get_run_outcome(resumed.folder)["replay"] == get_run_outcome(uninterrupted.folder)["replay"]


def test_error_names_index_in_whole_batch():
    spec = make_spec("Scripted", 60, kwargs={"successes": [False] * 9 + [0.5]}, count=2, remote="process", workers=1)
    with pytest.raises(graphs.RunError, match="at env index 0 and step 20, reported an invalid success"):
        train_spec(spec)


def test_spawned_worker_creates_env_from_spec_files(monkeypatch):
    monkeypatch.setattr("graphs.envs.subprocess_worker.START_METHOD", "spawn")
    run = train_spec(make_spec("Scripted", 20, 0, kwargs={"reward": 3}, count=2, remote="process", workers=1))
    assert read_metrics(run)[-1]["episode/return"] == 30
