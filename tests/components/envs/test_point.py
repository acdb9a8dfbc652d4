import gymnasium
import numpy as np


def test_point_clips_action_and_position():
    env = gymnasium.make("skillwire/Point-v0")
    env.reset(seed=0)
    positions = [env.step(np.float32([5, -0.5]))[0].tolist() for _ in range(30)]
    assert positions[0] == [0.5, -0.25]
    assert positions[-1] == [10, -7.5]


def test_point_supports_repeat_action_wrapper():
    env = gymnasium.wrappers.RepeatAction(gymnasium.make("skillwire/Point-v0"), 4)
    env.reset()
    obs, *_ = env.step(np.float32([1, 0]))
    assert obs.tolist() == [2, 0]
