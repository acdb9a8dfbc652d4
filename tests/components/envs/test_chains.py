import gymnasium
import numpy as np
import pytest

from components.envs.chains import LEFT, RIGHT


def test_stochastic_chain_always_right_policy_has_optimal_return():
    env = gymnasium.make("skillwire/StochasticChain-v0")
    returns = []
    for seed in range(8000):
        env.reset(seed=seed)
        terminated = False
        while not terminated:
            _, reward, terminated, truncated, _ = env.step(RIGHT)
            assert not truncated
        returns.append(reward)
    assert np.mean(returns) == pytest.approx(0.208, abs=0.014)


@pytest.mark.parametrize(
    ("name", "actions", "expected_state", "expected_reward", "is_success"),
    [
        ("StochasticChain", [LEFT], 0, 0.01, False),
        ("EasyChain", [RIGHT] * 4, 5, 1, True),
        ("TrapChain", [RIGHT, RIGHT, LEFT, LEFT], 5, 1, True),
    ],
)
def test_chain_terminates_on_last_action(name, actions, expected_state, expected_reward, is_success):
    env = gymnasium.make(f"skillwire/{name}-v0")
    env.reset(seed=0)
    terminated = False
    for action in actions:
        assert not terminated
        state, reward, terminated, _, info = env.step(action)
    assert terminated
    assert state == expected_state
    assert reward == expected_reward
    assert info["is_success"] == is_success
