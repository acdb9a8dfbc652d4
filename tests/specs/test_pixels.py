"""Learning from image observations."""

import pytest

from tests.specs.helpers import FAST_LEARNER, train_on_env


@pytest.mark.parametrize(
    ("spec", "overrides"),
    [("dqn_cartpole", FAST_LEARNER), ("dqn_catch", FAST_LEARNER), ("ppo_cartpole", {"params.rollout_steps": 256})],
)
def test_agent_learns_from_images(spec, overrides):
    run = train_on_env(spec, "Spot-v0", 1300, overrides | {"params.lr": 0.002, "params.batch_size": 64})
    assert run.summary["evaluation"]["return_mean"] > 0.9
