"""Equivalent workloads for Skillwire and the baselines: the same env, networks, batch size and number of updates."""

from types import ModuleType
from typing import Any

import attrs

WARMUP_STEPS = 1000
_PPO_EPOCHS = 10
_ANT_KWARGS = {"include_cfrc_ext_in_observation": False}


@attrs.frozen
class Workload:
    """One training configuration, from which each library's settings are derived."""

    algorithm: str
    """The name of the algorithm's class in SBX and Stable-Baselines3."""
    spec: str
    env_id: str
    width: int
    """The size of both hidden layers."""
    batch_size: int
    steps: int
    env_kwargs: dict[str, Any] = attrs.field(factory=dict)
    num_envs: int = 1
    is_vectorized: bool = False
    """Whether Skillwire steps one vector env. The baselines then do too, if Gymnasium has one for `env_id`."""
    updates_per_iteration: int = 1
    rollout_length: int = 128
    """PPO's number of steps in each env between updates."""
    timing_start_step: int = 1500
    """The env step at which timing starts. Every library has finished compiling by then."""

    def get_overrides(self) -> dict[str, Any]:
        """Return the overrides that configure `spec` for this workload."""
        params: dict[str, Any] = {"hidden": [self.width] * 2, "batch_size": self.batch_size, "lr": 3e-4}
        if self.algorithm == "PPO":
            params |= {"rollout_steps": self.rollout_length * self.num_envs, "epochs": _PPO_EPOCHS}
        else:
            updates_per_step = self.updates_per_iteration / self.num_envs
            params |= {"warmup_steps": WARMUP_STEPS, "updates_per_step": updates_per_step, "n_step": 1}
        return {
            "env": {
                "id": self.env_id,
                "kwargs": self.env_kwargs,
                "count": self.num_envs,
                "vectorized": self.is_vectorized,
            },
            "run": {"steps": self.steps, "eval_every": 0, "eval_episodes": 0, "log_every": self.timing_start_step},
            "params": params,
        }

    def make_baseline_model(self, library: ModuleType, seed: int = 0) -> Any:
        """Construct the model in `library` (`sbx` or `stable_baselines3`), with defaults for all other options."""
        import gymnasium
        from stable_baselines3 import HerReplayBuffer
        from stable_baselines3.common.env_util import make_vec_env

        from benchmarks.baseline_vec_env import ThinVecEnv

        env: Any
        if self.is_vectorized and gymnasium.spec(self.env_id).vector_entry_point:
            env = ThinVecEnv(gymnasium.make_vec(self.env_id, self.num_envs, "vector_entry_point", **self.env_kwargs))
        else:
            env = make_vec_env(lambda: gymnasium.make(self.env_id, **self.env_kwargs), self.num_envs)
        options: dict[str, Any] = {"batch_size": self.batch_size, "policy_kwargs": {"net_arch": [self.width] * 2}}
        if self.algorithm == "PPO":
            options |= {"n_steps": self.rollout_length, "n_epochs": _PPO_EPOCHS}
        else:
            options |= {"learning_starts": WARMUP_STEPS, "train_freq": 1, "gradient_steps": self.updates_per_iteration}
        policy = "MlpPolicy"
        if self.spec.startswith("her_"):
            policy = "MultiInputPolicy"
            options["replay_buffer_class"] = HerReplayBuffer
        return getattr(library, self.algorithm)(policy, env, seed=seed, **options)


WORKLOADS = {
    "sac_ant": Workload("SAC", "sac_pendulum", "Ant-v5", width=256, batch_size=256, steps=3000, env_kwargs=_ANT_KWARGS),
    "td3_cheetah": Workload("TD3", "td3_pendulum", "HalfCheetah-v5", width=256, batch_size=256, steps=3000),
    "her_maze": Workload(
        "SAC", "her_point_maze", "gymnasium_robotics:PointMaze_UMaze-v3", width=256, batch_size=256, steps=3000
    ),
    "sac_pendulum": Workload("SAC", "sac_pendulum", "Pendulum-v1", width=64, batch_size=64, steps=6000),
    "dqn_cartpole": Workload("DQN", "dqn_cartpole", "CartPole-v1", width=64, batch_size=64, steps=9000),
    "ppo_cartpole": Workload(
        "PPO",
        "ppo_cartpole",
        "CartPole-v1",
        width=64,
        batch_size=256,
        steps=61_440,
        num_envs=8,
        timing_start_step=10_240,
    ),
    "ppo_1024_cartpoles": Workload(
        "PPO",
        "ppo_cartpole",
        "CartPole-v1",
        width=64,
        batch_size=4096,
        steps=786_432,
        num_envs=1024,
        is_vectorized=True,
        rollout_length=32,
        timing_start_step=131_072,
    ),
    "sac_16_ants": Workload(
        "SAC",
        "sac_pendulum",
        "Ant-v5",
        width=256,
        batch_size=256,
        steps=6400,
        env_kwargs=_ANT_KWARGS,
        num_envs=16,
        is_vectorized=True,
        updates_per_iteration=4,
        timing_start_step=1600,
    ),
}
