import gymnasium
import numpy as np
import pytest
import torch

from graphs.inference.policy import open_run
from tests.envs import Counter
from tests.graphs.specs import make_components, make_counter_spec, make_event
from tests.helpers import run_loop_steps, train


@pytest.mark.parametrize("terminates", [True, False])
def test_collector_stores_true_next_observation(terminates):
    envs = [
        gymnasium.make("Counter-v0", lengths=[length], terminates=terminates, disable_env_checker=True)
        for length in (3, 5)
    ]
    overrides = {"env.id": "Counter-v0", "env.count": 2, "params.warmup_steps": 1000}
    stored = run_loop_steps("sac_pendulum", 6, overrides, envs=envs).read_memory()
    assert stored["obs"] == [[0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 4, 0]]
    assert stored["next_obs"] == [[1, 2, 3, 1, 2, 3], [1, 2, 3, 4, 5, 1]]
    assert np.argwhere(stored["terminated"]).tolist() == ([[0, 2], [0, 5], [1, 4]] if terminates else [])


def test_value_is_bootstrapped_through_time_limit():
    settings = {"params__gamma": 0.9, "params__tau": 0.2, "params__lr": 0.01, "run__steps": 700}
    run = train(env__id="Constant-v0", components__learner__temperature={"initial": 0, "learned": False}, **settings)
    graph, _ = open_run(run)
    value = graph.components["learner.critic"](torch.zeros(1, 1), torch.zeros(1, 1)).mean().item()
    assert value == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize(("mean", "expected"), [(-99.0, [0, -1]), (0.0, [2.5, 1]), (99.0, [5, 3])])
def test_env_receives_actions_in_its_own_units(mean, expected):
    env = {"env.id": "Counter-v0", "env.kwargs": {"low": [0, -1], "high": [5, 3]}}
    result = run_loop_steps("sac_pendulum", 0, env | {"params.warmup_steps": 300, "params.updates_per_step": 0})
    output_layer = result.graph.components["learner.actor"].layers[-1]
    Counter.actions.clear()
    with torch.no_grad():
        output_layer.weight.zero_()
        output_layer.bias.copy_(torch.tensor([mean, mean, -20, -20]))
        for _ in range(301):
            result.collector.step()
    *warmup_actions, policy_action = Counter.actions
    np.testing.assert_allclose(np.min(warmup_actions, 0), [0, -1], atol=0.15)
    np.testing.assert_allclose(np.max(warmup_actions, 0), [5, 3], atol=0.15)
    assert policy_action.dtype == np.float32
    assert policy_action.tolist() == pytest.approx(expected)


def test_last_step_of_phase_is_truncated():
    spec = make_counter_spec(
        events={"store": make_event("step", "memory.add(obs=obs)")},
        components=make_components(memory={"type": "Replay", "capacity": 99}),
        phases={"one": {"steps": 2}, "two": {}},
    )
    assert run_loop_steps(spec, 2).graph.components["memory"].truncated[:2].tolist() == [False, True]


def test_mujoco_divergence_ends_episode_and_is_never_sampled():
    result = run_loop_steps("dads_ant", 0, {"env.count": 1, "env.vectorized": False})
    data = result.collector.vector_env.local_envs[0].unwrapped.data
    data.qpos[0] = 50
    with torch.no_grad():
        for iteration in range(8):
            if iteration == 4:
                data.qvel[0] = 1e20
            result.collector.step()
    assert result.collector.flush_episodes()[0]["episode/length"] == 5
    window = result.graph.components["sampler"].sample(500)
    displacements = (window["next_obs"][:, -1, 0] - window["obs"][:, 1, 0])[window["obs"][:, 0, 0] > 40]
    assert len(displacements) > 0
    assert displacements.abs().max() < 1
    assert (window["next_obs"] != window["obs"]).any(-1).all()
    assert result.read_memory()["next_obs"][0][4][0] > 49
