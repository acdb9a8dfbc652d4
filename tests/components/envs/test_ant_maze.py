import gymnasium
import numpy as np
import pytest

ZERO_ACTION = np.zeros(8, np.float32)


def drag_ant(task, waypoints):
    """Pull a passive Ant through `waypoints` with a weak external force. Return its `MjData` and the final `info`."""
    env = gymnasium.make(f"skillwire/Ant{task}-v0").unwrapped
    env.reset(seed=0)
    data = env.data
    for waypoint in waypoints:
        for _ in range(250):
            offset = waypoint - data.qpos[:2]
            direction = offset / max(np.linalg.norm(offset), 1)
            data.qfrc_applied[:2] = 30 * np.clip(direction - 0.6 * data.qvel[:2], -1, 1)
            data.qfrc_applied[2] = 6  # The lift reduces friction, so that the Ant slides and does not tip over.
            *_, info = env.step(ZERO_ACTION)
    return data, info


def test_ant_maze_matches_hiro_settings():
    env = gymnasium.make("skillwire/AntMaze-v0", goal=[0, 16])
    obs, _ = env.reset(seed=0)
    assert env.unwrapped.dt == 0.1
    assert env.spec.max_episode_steps == 500
    assert obs["observation"].shape == (29,)
    assert env.action_space.high.tolist() == [30] * 8
    assert env.unwrapped.model.actuator_gear[:, 0].tolist() == [1] * 8
    _, reward, *_ = env.step(ZERO_ACTION)
    assert reward == pytest.approx(-1.6, abs=0.03)


def test_ant_maze_wall_blocks_direct_path():
    data, _ = drag_ant("Maze", [(0, 16)])
    assert data.qpos[1] < 4


def test_ant_push_succeeds_when_block_is_pushed_aside():
    data, info = drag_ant("Push", [(-8, 0), (-8, 8), (3, 8), (0, 8), (0, 18)])
    assert data.body("block").xpos[0] > 7
    assert info["is_success"]


def test_ant_push_fails_when_block_is_pushed_toward_goal():
    data, info = drag_ant("Push", [(0, 18)])
    assert data.body("block").xpos[1] > 15
    assert not info["is_success"]


def test_ant_fall_succeeds_when_block_fills_pit():
    # The Ant backs up to (8, 10), so that the block can drop.
    data, info = drag_ant("Fall", [(8, 0), (8, 11), (8, 11.8), (8, 10), (8, 24), (0, 26)])
    assert data.body("block").xpos.tolist() == pytest.approx([8, 16, 2], abs=0.2)
    assert info["is_success"]


def test_ant_fall_direct_path_ends_in_pit():
    data, info = drag_ant("Fall", [(0, 26)])
    assert data.qpos[2] < 2
    assert not info["is_success"]
