"""A module is in train mode only where it is being trained."""

from pathlib import Path

import numpy as np
import pytest
import torch

import graphs
from graphs.ir.nodes import list_calls
from tests.graphs.specs import make_components, make_event
from tests.helpers import QUICK, FxInterpreterBackend, read_weights, run_loop_steps, train

MODE_COMPONENTS = str(Path(__file__).parents[1] / "mode_components.py")
MINIMIZE = ("loss = mean_square(output)", "optimizer.minimize(loss)")


def run_one_iteration(*steps, flows=None, **entries):
    """Run `steps` once on two envs, and return the components. `optimizer` trains `network`."""
    optimizer = {"type": "Adam", "of": "$network"}
    components = {"network": "Recorded", "mean_square": "MeanSquare", "optimizer": optimizer}
    spec = {
        "imports": [MODE_COMPONENTS],
        "env": {"id": "Pendulum-v1", "count": 2},
        "run": {"steps": 12, "eval_episodes": 0},
        "components": make_components(
            **components | entries, policy={"type": "MLP", "input": "$env.observation_space", "size": 1}
        ),
        "flows": flows or {},
        "events": {
            "choose": make_event("act", "action = policy(obs)", "return action"),
            "learn": make_event("step", *steps),
        },
    }
    return run_loop_steps(spec, 1).graph.components


def make_encoder_overrides(type_name, **options):
    return {
        "imports": [MODE_COMPONENTS],
        "components.features": {"type": type_name, **options},
        "components.learner.encoder": "$features",
    }


@pytest.mark.parametrize(
    ("spec", "input_size", "expected"),
    [
        # The actor on `next_obs`, the critic loss, and the actor and the critic in the actor loss.
        ("sac_pendulum", 3, ["eval", "train", "eval", "eval"]),
        # The online network on `next_obs`, and the loss.
        ("dddqn_cartpole", 4, ["eval", "train"]),
    ],
)
def test_shared_encoder_trains_only_in_critic_loss(spec, input_size, expected):
    result = run_loop_steps(spec, 30, QUICK | make_encoder_overrides("Recorded", inputs=input_size))
    components = result.graph.components
    modes = components["features"].recorder.modes
    modes.clear()
    result.executor.invoke("train")
    assert modes == expected
    assert set(components["learner.target"].copy.encoder.recorder.modes) == {"eval"}


def test_step_trains_only_if_its_gradient_updates_it():
    components = run_one_iteration(
        "unused = network(obs)", "hidden = network(obs)", "output = critic(hidden)", *MINIMIZE, critic="Recorded"
    )
    assert components["network"].recorder.modes == ["eval", "train"]
    assert components["critic"].recorder.modes == ["eval"]
    assert not any(module.training for module in components["network"].modules())


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (["hidden = recorder(obs)", "output = network(hidden)"], "train"),
        (["hidden = network(obs)", "output = recorder(hidden)"], "train"),
        (["output = network(obs)", "unused = recorder(output)"], "eval"),
        (["action = network(obs)", "a = critic(action)", "b = recorder(a)", "output = critic(b)"], "eval"),
    ],
    ids=["input", "output", "no_loss", "inside_critic"],
)
def test_parameterless_step_follows_adjacent_steps(steps, expected):
    components = run_one_iteration(*steps, *MINIMIZE, recorder="ModeRecorder", critic="Recorded")
    assert components["recorder"].modes == [expected]


def test_fixed_submodules_stay_in_eval_mode():
    network = run_one_iteration("output = network(obs)", *MINIMIZE, network="PartlyFixed")["network"]
    assert network.head.recorder.modes == ["train"]
    assert network.backbone.recorder.modes == ["eval"]
    assert network.pinned.recorder.modes == ["eval"]


def test_frozen_batch_norm_keeps_statistics():
    components = run_one_iteration(
        "output = network(obs)",
        "unused = other(output)",
        *MINIMIZE,
        network={"type": "Regularized", "size": 3, "frozen": True},
        other="Recorded",
    )
    assert components["other"].recorder.modes == ["eval"]
    assert components["network"][1].num_batches_tracked == 0


