"""The hindsight experience replay specs."""

import gymnasium
import numpy as np
import pytest
import torch

import graphs
from tests.helpers import run_loop_steps, train
from tests.specs.helpers import FAST_LEARNER, train_on_env


@pytest.mark.parametrize("replay_overrides", [{}, {"params.n_step": 3, "params.prioritized": True}])
def test_her_solves_bit_flip(replay_overrides):
    overrides = FAST_LEARNER | {"params.hidden": [64], "params.gamma": 0.8, "env.kwargs.bits": 10} | replay_overrides
    run = train_on_env("her_bit_flip", "skillwire/BitFlip-v0", 4000, overrides)
    assert run.summary["evaluation"]["success_rate"] > 0.7  # It is 0 without relabeling.


def test_her_computes_rewards_from_raw_goals_and_normalizes_relabeled_goals():
    components = run_loop_steps("her_bit_flip", 60, FAST_LEARNER | {"env.id": "Line-v0"}).graph.components
    window = components["sampler"].sample(200)
    is_at_goal = window["next_obs"]["achieved_goal"] == window["obs"]["desired_goal"]
    assert torch.equal(window["reward"], is_at_goal[..., 0].float())
    assert components["normalizer"].others.std[1] < 7  # The env's own goals are all at distance 10 from the start.
    assert components["possible"].highest == 1


def test_goal_conditioned_policy_loads_without_env():
    pytest.importorskip("gymnasium_robotics")
    run = train("her_fetch_reach", env__id="FetchReach-v4", run__steps=240, params__cycle=100)
    assert run.summary["updates"] == 50
    obs = {"observation": np.zeros(10), "achieved_goal": np.zeros(3), "desired_goal": np.ones(3)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gymnasium.make", lambda *_, **__: pytest.fail("load_policy created an env"))
        action = graphs.load_policy(run)(obs)
    assert action.shape == (4,)


@pytest.mark.parametrize(("learner", "expected_error"), [("sac", 1.55), ("td3", 0), ("ddpg", 0)])
def test_her_clips_targets_only_without_entropy_bonus(learner, expected_error):
    overrides = FAST_LEARNER | {"env.id": "skillwire/PointMaze-v0", "params.algorithm": f"learners/{learner}.yaml"}
    td_loss = run_loop_steps("agents/her.yaml", 0, overrides | {"run.steps": 9}).graph.components["learner.td_loss"]
    _, td_error = td_loss(torch.zeros(1, 1), torch.zeros(1), 1.0, torch.tensor([1.55]))
    assert td_error.item() == pytest.approx(expected_error)


class RewardShift(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 1


def test_her_rejects_wrapper_that_changes_rewards():
    with pytest.raises(graphs.RunError, match="differ from the env's compute_reward"):
        train("her_bit_flip", env__wrappers=[f"{__name__}:RewardShift"], env__count=2, run__steps=300)
