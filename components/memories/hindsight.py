"""Hindsight experience replay (Andrychowicz et al. 2017)."""

import math
from collections.abc import Callable, Mapping
from typing import ClassVar, Literal

import attrs
import gymnasium
import numpy as np
from torch import Tensor

from components.base import component, unit_interval
from components.batches import Steps, Window
from components.memories.arrays import (
    Array,
    assign_where,
    find_true_indices,
    gather_rows,
    keep_true_prefix,
    make_range,
    may_have_true,
    pad_with_last_valid,
    sample_uniform_where,
    to_integers,
)
from components.memories.episodes import EpisodeIndex, Episodes, list_episode_rows, scan_episodes
from components.memories.goal_records import (
    check_stored_rewards,
    detect_goal_changes,
    get_info,
    get_original_goals,
    validate_goal_observation,
)
from components.memories.goal_reward import GoalRewardFunction
from components.memories.storage import to_indices
from components.memories.windows import WindowSampler
from components.protocols import StagedCall, StateDict
from components.trees import Tree, map_tree

# With `idle_weight`, each round of rejection sampling on the host takes this many candidates for each requested start.
_CANDIDATES_PER_SAMPLE = 8
# Stored rewards are compared with `compute_reward` in blocks of this many time steps, which amortizes the cost.
_REWARD_CHECK_STEPS = 100


