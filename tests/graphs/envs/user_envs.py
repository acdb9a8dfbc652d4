"""Envs, wrappers and components that specs import as a user's code."""

import itertools
import pathlib

import attrs
import gymnasium
import numpy as np
from gymnasium import spaces


class Cue(gymnasium.Env):
    """The observation is 99 or 101 at random. The reward is 1 for an action with the sign of `observation - 100`."""

    observation_space = spaces.Box(0, 200, (1,))
    action_space = spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.sample_cue(), {}

    def sample_cue(self):
        self.cue = self.np_random.choice([99, 101])
        return np.array([self.cue], np.float32)

    def step(self, action):
        reward = float(action[0] * (self.cue - 100) > 0)
        return self.sample_cue(), reward, False, False, {}


class Scripted(gymnasium.Env):
    """Returns the given values. `successes` has one for each step, and the episode ends after `config["length"]`."""

    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, reward=1.0, obs=0, dtype="float32", config=None, successes=(None,), samples=False, path=None):
        self.observation_space = spaces.Box(0, 9, (1,), dtype)
        self.length = (config or {}).pop("length", 10)
        self.reward = reward
        self.obs = obs
        self.successes = successes
        self.samples = samples
        self.path = path and pathlib.Path(path)
        self.paths = {path: [path]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        self.data_file = self.path and str(self.path / "level.txt")
        return [0], {}

    def step(self, action):
        success = self.successes[min(self.step_count, len(self.successes) - 1)]
        self.step_count += 1
        reward = self.action_space.sample()[0] if self.samples else self.reward
        info = {"is_success": success, "file": self.data_file}
        return [self.obs], reward, False, self.step_count == self.length, info


class Gradient(gymnasium.Env):
    """A random observation of the space that `kind` selects, with a reward that depends on the action."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, kind="vector", render_mode=None):
        vector_space = spaces.Box(5, 9, (4,))
        self.observation_space = {
            "vector": vector_space,
            "image": spaces.Box(0, 255, (4, 4, 3), np.uint8),
            "dict": spaces.Dict(first=vector_space, second=vector_space),
        }[kind]
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        reward = 3 + float(np.sum(action))
        return self.observation_space.sample(), reward, False, False, {}

    def render(self):
        return np.full((4, 4, 3), 7, np.uint8)


class Center(gymnasium.ObservationWrapper):
    """Subtracts the mean of all observations so far. It has per-episode state too, and a handle."""

    def __init__(self, env):
        super().__init__(env)
        self.moments = {"total": 0.0, "count": 0}
        self.handle = itertools.count()

    def reset(self, **arguments):
        self.step_count = 0
        return super().reset(**arguments)

    def observation(self, observation):
        self.step_count += 1
        assert self.step_count <= 6
        self.moments["total"] += float(observation[0])
        self.moments["count"] += 1
        return observation - self.moments["total"] / self.moments["count"]


class EpisodicLife(gymnasium.Wrapper):
    """Resets the env only if its episode has ended, and steps it otherwise."""

    was_done = True

    def reset(self, **arguments):
        return self.env.reset(**arguments) if self.was_done else (self.env.step([0.0])[0], {})

    def step(self, action):
        result = self.env.step(action)
        self.was_done = result[3]
        return result


class Halve(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward / 2


class AddOne(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + 1


class Task(gymnasium.RewardWrapper):
    defines_reward = True

    def reward(self, reward):
        return 7.0


@attrs.define
class Summarize:
    """A deterministic policy that depends on every element of the observation."""

    space: gymnasium.Space

    def __call__(self, obs):
        leaves = obs.values() if isinstance(obs, dict) else [obs]
        total = sum(leaf.reshape(len(leaf), -1).float().sum(1) for leaf in leaves)
        if isinstance(self.space, spaces.Discrete):
            return (total * 10).long() % int(self.space.n)
        return total.sin()[:, None].expand(-1, *self.space.shape)


def negate(value):
    return -value


gymnasium.register("Cue-v0", Cue, max_episode_steps=5)
gymnasium.register("Scripted-v0", Scripted)
gymnasium.register("Gradient-v0", Gradient, max_episode_steps=8)
