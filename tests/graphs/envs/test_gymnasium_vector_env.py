import itertools

import numpy as np
import pytest
import torch

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from graphs.spec.loader import load_spec
from tests.graphs.envs.helpers import train_spec
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import get_spec_error_message, read_metrics, run_loop_steps, train

MODULE = "tests.graphs.envs.vector_envs"
MODES = ["NextStep", "SameStep", "Disabled"]
ENV_CASES = [*itertools.product(["SyncCount", "TensorCount", "resident"], MODES)]


def make_spec(env_name, steps=24, count=2, wrappers=(), success="final_step", **kwargs):
    env = {"id": f"{MODULE}:{env_name}-v0", "vectorized": True, "count": count, "kwargs": kwargs}
    store_step = "memory.add(obs=obs, next_obs=next_obs, reward=reward, count=info.count, ended=done, began=first)"
    return make_counter_spec(
        env=env | {"wrappers": list(wrappers), "success": success},
        imports=[MODULE],
        events={"store": make_event("step", store_step)},
        components=make_components(
            memory={"type": "Replay", "capacity": 99}, sampler={"type": "WindowSampler", "of": "$memory"}
        ),
        run={"steps": steps, "eval_episodes": 3},
    )


@pytest.fixture(params=ENV_CASES, ids="-".join)
def make_case_spec(request, monkeypatch):
    """The case `resident` takes the code path of a GPU, with the CPU as the device."""
    env_name, mode = request.param
    if env_name == "resident":
        monkeypatch.setattr("graphs.envs.batch_conversion.is_device_resident", lambda *_: True)
        env_name = "TensorCount"
    return lambda **options: make_spec(env_name, mode=mode, **options)


def test_replay_holds_only_true_transitions(make_case_spec):
    result = run_loop_steps(make_case_spec(), 12)
    batch = result.graph.components["sampler"].sample(1000)
    names = ("obs", "next_obs", "count", "reward", "terminated", "ended", "began")
    rows = torch.stack([batch[name].flatten().float() for name in names], 1).unique(dim=0).tolist()
    assert rows == [[1, 2, 2, 10, 0, 0, 1], [2, 3, 3, 10, 0, 0, 0], [2, 3, 3, 10, 1, 1, 0], [3, 4, 4, 10, 0, 1, 0]]
    stored = result.graph.components["memory"].contents()
    assert stored["next_obs"][stored["ended"]].unique().tolist() == [3, 4]


