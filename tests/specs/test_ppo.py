"""The PPO spec."""

import pytest
import torch

import graphs
from tests.helpers import run_loop_steps
from tests.specs.helpers import train_on_env


@pytest.mark.parametrize("distribution", ["normal", "beta"])
def test_ppo_learns_nested_action(distribution):
    overrides = {
        "params.rollout_steps": 128,
        "params.batch_size": 64,
        "params.epochs": 4,
        "params.lr.start": 0.02,
        "components.actor.continuous": distribution,
    }
    run = train_on_env("ppo_cartpole", "NestedAction-v0", 5120, overrides)
    action = graphs.load_policy(run)([0.0])
    assert action["gear"] == 2
    assert action["push"][0] == pytest.approx(10, abs=2)
    assert run.summary["updates"] == 40 * 8  # Rollouts, times updates per rollout.


def test_ppo_excludes_reset_steps_of_vector_env():
    overrides = {
        "env": {"vectorized": True, "count": 4, "max_episode_steps": 3},
        "params": {"rollout_steps": 32, "batch_size": 24, "epochs": 1, "gamma": 0.5, "trace_decay": 1},
        "components.critic.output_gain": 1e-9,
    }
    components = run_loop_steps("ppo_cartpole", 8, overrides).graph.components
    rollout = components["rollout"]
    assert rollout.steps()["discard"].int().tolist() == [[0, 0, 0, 1] * 2] * 4
    assert components["normalizer"].others.count == 24
    # Every reward is 1, and every value is 0. There are 8 episodes of 3 steps.
    returns = torch.tensor([1, 1.5, 1.75]).repeat_interleave(8)
    expected = returns / returns.std(correction=0)
    torch.testing.assert_close(rollout.draw()["advantage"].sort().values, expected)
