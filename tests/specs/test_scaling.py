"""The off-policy specs on observations and rewards of extreme magnitude."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from components.envs.bit_flip import BitFlip
from tests.helpers import FxInterpreterBackend, run_loop_steps
from tests.specs.helpers import FAST_LEARNER, train_on_env


class ScaledCue(gymnasium.Env):
    """A one-step task whose action must equal a cue. In plain units, the best constant action gives -0.67."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, obs_scale=1.0, obs_offset=0.0, reward_scale=1.0, discrete=False):
        self.obs_scale = obs_scale
        self.obs_offset = obs_offset
        self.reward_scale = reward_scale
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(-1, 2)
        return np.float32([self.cue * self.obs_scale + self.obs_offset]), {}

    def step(self, action):
        reward = -self.reward_scale * float(np.square(action - self.cue).sum())
        return self.reset()[0], reward, False, True, {}


class ScaledBitFlip(BitFlip):
    def step(self, action):
        obs, reward, *outcome = super().step(action)
        return obs, 1e6 * reward, *outcome

    def compute_reward(self, *arguments):
        return 1e6 * super().compute_reward(*arguments)


gymnasium.register("ScaledCue-v0", ScaledCue)
gymnasium.register("ScaledBitFlip-v0", ScaledBitFlip)

LARGE = {"obs_scale": 1e4, "reward_scale": 1e6}
TINY = {"obs_scale": 1e-5, "reward_scale": 1e-6}
OFFSET = {"obs_offset": 1e4, "reward_scale": 1}


def compute_plain_return(spec, learner, env_kwargs, overrides):
    """Train on `ScaledCue`, and return the evaluation return in the units of the plain task."""
    env_kwargs = env_kwargs | {"discrete": learner in ("dqn", "discrete_sac")}
    settings = {"params.algorithm": f"learners/{learner}.yaml", "params.gamma": 0.5, "env.kwargs": env_kwargs}
    run = train_on_env(spec, "ScaledCue-v0", 1400, FAST_LEARNER | settings | overrides)
    return run.summary["evaluation"]["return_mean"] / env_kwargs["reward_scale"]


@pytest.mark.parametrize(
    ("learner", "env_kwargs"),
    [("sac", LARGE), ("sac", TINY), ("td3", LARGE), ("ddpg", OFFSET), ("dqn", LARGE), ("discrete_sac", LARGE)],
)
def test_learner_solves_task_at_extreme_scale(learner, env_kwargs):
    assert compute_plain_return("agents/off_policy.yaml", learner, env_kwargs, {}) > -0.1


def test_her_solves_bit_flip_with_large_rewards():
    overrides = FAST_LEARNER | {"params.hidden": [64], "params.gamma": 0.8, "env.kwargs.bits": 10}
    run = train_on_env("her_bit_flip", "ScaledBitFlip-v0", 4000, overrides)
    assert run.summary["evaluation"]["success_rate"] > 0.7


def test_learner_value_is_in_env_units():
    overrides = FAST_LEARNER | {
        "env.id": "ScaledCue-v0",
        "env.kwargs": LARGE,
        "params.gamma": 0,
        "events.watch": {"at": "step", "do": ["q = learner.value(obs, action)", "log(q=q)"]},
    }
    meters = run_loop_steps("sac_pendulum", 100, overrides).graph.meters
    assert meters["watch/q"].flush() < -1e5


def test_compiled_scaling_matches_eager_scaling():
    overrides = FAST_LEARNER | {"env.id": "ScaledCue-v0", "env.kwargs": LARGE}
    eager = run_loop_steps("ddpg_pendulum", 28, overrides)
    traced = run_loop_steps("ddpg_pendulum", 28, overrides, compiled="train", backend=FxInterpreterBackend)
    assert traced.log_messages == []
    assert traced.graph.components["learner.reward_scaler"].restore(torch.ones(())) > 1e5
    torch.testing.assert_close(traced.graph.tensors, eager.graph.tensors)


def test_recurrent_learner_solves_task_at_extreme_scale():
    assert compute_plain_return("agents/recurrent.yaml", "sac", LARGE, {"params.unroll": 1, "params.burn_in": 0}) > -0.1


def test_target_network_shares_scaler():
    components = run_loop_steps("dqn_cartpole", 0).graph.components
    assert components["learner.target"].copy.encode.scaler is components["learner.obs_scaler"]


def test_level_scales_only_its_own_rewards():
    overrides = FAST_LEARNER | {"components.top.reward.scale": 1e6}
    graph = run_loop_steps("hiro_point_maze", 30, overrides).graph
    assert graph.meters["top/learner/critic_loss"].flush() < 100
    assert graph.components["worker.learner.reward_scaler"].restore(torch.ones(())) == 1