def test_episode_metrics_exclude_reset_steps(make_case_spec):
    spec = make_case_spec()
    run = train_spec(spec)
    short_count, long_count = (4, 3) if spec["env"]["kwargs"]["mode"] == "NextStep" else (6, 4)
    mean_length = (2 * short_count + 3 * long_count) / (short_count + long_count)
    row = read_metrics(run)[-1]
    assert row["episode/length"] == pytest.approx(mean_length)
    assert row["episode/return"] == pytest.approx(10 * mean_length)
    assert row["episode/success"] == pytest.approx(short_count / (short_count + long_count))
    assert run.summary["discarded_steps"] == 0
    evaluation = run.summary["evaluation"]
    assert (evaluation["length_mean"], evaluation["return_mean"]) == (3, 30)
    assert evaluation["success_rate"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("stop_step", [4, 6])
def test_resume_is_exact(make_case_spec, stop_step, capsys):
    uninterrupted = train_spec(make_case_spec())
    resumed = graphs.resume(train_spec(make_case_spec(steps=stop_step)), 24)
    assert "restore" not in capsys.readouterr().err
    assert get_run_outcome(resumed.folder)["replay"] == get_run_outcome(uninterrupted.folder)["replay"]


@pytest.mark.parametrize("mode", MODES)
def test_success_at_any_step(mode):
    run = train_spec(make_spec("SyncCount", success="any_step", mode=mode))
    assert read_metrics(run)[-1]["episode/success"] == 1
    assert run.summary["evaluation"]["success_rate"] == 1


def test_evaluation_records_final_observations():
    run = train_spec(make_spec("TensorCount", final_key="final_observation"))
    episodes = CheckpointEvaluator(run).evaluator.run_episodes(30)
    assert episodes.obs[29].flatten().tolist() == list(range(1, 33))
    assert episodes.final_info[29]["count"] == 32


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (make_spec("TensorCount", final_key="other"), "the true final observation is lost; enable it"),
        (make_spec("TensorCount", mode=None), "set metadata['autoreset_mode']"),
        (make_spec("TensorCount", mode="Disabled", applies_mask=False), "also resets the envs outside"),
        (make_spec("SingleCount"), "has no vector entry point; register one, or set env.vectorized to false"),
        (make_spec("SyncCount", wrappers=["TimeAwareObservation"]), "wraps a single env, but this env is vectorized"),
        (make_spec("SyncCount", wrappers=[{"type": "Navigation", "side": 1}]), "set env.vectorized to false"),
        (make_spec("SyncCount", wrappers=["DictInfoToList"]), "not as one dict of arrays"),
        (make_spec("SyncCont"), "did you mean 'SyncCount-v0'"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*AutoresetMode")
def test_check_rejects_unusable_env(spec, expected):
    assert expected in get_spec_error_message(spec)


def test_check_rejects_remote_batch():
    assert "cannot be combined" in get_spec_error_message(make_spec("SyncCount"), {"env.remote": "process"})


@pytest.mark.parametrize(("is_resident", "expected"), [(False, "env index 6 and step 64"), (True, "step 80")])
def test_non_finite_reward_stops_run(is_resident, expected, monkeypatch):
    monkeypatch.setattr("graphs.envs.batch_conversion.is_device_resident", lambda *_: is_resident)
    with pytest.raises(graphs.RunError, match=f"at {expected}.* returned the reward"):
        train_spec(make_spec("TensorCount", steps=80, count=8, nan_at=9))


def test_returns_are_from_before_vector_reward_wrappers():
    run = train_spec(
        make_spec("SyncCount", count=1, wrappers=["NormalizeReward", {"type": "ClipReward", "max_reward": 1}])
    )
    assert read_metrics(run)[-1]["episode/return"] == 20
    assert run.summary["evaluation"]["return_mean"] == 30


def test_vector_normalizer_reaches_evaluation_and_policy_env():
    run = train_spec(make_spec("SyncCount", steps=299, count=1, wrappers=["NormalizeObservation"]))
    expected = pytest.approx(-1 / np.std([1, 2, 3]), abs=1e-3)
    assert CheckpointEvaluator(run).evaluator.run_episodes(2).obs[0][0, 0] == expected
    assert graphs.load_policy(run).make_env().reset(seed=0)[0][0] == expected


def test_user_vector_wrapper_reaches_batch_of_another_size():
    run = train_spec(make_spec("SyncCount", wrappers=["SubtractMinimum"]))
    assert CheckpointEvaluator(run).evaluator.run_episodes(5).obs[0][1:, 0].tolist() == [1, 2]


def test_hindsight_uses_reward_function_of_inner_env():
    run = train("her_bit_flip", env={"id": f"{MODULE}:SyncBitFlip-v0", "vectorized": True, "count": 2}, run__steps=90)
    assert run.summary["updates"] > 0


def test_built_in_batch_takes_vector_wrappers_and_resumes(capsys):
    overrides = {"env__vectorized": True, "env__count": 3, "env__wrappers": ["NormalizeObservation"]}
    overrides |= {"env__id": "skillwire/Point-v0", "env__max_episode_steps": 7}
    resumed = graphs.resume(train(run__steps=42, **overrides), 60)
    assert "restore" not in capsys.readouterr().err
    assert get_run_outcome(resumed.folder)["replay"] == get_run_outcome(train(**overrides).folder)["replay"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"env.count": 3}, True),
        ({"env.id": "HalfCheetah-v5"}, False),
        ({"env.wrappers": ["NormalizeObservation"]}, False),
        ({"env.wrappers": ["NormalizeObservation"], "env.vectorized": True}, True),
        ({"env.remote": "process"}, False),
        ({"phases": {"only": {"env": {"wrappers": ["ClipAction"]}}}}, False),
    ],
)
def test_shipped_vectorization_yields_to_user_env_options(overrides, expected):
    assert load_spec("dads_ant", overrides).phases[0].env.vectorized == expected
