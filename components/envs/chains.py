"""Chains of six states with a small reward near the start and a large one far from it (Kulkarni et al. 2016)."""

from typing import Any

import gymnasium
from gymnasium import spaces

from components.envs.batched import Array
from components.envs.tabular import BatchedTabularEnv

LEFT = 0
RIGHT = 1
_START_STATE = 1
_LAST_STATE = 5


class Chain(gymnasium.Env):
    """An episode starts in state 1 and terminates in state 0, with a reward of 1 if it visited state 5 and 0.01 if not.

    The observation is the index of the state, so it does not show whether state 5 was visited. With probability `slip`,
    a move to the right goes left. With `ends_on_right`, state 5 is terminal too. In the states `swapped`, the two
    actions have the opposite effects.
    """

    def __init__(self, slip: float = 0.0, ends_on_right: bool = False, swapped: tuple[int, ...] = ()) -> None:
        self.slip = slip
        self.ends_on_right = ends_on_right
        self.swapped = swapped
        self.observation_space = spaces.Discrete(_LAST_STATE + 1)
        self.action_space = spaces.Discrete(2)
        self.state = _START_STATE
        self.visited_last = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state = _START_STATE
        self.visited_last = False
        return self.state, {"is_success": False}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        attempts_right = (action == RIGHT) != (self.state in self.swapped)
        if attempts_right and self.np_random.random() >= self.slip:
            self.state = min(self.state + 1, _LAST_STATE)
        else:
            self.state -= 1
        self.visited_last |= self.state == _LAST_STATE

        terminated = self.state == 0 or (self.ends_on_right and self.state == _LAST_STATE)
        reward = (1.0 if self.visited_last else 0.01) * terminated
        return self.state, reward, terminated, False, {"is_success": terminated and self.visited_last}


class BatchedChain(BatchedTabularEnv[Chain]):
    """A batch of `Chain` envs. Outcome 1 is a step in which a move to the right slips."""

    def __init__(self, num_envs: int, **options: Any) -> None:
        super().__init__(Chain, ("state", "visited_last"), num_envs, **options)

    def list_outcome_envs(self) -> list[Chain]:
        return [Chain(slip, self.single_env.ends_on_right, self.single_env.swapped) for slip in (0.0, 1.0)]

    def sample_outcomes(self) -> Array:
        has_slipped = self.sample_uniform(0.0, 1.0, (self.num_envs,)) < self.single_env.slip
        return self.to_array(has_slipped, self.xp.int64)
