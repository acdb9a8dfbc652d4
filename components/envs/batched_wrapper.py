"""The base class of the wrappers of a `BatchedEnv`."""

import gymnasium
import numpy as np

from components.envs.batched import Array, BatchedEnv, BatchedStep, Info
from components.trees import Tree


class BatchedWrapper(BatchedEnv):
    """Forwards the methods that a `BatchedEnv` implements to `env`, whose generators and step counts it shares.

    The wrapper's `reset` and `step` replace those of `env`, so resets and CUDA graphs cover both layers at once.
    """

    def __init__(self, env: BatchedEnv, observation_space: gymnasium.Space) -> None:
        self.env = env
        super().__init__(
            env.num_envs,
            observation_space,
            env.single_action_space,
            max_episode_steps=env.max_episode_steps,
            device=env.device,
            autoreset_mode=env.autoreset_mode,
        )
        self.spec = env.spec
        self.generator = env.generator
        self.elapsed_steps = env.elapsed_steps
        self.is_done = env.is_done

    @property
    def np_random(self) -> np.random.Generator:
        """The NumPy generator of `env`."""
        return self.env.np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self.env.np_random = value

    def seed_generators(self, seed: int) -> None:
        self.env.seed_generators(seed)

    def reset_envs(self, mask: Array) -> None:
        self.env.reset_envs(mask)

    def start_step(self, actions: Tree) -> None:
        self.env.start_step(actions)

    def launch_simulation(self) -> None:
        self.env.launch_simulation()

    def wait_for_simulation(self) -> None:
        self.env.wait_for_simulation()

    def finish_step(self) -> BatchedStep:
        return self.env.finish_step()

    def observe(self) -> tuple[Tree, Info]:
        return self.env.observe()

    def get_state_arrays(self) -> dict[str, Array]:
        return self.env.get_state_arrays()

    def refresh_derived_state(self) -> None:
        self.env.refresh_derived_state()

    def check_errors(self) -> None:
        self.env.check_errors()

    def close_extras(self) -> None:
        self.env.close()
