import gymnasium
import numpy as np
import pytest

UP = np.float32([0, 1])
RIGHT = np.float32([1, 0])
LEFT = -RIGHT


def run_actions(actions):
    """Return the result of the last action, in an episode whose goal is across the wall from the start."""
    env = gymnasium.make("skillwire/PointMaze-v0", goal=[0, 16])
    env.reset(seed=0)
    results = [env.step(action) for action in actions]
    return results[-1]


def test_point_maze_wall_blocks_direct_path():
    obs, reward, _, _, info = run_actions([UP] * 40)
    assert obs["achieved_goal"][1] == pytest.approx(4, abs=0.01)
    assert reward == pytest.approx(-1.2, abs=0.01)
    assert not info["is_success"]


def test_point_maze_path_around_wall_reaches_goal():
    *_, info = run_actions([RIGHT] * 32 + [UP] * 32 + [LEFT] * 32)
    assert info["is_success"]


def test_point_maze_training_goals_cover_free_cells():
    env = gymnasium.make("skillwire/PointMaze-v0")
    goals = [env.reset(seed=seed)[0]["desired_goal"] for seed in range(100)]
    cells = {tuple(8 * np.round(goal / 8)) for goal in goals}
    assert cells == {(0, 0), (8, 0), (16, 0), (16, 8), (16, 16), (8, 16), (0, 16)}
