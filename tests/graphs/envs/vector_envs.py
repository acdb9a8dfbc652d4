"""Vector envs as users write them. Env `i` counts from 1 to `i + 3`, so every transition can be checked by hand."""

import gymnasium
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper


class Count(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-99, 99, (1,))

    def __init__(self, length=3):
        self.length = length
        self.count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 1
        return np.array([1], np.float32), {"count": 1}

    def step(self, action):
        self.count += 1
        is_last = self.count == self.length
        info = {"count": self.count, "is_success": self.count == 3}
        is_odd = bool(self.length % 2)
        return np.array([self.count], np.float32), 10.0, is_last and is_odd, is_last and not is_odd, info


def make_sync_env(num_envs, mode="NextStep", **_):
    env_factories = [lambda index=index: Count(index + 3) for index in range(num_envs)]
    return SyncVectorEnv(env_factories, autoreset_mode=AutoresetMode(mode))


def make_bit_flip_env(num_envs):
    env_factories = [lambda: gymnasium.make("skillwire/BitFlip-v0", bits=4)] * num_envs
    return SyncVectorEnv(env_factories, autoreset_mode=AutoresetMode.SAME_STEP)


class TensorCount(VectorEnv):
    """A simulator that reuses its tensors, and gives the final observations as a whole batch under `final_key`."""

    single_observation_space = single_action_space = Count.observation_space

    def __init__(self, num_envs, mode="SameStep", final_key="final_obs", nan_at=None, applies_mask=True):
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode(mode)} if mode else {}
        self.mode = mode
        self.final_key = final_key
        self.nan_at = nan_at
        self.applies_mask = applies_mask
        self.lengths = torch.arange(num_envs) + 3
        self.counts = torch.ones(num_envs, 1)
        self.was_last = torch.zeros(num_envs, dtype=torch.bool)

    def reset(self, *, seed=None, options=None):
        mask = options["reset_mask"] if options and self.applies_mask else torch.ones_like(self.was_last)
        self.counts.masked_fill_(mask[:, None], 1)
        self.was_last &= ~mask
        return self.counts, {"count": self.counts[:, 0]}

    def step(self, actions):
        assert isinstance(actions, torch.Tensor)
        self.counts += 1
        if self.mode == "NextStep":
            self.counts.masked_fill_(self.was_last[:, None], 1)
        counts = self.counts[:, 0].clone()
        is_last = self.was_last = counts == self.lengths
        is_odd = self.lengths % 2 == 1
        info = {"count": counts, "is_success": counts == 3}
        if self.mode == "SameStep":
            self.counts.masked_fill_(is_last[:, None], 1)
            info = {"count": self.counts[:, 0], "final_info": info, self.final_key: counts[:, None]}
        reward = torch.where(counts == (self.nan_at or -1), torch.nan, 10.0)
        return self.counts, reward, is_last & is_odd, is_last & ~is_odd, info


class SubtractMinimum(VectorWrapper):
    """It learns `minimum`, and keeps a row of `step_counts` for each env."""

    def __init__(self, env):
        super().__init__(env)
        self.minimum = np.full(1, 50.0)
        self.step_counts = np.zeros(env.num_envs)

    def step(self, actions):
        obs, *result = self.env.step(actions)
        self.step_counts = self.step_counts + np.ones(self.num_envs)
        self.minimum = np.minimum(self.minimum, obs.min(0))
        return obs - self.minimum, *result


gymnasium.register("SyncCount-v0", vector_entry_point=make_sync_env)
gymnasium.register("TensorCount-v0", vector_entry_point=TensorCount)
gymnasium.register("SyncBitFlip-v0", vector_entry_point=make_bit_flip_env)
gymnasium.register("SingleCount-v0", Count)
