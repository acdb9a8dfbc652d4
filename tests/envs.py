"""Tiny envs whose optimal policies are known."""

import itertools
import os
import signal
import sys

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    """The observation is the step index, in one array that is changed in place. It records the actions it gets."""

    actions = []

    def __init__(self, lengths=(3,), terminates=True, low=(-1.0,), high=(1.0,), fails_at=None, failure="raise"):
        self.lengths, self.terminates, self.fails_at, self.failure = lengths, terminates, fails_at, failure
        self.observation_space = spaces.Box(0, 1000, (1,))
        self.action_space = spaces.Box(np.array(low, np.float32), np.array(high, np.float32))
        self.obs, self.total, self.length = np.zeros(1, np.float32), 0, None

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.length is None:
            self.length = self.lengths[self.np_random.integers(len(self.lengths))]
        self.obs[:] = 0
        return self.obs, {"cost": 0.0}

    def step(self, action):
        Counter.actions.append(action)
        self.obs += 1
        self.total += 1
        is_over, reward = self.obs[0] == self.length, 1.0
        if self.total == self.fails_at:
            if self.failure == "raise":
                raise OSError("the motor is on fire")
            if self.failure == "exit":
                sys.exit(3)
            if self.failure == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            self.obs[:], reward = (np.nan, 1.0) if self.failure == "obs" else (0, np.nan)
        info = {"cost": 0.25, "is_success": bool(is_over)}
        return self.obs, reward, is_over and self.terminates, is_over and not self.terminates, info


class Constant(gymnasium.Env):
    """One observation, and a reward of 1 forever."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), 1.0, False, False, {}


class Echo(gymnasium.Env):
    """One step. It rewards an action near a target that a nested observation encodes."""

    observation_space = spaces.Dict(
        side=spaces.Discrete(2, start=5),
        rest=spaces.Tuple([spaces.Box(-1, 1, (1,), np.float64), spaces.MultiBinary(2)]),
    )
    action_space = spaces.Box(0, 50, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        shift = self.np_random.uniform(-1, 1, 1)
        self.obs = {"side": int(self.np_random.integers(5, 7)), "rest": (shift, np.zeros(2, np.int8))}
        return self.obs, {}

    def step(self, action):
        target = (15 if self.obs["side"] == 5 else 35) + 5 * self.obs["rest"][0][0]
        return self.obs, -abs(action[0] - target) / 10, True, False, {}


class NestedActionEnv(gymnasium.Env):
    """One step, with a nested action. The best is gear 2 and a push of 10."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Dict(gear=spaces.Discrete(3), push=spaces.Box(0, 50, (1,)))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.zeros(1, np.float32), (action["gear"] == 2) - abs(action["push"][0] - 10) / 50, True, False, {}


class Recall(gymnasium.Env):
    """Shows a sign once, and rewards repeating it three steps later."""

    observation_space = spaces.Box(-1, 3, (2,))

    def __init__(self, discrete=False):
        self.discrete, self.action_space = discrete, spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.time = self.np_random.choice([-1, 1]), 0
        return np.float32([self.sign, 0]), {}

    def step(self, action):
        self.time += 1
        answer = 2 * action - 1 if self.discrete else action[0]
        return np.float32([0, self.time]), (self.time == 3) * answer * self.sign, self.time == 3, False, {}


class Spot(gymnasium.Env):
    """One step. It rewards naming the half of a color image that holds a spot."""

    observation_space, action_space = spaces.Box(0, 255, (16, 20, 3), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.image, (row, self.column) = np.zeros((16, 20, 3), np.uint8), 2 * self.np_random.integers([8, 10])
        self.image[row : row + 2, self.column : self.column + 2] = 255
        return self.image, {}

    def step(self, action):
        return self.image, float(action == (self.column >= 10)), True, False, {}


class Line(gymnasium.Env):
    """A minimal goal env: its reward takes one step at a time, is 1 on the goal, and ends the episode."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict({key: spaces.Box(-99, 99, (1,)) for key in ("achieved_goal", "desired_goal")})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = 0, self.np_random.choice([-10, 10])
        return {"achieved_goal": [self.position], "desired_goal": [self.goal]}, {}

    def step(self, action):
        self.position += 2 * action - 1
        reward = self.compute_reward([self.position], [self.goal], {})
        return (
            {"achieved_goal": [self.position], "desired_goal": [self.goal]},
            reward,
            reward == 1,
            False,
            {"is_success": reward},
        )

    def compute_reward(self, achieved, desired, info):
        return 1 if achieved[0] == desired[0] else 0


class NonConformingEnv(gymnasium.Env):
    """Returns lists and one-element arrays, reuses its `info`, fills it with anything, and writes to its action."""

    observation_space = spaces.Tuple([spaces.Box(-1, 1, (), np.float64), spaces.Discrete(3, start=-1)])
    action_space = spaces.Box(-1, 1, (1, 1), np.float64)

    def __init__(self):
        self.info = {"name": "nonconforming", 3: None, "ragged": np.zeros(1)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.integers(-1, 2))
        self.info.update(sign=self.sign, is_success=False)
        return [0.5, self.sign], self.info

    def step(self, action):
        action -= self.sign / 2
        self.info["is_success"] = abs(action.item()) < 0.2
        self.info["ragged"] = np.zeros(self.np_random.integers(1, 4))
        return [0.5, self.sign], -abs(action[0]), np.True_, 0, self.info


class UnserializableEnv(gymnasium.Env):
    """Counts its steps inside an object that cannot be inspected, as a simulator written in C would."""

    observation_space = action_space = spaces.Box(0, 99, (1,))

    def reset(self, *, seed=None, options=None):
        self.counter = itertools.count()
        return [next(self.counter)], {}

    def step(self, action):
        return [next(self.counter)], 0.0, False, False, {}


class Drift(gymnasium.Env):
    """A point that ignores its actions, and wanders."""

    observation_space = action_space = spaces.Box(-10, 10, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], self.info

    def step(self, action):
        position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        self.info = {"x_position": position[0], "y_position": position[1]}
        return position, 0.0, False, False, self.info


class Beacon(gymnasium.Env):
    """Has the spaces of the point with a goal, and gives a reward of 1 at every step."""

    observation_space = spaces.Dict(
        {key: spaces.Box(-10, 10, (2,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        return dict.fromkeys(self.observation_space, np.zeros(2)), {}

    def step(self, action):
        return self.reset()[0], 1.0, False, False, {}


gymnasium.register("Drift-v0", Drift, max_episode_steps=10)
gymnasium.register("Beacon-v0", Beacon, max_episode_steps=6)
gymnasium.register("Unserializable-v0", UnserializableEnv)
gymnasium.register("Counter-v0", Counter)
gymnasium.register("Constant-v0", Constant, max_episode_steps=3)
gymnasium.register("Echo-v0", Echo)
gymnasium.register("NestedAction-v0", NestedActionEnv)
gymnasium.register("Recall-v0", Recall)
gymnasium.register("Spot-v0", Spot)
gymnasium.register("Line-v0", Line, max_episode_steps=12)
gymnasium.register("NonConforming-v0", NonConformingEnv)