def test_flow_passed_to_component_runs_in_eval_mode():
    components = run_one_iteration(
        "hidden = network(obs)",
        "output = caller(hidden)",
        *MINIMIZE,
        flows={"value(x)": ["y = critic(x)", "return y"]},
        critic="Recorded",
        caller={"type": "FlowCaller", "function": "$value"},
    )
    assert components["critic"].recorder.modes == ["eval"]


def test_component_with_own_optimizers_switches_mode_within_one_call():
    agent = run_one_iteration("action = agent.act(obs)", "agent.learn(obs)", agent="ActorCritic")["agent"]
    assert agent.actor.recorder.modes == ["eval", "eval", "train"]
    assert agent.critic.recorder.modes == ["eval", "train", "eval"]


def test_component_that_calls_train_is_left_in_eval_mode():
    agent = run_one_iteration("action = agent.act(obs)", agent="ActorCritic")["agent"]
    assert not agent.actor.recorder.training


def test_optimizer_that_is_idle_in_dry_run_trains_in_train_mode():
    overrides = {"imports": [MODE_COMPONENTS], "components.agent": {"type": "ActorCritic", "warmup_calls": 200}}
    overrides["events.extra"] = make_event("step", "agent.learn(obs)")
    result = run_loop_steps("sac_pendulum", 201, QUICK | overrides | {"params.warmup_steps": 1000})
    assert result.graph.components["agent"].actor.recorder.modes == ["eval", "train"]


def test_recurrent_burn_in_runs_in_eval_mode():
    overrides = {"imports": [MODE_COMPONENTS], "components.recurrence.encoder": {"type": "Recorded", "inputs": 2}}
    result = run_loop_steps("sac_blind_pendulum", 30, QUICK | overrides)
    modes = result.graph.components["recurrence"].encoder.recorder.modes
    modes.clear()
    result.executor.invoke("train")
    assert modes == ["eval", "train"]


def test_traced_update_equals_eager_update():
    overrides = QUICK | make_encoder_overrides("Regularized")
    eager = run_loop_steps("sac_pendulum", 25, overrides)
    traced = run_loop_steps("sac_pendulum", 25, overrides, compiled=True, backend=FxInterpreterBackend)
    assert traced.log_messages == []
    assert eager.graph.tensors["features.1.num_batches_tracked"] == eager.executor.values["updates:"] > 0
    torch.testing.assert_close(traced.graph.tensors, eager.graph.tensors)


def test_batch_norm_statistics_are_independent_of_evaluation_and_resume():
    overrides = make_encoder_overrides("Regularized") | {"env.max_episode_steps": 10}
    train(out="plain", **overrides)
    train(out="resumed", **overrides, run__steps=40, run__eval_every=10, run__eval_episodes=1)
    graphs.resume("resumed", 60, eager=True, quiet=True)
    expected = read_weights("plain")
    assert expected["features.1.running_mean"].any()
    torch.testing.assert_close(read_weights("resumed"), expected, rtol=0, atol=0)

    policy = graphs.load_policy("resumed")
    assert len({policy(np.ones(3, np.float32)).item() for _ in range(5)}) == 1


def test_module_as_own_step_acts_deterministically_after_training():
    spec = {
        "imports": [MODE_COMPONENTS],
        "env": {"id": "Pendulum-v1", "count": 2},
        "run": {"steps": 12, "eval_episodes": 0},
        "components": make_components(
            network={"type": "Regularized", "size": 1},
            mean_square="MeanSquare",
            optimizer={"type": "Adam", "of": "$network"},
        ),
        "events": {
            "choose": make_event("act", "action = network(obs)", "return action"),
            "learn": make_event("step", "output = network(obs)", *MINIMIZE),
        },
    }
    run = graphs.train(spec, eager=True, quiet=True)
    assert read_weights(run)["network.1.num_batches_tracked"] == 6
    policy = graphs.load_policy(run)
    assert len({policy(np.ones(3, np.float32)).item() for _ in range(20)}) == 1


def test_graph_without_mode_dependent_modules_has_no_mode_switch():
    events = run_loop_steps("sac_pendulum", 0, QUICK).executor.events
    assert {call.mode_switch for event in events for call in list_calls(event.body)} == {None}
