"""An env whose steps take 20 ms of wall time and no CPU time."""

import time

import gymnasium
import numpy as np

_STEP_SECONDS = 0.02


class SlowEnv(gymnasium.Env):
    """Simulates the latency of an external simulator by sleeping in `step`."""

    observation_space = gymnasium.spaces.Box(-1, 1, (3,))
    action_space = gymnasium.spaces.Box(-1, 1, (3,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        return np.zeros(3, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        time.sleep(_STEP_SECONDS)
        return action, 0.0, False, False, {}


gymnasium.register("Slow-v0", lambda **_: SlowEnv(), max_episode_steps=100)