@component
class HindsightSampler(WindowSampler):
    """Samples windows and relabels them with goals that their episodes achieved (HER, Andrychowicz et al. 2017).

    The replay must store `obs` and `next_obs` with `achieved_goal` and `desired_goal`, `reward`, and `info` if the
    env's functions read it. Those functions recompute the rewards and terminations. A relabeled window has one goal
    throughout, and ends where that goal would have terminated the episode. Stored rewards that differ
    systematically from `compute_reward` are an error.
    """

    state_attributes: ClassVar[tuple[str, ...]] = (
        *WindowSampler.state_attributes,
        "_goal_reward",
        "_indexed_until_step",
        "_episode_index",
        "_has_goal_changed",
    )

    make_env: Callable[[], gymnasium.Env]
    """A factory for an env that has `compute_reward`: `$env.make`."""
    strategy: Literal["future", "final", "episode"] = "future"
    """Take the goal from this step or a later one, from the episode's last stored step, or from any of its steps."""
    share: float = attrs.field(default=0.8, validator=unit_interval)
    """The probability that a window is relabeled."""
    idle_weight: float = attrs.field(default=1.0, validator=[attrs.validators.ge(0.01), attrs.validators.le(1)])
    """The relative sampling weight of episodes that end at the achieved goal with which they began.

    If the agent rarely moves its object, nearly all episodes are of this type, and relabeling them teaches nothing.
    """

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.prioritized and self.idle_weight < 1:
            raise ValueError("'idle_weight' and 'prioritized' both set the sampling probabilities; use only one")
        # The reward function and the episode index are created on first use, because the replay allocates lazily.
        self._goal_reward: GoalRewardFunction | None = None
        self._indexed_until_step = 0
        # Only a replay on the host has an index. For each of its rows in a finished episode, `_has_goal_changed` has
        # whether the episode's achieved goal changed, if `idle_weight` is below 1.
        self._episode_index: EpisodeIndex | None = None
        self._has_goal_changed = np.zeros(0, bool)

    def state_dict(self) -> StateDict:
        """Return the RNG state, the priorities, the episode index and what was inferred about the env's functions."""
        index = self._episode_index or EpisodeIndex(np.zeros((0, 2), np.int64), np.zeros(0, np.int64))
        return super().state_dict() | {
            "goal_reward": None if self._goal_reward is None else self._goal_reward.state_dict(),
            "indexed_until_step": self._indexed_until_step,
            "episode_bounds": index.bounds,
            "has_goal_changed": self._has_goal_changed,
            "episode_start_steps": index.start_steps,
        }

    def load_state_dict(self, state: StateDict) -> None:
        """Restore the result of `state_dict`. This calls `make_env` if the saved sampler had been used."""
        super().load_state_dict(state)
        self._goal_reward = None
        if state["goal_reward"] is not None:
            self._goal_reward = GoalRewardFunction(self.make_env())
            self._goal_reward.load_state_dict(state["goal_reward"])
        self._indexed_until_step = state["indexed_until_step"]
        self._episode_index = None
        self._has_goal_changed = np.zeros(0, bool)
        if self.of.device is None and len(state["episode_bounds"]):
            self._episode_index = EpisodeIndex(state["episode_bounds"], state["episode_start_steps"])
            self._has_goal_changed = state["has_goal_changed"]

    def draw_uniformly(self, count: int) -> tuple[Array, Array]:
        """Sample `count` valid starts, uniformly apart from `idle_weight`. Return their env indices and time steps."""
        if self.idle_weight == 1:
            return super().draw_uniformly(count)
        self._prepare_sampling()
        if self.of.device is not None:
            # One round of rejection sampling, which accepts fewer than `count` with a probability below 1e-14.
            candidate_count = math.ceil((count + 8 * math.sqrt(count) + 32) / self.idle_weight)
            env_indices, steps = super().draw_uniformly(candidate_count)
            indices = find_true_indices(self._accept_starts(env_indices, steps), make_range(count, steps))
            return env_indices[indices], steps[indices]
        # Rejection sampling. Both `accepted` and `candidates` stack env indices on time steps.
        accepted = np.zeros((2, 0), np.int64)
        while accepted.shape[1] < count:
            candidates = np.stack(super().draw_uniformly(_CANDIDATES_PER_SAMPLE * count))
            accepted = np.hstack([accepted, candidates[:, self._accept_starts(*candidates)]])
        return accepted[0, :count], accepted[1, :count]

    def cut(self, slot: Array, start: Array) -> Window:
        """Gather the windows that begin at the env indices `slot` and the time steps `start`, and relabel some."""
        self._prepare_sampling()
        slot, start = to_indices(self.of, slot), to_indices(self.of, start)
        rows, valid = self._get_window_rows(slot, start)
        is_relabeled = self._get_rng().random(len(slot)) < self.share
        if not self.share or not may_have_true(is_relabeled):
            return self._gather_window(slot, start, rows, valid)

        # Shapes are fixed, so every window gets a goal. Only the relabeled ones use it.
        goal_rows = self.of.rows(slot, self._sample_goal_steps(slot, start, is_relabeled))
        goals = self.of.take("next_obs", goal_rows, "achieved_goal")
        rewards, terminated = self._compute_outcomes(rows, goals, is_relabeled)
        if self.length > 1 and may_have_true(terminated):
            # End each relabeled window at its first termination.
            valid[:, 1:] &= keep_true_prefix(~(terminated[:, :-1] & is_relabeled[:, None]))
            rows = pad_with_last_valid(rows, valid)
            rewards = pad_with_last_valid(rewards, valid)
            terminated = pad_with_last_valid(terminated, valid)

        window = self._gather_window(slot, start, rows, valid)
        assign_where(window["reward"], is_relabeled, rewards)
        assign_where(window["terminated"], is_relabeled, terminated)

        def replace_goal(desired_goal: Tensor, goal: Array) -> None:
            # Broadcast over the time axis, and over the frame axis if there is one.
            broadcast_axes = [1] * (desired_goal.ndim - goal.ndim)
            assign_where(desired_goal, is_relabeled, goal.reshape(len(goal), *broadcast_axes, *goal.shape[1:]))

        sequences: tuple[Steps, ...] = (window, window["before"]) if self.burn_in else (window,)
        for sequence in sequences:
            map_tree(replace_goal, sequence["obs"]["desired_goal"], goals)
            map_tree(replace_goal, sequence["next_obs"]["desired_goal"], goals)
        return window

    def get_staged_calls(self) -> Mapping[str, StagedCall]:
        """Return the calls of `Sampler`, without `sample` if the env's functions need NumPy arrays."""
        calls = dict(super().get_staged_calls())
        if calls and not self._get_goal_reward().supports_tensors:
            del calls["sample"]
        return calls

    def check_errors(self) -> None:
        """Raise the errors of `Sampler`, and on a device check the rewards that were stored since the last call."""
        super().check_errors()
        if self.of.device is not None and self._goal_reward is not None:
            self._process_new_records()

    def _get_goal_reward(self) -> GoalRewardFunction:
        if self._goal_reward is None:
            validate_goal_observation(self.of.field("obs"))
            self._goal_reward = GoalRewardFunction(self.make_env())
        return self._goal_reward

    def _prepare_sampling(self) -> None:
        """Process new records, unless sampling must not synchronize. `check_errors` then does so."""
        goal_reward = self._get_goal_reward()
        if self.of.device is None or not goal_reward.supports_tensors:
            self._process_new_records()

    def _accept_starts(self, env_indices: Array, steps: Array) -> Array:
        """Accept each start with the probability `idle_weight`, or always if its finished episode changed the goal."""
        replay = self.of
        if self._episode_index is not None:
            is_finished = steps < self._episode_index.start_steps[env_indices]
            has_goal_changed = self._has_goal_changed[replay.rows(env_indices, steps)]
        else:
            episodes = scan_episodes(replay, env_indices, steps)
            _, write_step = replay.step_bounds
            last_rows = replay.rows(env_indices, episodes.last_steps)
            is_finished = (episodes.last_steps < write_step - 1) | replay.terminated[last_rows]
            is_finished |= replay.truncated[last_rows]
            has_goal_changed = detect_goal_changes(replay, self._get_goal_reward(), episodes)
        return (has_goal_changed & is_finished) | (self._get_rng().random(len(steps)) < self.idle_weight)

    def _find_episodes(self, env_indices: Array, steps: Array) -> Episodes:
        if self._episode_index is None:
            return scan_episodes(self.of, env_indices, steps)
        return self._episode_index.find(self.of, env_indices, steps)

    def _sample_goal_steps(self, env_indices: Array, start_steps: Array, is_relabeled: Array) -> Array:
        """Sample, by `strategy`, the time step whose achieved goal becomes each relabeled window's goal."""
        episodes = self._find_episodes(env_indices, start_steps)
        if self.strategy == "final":
            return episodes.last_steps
        first_steps = episodes.first_steps if self.strategy == "episode" else start_steps
        fractions = sample_uniform_where(self._get_rng(), is_relabeled)
        return first_steps + to_integers(fractions * (episodes.last_steps - first_steps + 1))

    def _compute_outcomes(self, rows: Array, goals: Tree, is_relabeled: Array) -> tuple[Array, Array]:
        """Return the rewards and terminations of `rows`, all `[batch, length]`, under `goals`, `[batch, ...]`.

        They are unspecified outside the `[batch]` mask `is_relabeled`.
        """
        replay = self.of
        goal_reward = self._get_goal_reward()
        flat_rows = rows.ravel()
        if self.length > 1:
            window_indices = make_range(len(flat_rows), rows) // self.length
            goals, is_relabeled = gather_rows((goals, is_relabeled), window_indices)
        achieved_goals = replay.take("next_obs", flat_rows, "achieved_goal")
        info = get_info(replay, flat_rows)
        rewards, terminated = goal_reward(achieved_goals, goals, info, is_relabeled)
        is_terminal = gather_rows(replay.terminated, flat_rows) & is_relabeled
        if may_have_true(is_terminal):
            # A termination that the original goal did not cause, such as a fall, occurs under any goal.
            original_goals = replay.take("obs", flat_rows, "desired_goal")
            _, is_caused_by_goal = goal_reward(achieved_goals, original_goals, info, is_terminal)
            terminated = terminated | (is_terminal & ~is_caused_by_goal)
        return rewards.reshape(rows.shape), terminated.reshape(rows.shape)

    def _process_new_records(self) -> None:
        """Check the rewards of the records added since the last call, index them, and learn from their terminations."""
        replay = self.of
        goal_reward = self._get_goal_reward()
        if replay.device is None and self._episode_index is None:
            row_count = replay.num_envs * replay.steps_per_env
            self._episode_index = EpisodeIndex(np.zeros((row_count, 2), np.int64), np.zeros(replay.num_envs, np.int64))
            self._has_goal_changed = np.zeros(row_count, bool)
            self._indexed_until_step = 0
        new_steps = range(max(self._indexed_until_step, replay.oldest_step), replay.write_step)
        if not new_steps:
            return

        if self.share and new_steps.start // _REWARD_CHECK_STEPS < new_steps.stop // _REWARD_CHECK_STEPS:
            block_start = new_steps.start - new_steps.start % _REWARD_CHECK_STEPS
            check_stored_rewards(replay, goal_reward, range(max(block_start, replay.oldest_step), new_steps.stop))
        episodes = None if self._episode_index is None else self._episode_index.add_steps(replay, new_steps)
        if episodes is not None and self.idle_weight < 1:
            rows, episode_indices = list_episode_rows(replay, episodes)
            self._has_goal_changed[rows] = detect_goal_changes(replay, goal_reward, episodes)[episode_indices]
        if goal_reward.infers_termination:
            rows = replay.rows_at(new_steps)
            rows = rows[~replay.discarded[rows]]
            if len(rows):
                goal_reward.update_termination_threshold(*get_original_goals(replay, rows), replay.terminated[rows])
        self._indexed_until_step = replay.write_step
