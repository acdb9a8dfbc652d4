"""The learner sub-graphs: SAC, discrete SAC, TD3, DDPG and DQN."""

import numpy as np
import pytest
import torch

from graphs.backends.cpu.backend import CpuBackend, find_compiler
from graphs.inference.policy import open_run
from tests.helpers import get_spec_error_message, run_loop_steps, train
from tests.specs.helpers import FAST_LEARNER, train_on_env

SMALL_LEARNER = {
    "params.hidden": [16],
    "params.batch_size": 16,
    "params.warmup_steps": 10,
    "params.updates_per_step": 1,
}


def test_sac_learns_from_nested_observation():
    run = train(
        env__id="Echo-v0",
        params__hidden=[32, 32],
        params__batch_size=64,
        params__lr=0.01,
        run__steps=800,
        run__eval_episodes=50,
    )
    assert run.summary["evaluation"]["return_mean"] > -0.2  # The best constant action gives -1.


@pytest.mark.parametrize("spec", ["td3_pendulum", "ddpg_pendulum"])
def test_deterministic_learner_learns_from_nested_observation(spec):
    run = train(
        spec,
        env__id="Echo-v0",
        run__steps=1000,
        run__eval_episodes=50,
        params__hidden=[32, 32],
        params__batch_size=64,
        params__lr=0.003,
        params__warmup_steps=200,
    )
    assert run.summary["evaluation"]["return_mean"] > -0.2  # The best constant action gives -1.


@pytest.mark.parametrize("spec", ["dqn_cartpole", "dddqn_cartpole"])
def test_dqn_finds_shortest_safe_path_in_grid(spec):
    run = train(
        spec,
        env__id="skillwire/Grid4x4-v0",
        env__count=8,
        run__steps=6000,
        run__eval_episodes=1,
        params__updates_per_step=0.125,
        params__warmup_steps=3000,
        params__hidden=[32],
        params__batch_size=64,
        params__lr=0.01,
        params__tau=0.1,
        params__gamma=0.9,
        params__n_step=1,  # Longer returns would be biased toward the random warm-up policy.
    )
    assert run.summary["evaluation"]["return_mean"] == pytest.approx(0.5)


def test_discrete_sac_solves_grid_at_target_entropy():
    overrides = FAST_LEARNER | {"components.learner.temperature.initial": 0.05}
    run = train_on_env("sac_cartpole", "skillwire/Grid2x2-v0", 3000, overrides)
    assert run.summary["evaluation"]["return_mean"] == pytest.approx(0.9)
    graph, _ = open_run(run)
    log_probs = graph.components["learner.actor"].all_log_probs(torch.tensor([0, 2]))
    entropy = -(log_probs.exp() * log_probs).sum(1).mean().item()
    assert entropy == pytest.approx(np.log(4) / 2, abs=0.25)


@pytest.mark.parametrize(
    ("spec", "overrides"),
    [
        ("td3_pendulum", FAST_LEARNER),
        ("ppo_cartpole", {"params.rollout_steps": 256, "params.lr.start": 0.01, "params.batch_size": 128}),
    ],
)
def test_training_handles_nonconforming_env(spec, overrides):
    info_logging = {"events.watch": {"at": "step", "do": ["log(sign=info.sign)"]}}
    evaluation = train_on_env(spec, "NonConforming-v0", 3000, overrides | info_logging).summary["evaluation"]
    assert evaluation["return_mean"] > -0.1  # The zero action gives -0.33.
    assert evaluation["success_rate"] == 1


@pytest.mark.parametrize("learner", ["sac", "td3", "ddpg", "dqn"])
def test_prioritized_replay_updates_priorities_and_weights_loss(learner):
    def run_updates(beta):
        overrides = SMALL_LEARNER | {
            "params.algorithm": f"learners/{learner}.yaml",
            "env.id": "CartPole-v1" if learner == "dqn" else "Pendulum-v1",
            "params.prioritized": True,
            "components.sampler.beta": beta,
        }
        return run_loop_steps("sac_pendulum", 20, overrides).graph

    unweighted = run_updates(beta=0)
    weighted = run_updates(beta=1)
    assert len(set(weighted.components["sampler"].priorities[range(10)])) == 10
    assert weighted.meters["learner/critic_loss"].flush() < unweighted.meters["learner/critic_loss"].flush()


