import gymnasium
import pytest

from components.envs.grids import DOWN, LEFT, RIGHT, UP


@pytest.mark.parametrize(
    ("name", "actions", "expected_cell", "expected_reward", "is_success"),
    [
        ("KeyGrid", [UP, LEFT], 0, 0.1, False),
        ("KeyGrid", [RIGHT, DOWN, DOWN, UP, UP, LEFT, LEFT], 0, 1, True),
        ("Grid2x2", [LEFT, DOWN, RIGHT], 3, 1, True),
        ("Grid2x2", [RIGHT], 1, -5, False),
    ],
)
def test_grid_terminates_on_last_action(name, actions, expected_cell, expected_reward, is_success):
    env = gymnasium.make(f"skillwire/{name}-v0")
    env.reset(seed=0)
    terminated = False
    for action in actions:
        assert not terminated
        cell, reward, terminated, _, info = env.step(action)
    assert terminated
    assert cell == expected_cell
    assert reward == expected_reward
    assert info["is_success"] == is_success


def test_grid_penalizes_fire_and_blocks_at_wall():
    env = gymnasium.make("skillwire/Grid4x4-v0")
    env.reset(seed=0)
    for _ in range(3):
        env.step(RIGHT)
    results = [env.step(action) for action in (DOWN, LEFT, DOWN, LEFT)]
    assert [cell for cell, *_ in results] == [7, 6, 10, 10]
    assert [reward for _, reward, *_ in results] == [-3, -0.1, -0.1, -0.1]
