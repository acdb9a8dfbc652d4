"""User-defined components and an env, with state in every supported kind of attribute."""

import collections
import dataclasses
import random

import attrs
import gymnasium
import numpy as np
import torch
from torch import nn

from components import Component, component
from components.memories import Replay, WindowSampler
from components.networks import MLP
from components.optimizers import Adam
from components.preprocessors import RunningNormalizer


@dataclasses.dataclass
class Visit:
    total: float


@attrs.define
class VisitBonus:
    temperature: float = 1.0
    visits: collections.deque = attrs.field(factory=lambda: collections.deque(maxlen=3))
    counts: dict = attrs.field(factory=lambda: collections.defaultdict(int))
    drift: np.ndarray = attrs.field(factory=lambda: np.zeros(1))
    rng: random.Random = attrs.field(factory=lambda: random.Random(1))
    last_obs: object = None
    scale: float = attrs.field(init=False)

    def __attrs_post_init__(self):
        self.scale = 1 / self.temperature

    def record(self, obs):
        self.counts[int(obs[0, 0])] += 1
        self.drift += self.rng.random() + np.random.rand() + self.counts[0]
        self.visits.append(Visit(float(self.drift[0])))
        self.last_obs = obs.clone()

    def __call__(self, action):
        total = sum(visit.total for visit in self.visits) + (0 if self.last_obs is None else float(self.last_obs[0, 0]))
        return (action + self.scale * total / 10_000).clamp(-1, 1)


@component
class Features(Component):
    """A user-defined encoder that contains built-in parts."""

    input: gymnasium.Space

    def __attrs_post_init__(self):
        self.normalizer = RunningNormalizer(input=self.input)
        self.mlp = MLP(input=self.input, size=3, hidden=[4])
        self.linear = nn.Linear(3, 3)
        self.frequencies = np.random.rand(3).tolist()

    def forward(self, obs):
        return (self.linear(self.mlp(self.normalizer(obs))) * torch.tensor(self.frequencies)).sin()


@component
class CountingSampler(WindowSampler):
    def __attrs_post_init__(self):
        super().__attrs_post_init__()
        self.batch_count = 0

    def sample(self, batch_size: int, *, step=None):
        self.batch_count += 1
        batch = super().sample(batch_size, step=step)
        return batch | {"reward": batch["reward"] + self.batch_count}


@component
class DampedAdam(Adam):
    def minimize(self, *losses, step=None):
        super().minimize(*(loss / 2 for loss in losses), step=step)


@component
class RewardHistory:
    """Contains a built-in replay."""

    traceable = False

    def __attrs_post_init__(self):
        self.replay = Replay(capacity=8)

    def add(self, reward):
        self.replay.add(reward=reward)
        return self.replay.contents()["reward"].mean()


class RandomWalk(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-99, 99, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.zeros(2)
        self.position = self.state[:1]
        return self.position, {}

    def step(self, action):
        self.state += self.np_random.normal() + action
        return self.position, float(self.state[1]), False, False, {}


gymnasium.register("RandomWalk-v0", RandomWalk, max_episode_steps=7)
