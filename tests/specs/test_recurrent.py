"""Off-policy learners with a recurrent encoder."""

import numpy as np
import pytest

import graphs
from tests.specs.helpers import FAST_LEARNER, train_on_env


@pytest.mark.parametrize(("learner", "cell"), [("sac", "gru"), ("ddpg", "gru"), ("dqn", "lstm")])
def test_recurrent_learner_solves_recall_and_resets_hidden_state(learner, cell):
    is_dqn = learner == "dqn"
    overrides = FAST_LEARNER | {
        "params.algorithm": f"learners/{learner}.yaml",
        "params.cell": cell,
        "params.prioritized": is_dqn,
        "env.kwargs.discrete": is_dqn,
        "params.unroll": 3,
        "params.burn_in": 1,
        "params.cell_size": 16,
        "params.batch_size": 32,
    }
    run = train_on_env("sac_blind_pendulum", "Recall-v0", 2000, overrides)
    assert run.summary["evaluation"]["return_mean"] > 0.6  # A feed-forward policy gives 0.

    policy = graphs.load_policy(run)
    initial_action = policy([0, 2])
    policy([1, 0])
    policy.reset()
    assert np.array_equal(policy([0, 2]), initial_action)