def test_td3_updates_targets_on_every_second_update():
    tensors = run_loop_steps("td3_pendulum", 17, SMALL_LEARNER).graph.tensors
    assert tensors["learner.target.calls"] == 3
    assert tensors["learner.actor_target.calls"] == 3


def test_ornstein_uhlenbeck_noise_accumulates_until_episode_ends():
    episode_length = 400
    noise = {"type": "OrnsteinUhlenbeckNoise", "action": "$env.action_space", "std": 0.01, "theta": 0}
    overrides = {
        "components.learner.explore": noise,
        "params.warmup_steps": 9999,
        "env.max_episode_steps": episode_length,
        "env.count": 20,
    }

    def compute_noise_std(iteration_count):
        executor = run_loop_steps("ddpg_pendulum", iteration_count, overrides).executor
        return executor.state["learner.last_noise"].std().item()

    assert compute_noise_std(episode_length) == pytest.approx(0.2, rel=0.5)
    assert compute_noise_std(episode_length + 1) == pytest.approx(0.01, rel=0.5)


def test_shared_encoder_is_one_instance_trained_only_by_critic():
    encoder_entry = {"type": "MLP", "input": "$env.observation_space", "size": 4, "hidden": []}
    graph, _ = open_run(train(components__shared=encoder_entry, components__learner__encoder="$shared"))
    components = graph.components
    encoder = components["shared"]
    assert components["learner.actor"].encode.body is encoder
    assert components["learner.critic"].encode.body is encoder
    weight = encoder.layers[0].weight
    assert any(parameter is weight for parameter in components["learner.critic_optimizer"].weights)
    assert not any(parameter is weight for parameter in components["learner.actor_optimizer"].weights)


def test_dqn_rejects_continuous_actions():
    assert "must be Discrete, not Box" in get_spec_error_message("dqn_cartpole", ["env.id=Pendulum-v1"])


@pytest.mark.skipif(find_compiler() is None, reason="no C++ compiler")
@pytest.mark.parametrize(("spec", "event"), [("dddqn_cartpole", "train"), ("cher_point_maze", "train_top")])
def test_compiled_updates_match_eager_updates(spec, event):
    overrides = SMALL_LEARNER | {
        "env.count": 2,
        "params.warmup_steps": 22,
        "params.batch_size": 64,
        "params.hidden": [64],
    }
    eager = run_loop_steps(spec, 15, overrides)
    backend = CpuBackend(1, print)
    compiled = run_loop_steps(spec, 15, overrides, compiled=event, backend=lambda *_: backend)
    assert backend.fallback_messages == []
    assert event in backend.compiled_event_names
    assert eager.executor.values["updates:"] > 3
    assert compiled.executor.values["updates:"] == eager.executor.values["updates:"]
    torch.testing.assert_close(compiled.graph.tensors, eager.graph.tensors, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("family", ["mixture", "normal", "multivariate_normal"])
def test_sac_rejects_unbounded_policy(family):
    message = get_spec_error_message("sac_pendulum", {"components.learner.actor.continuous": family})
    assert f"must be squashed_normal or beta, not {family}" in message


def test_sac_rejects_sampled_discrete_actions():
    assert "Discrete(2)" in get_spec_error_message("sac_pendulum", ["env.id=CartPole-v1"])


def test_sac_learns_with_beta_policy():
    overrides = FAST_LEARNER | {"components.learner.actor.continuous": "beta"}
    run = train_on_env("sac_pendulum", "Echo-v0", 3000, overrides)
    assert run.summary["evaluation"]["return_mean"] > -0.2  # The best constant action gives -1.
