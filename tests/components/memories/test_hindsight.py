import itertools
from abc import abstractmethod
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from components.envs.point_maze import PointMaze
from components.losses import NStepReturns
from components.memories import HindsightSampler, Replay
from tests.components.memories.helpers import array_library, numpy_only, sample_and_check  # noqa: F401


class RewardOnlyEnv(gymnasium.Env):
    """Has only `compute_reward`, which is 1 at the goal and 0 elsewhere, minus any `cost` in the info."""

    observation_space = spaces.Dict(desired_goal=spaces.Box(0, 9999, (1,)))

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(-1) - info.get("cost", 0.0)


class TerminatingEnv(RewardOnlyEnv):
    def compute_terminated(self, achieved, desired, info):
        return bool((achieved == desired).all())  # Not vectorized: a batch would give one incorrect result.


class AbstractTerminationEnv(RewardOnlyEnv):
    @abstractmethod
    def compute_terminated(self, achieved, desired, info):
        raise NotImplementedError


class UnbatchedRewardEnv(RewardOnlyEnv):
    def compute_reward(self, achieved, desired, info):
        return float(achieved[0] == desired[0]) - info["cost"]


class BatchOnlyRewardEnv(RewardOnlyEnv):
    def compute_reward(self, achieved, desired, infos):
        return (achieved == desired).all(axis=1) - np.array([info["cost"] for info in infos])


class Outcome(NamedTuple):
    achieved_goal: float
    desired_goal: float
    reward: float
    terminated: bool


def make_obs(achieved_goal, desired_goal):
    return {"achieved_goal": np.float32([achieved_goal]), "desired_goal": np.float32([desired_goal])}


def make_replay(*trajectories, desired_goal, end_flag="truncated", cost=None):
    """Record one episode for each trajectory, which is a list of achieved goals."""
    replay = Replay(capacity=9)
    extra_fields = {} if cost is None else {"info": {"cost": cost}}
    for trajectory in trajectories:
        for step, (position, next_position) in enumerate(itertools.pairwise(trajectory)):
            is_last = step == len(trajectory) - 2
            replay.append(
                obs=make_obs(position, desired_goal),
                next_obs=make_obs(next_position, desired_goal),
                reward=float(next_position == desired_goal) - (cost or 0),
                **extra_fields,
                **{end_flag: is_last},
            )
    return replay


def zip_tensors(*tensors):
    """Return tuples of the corresponding elements of `tensors`."""
    return zip(*(tensor.ravel().tolist() for tensor in tensors), strict=True)


def sample_outcomes(replay, env_class=RewardOnlyEnv, **options):
    """Return the distinct outcomes in a batch of 500 relabeled steps."""
    sampler = HindsightSampler(of=replay, make_env=env_class, share=1, **options)
    for _ in range(12):  # The first ten batches select the calling convention for the env's functions.
        window = sampler.sample(500)
    rows = zip_tensors(
        window["next_obs"]["achieved_goal"], window["obs"]["desired_goal"], window["reward"], window["terminated"]
    )
    return set(itertools.starmap(Outcome, rows))


@pytest.mark.parametrize(
    ("env_class", "terminates_at_goal"),
    [(TerminatingEnv, True), (RewardOnlyEnv, True), (AbstractTerminationEnv, True), (RewardOnlyEnv, False)],
)
def test_hindsight_terminates_at_goal_only_if_env_does(env_class, terminates_at_goal):
    end_flag = "terminated" if terminates_at_goal else "truncated"
    replay = make_replay([0, 1, 2, 3], desired_goal=3, end_flag=end_flag)
    expected = {
        Outcome(achieved, desired, reward=achieved == desired, terminated=terminates_at_goal and achieved == desired)
        for achieved, desired in itertools.product([1, 2, 3], repeat=2)
    }
    assert sample_outcomes(replay, env_class, strategy="episode") == expected


@pytest.mark.parametrize("env_class", [TerminatingEnv, RewardOnlyEnv])
def test_hindsight_keeps_termination_not_caused_by_goal(env_class):
    replay = make_replay([0, 1, 2], desired_goal=9, end_flag="terminated")
    outcomes = sample_outcomes(replay, env_class, strategy="episode")
    assert Outcome(2, 1, reward=0, terminated=True) in outcomes
    assert Outcome(1, 2, reward=0, terminated=False) in outcomes
    assert Outcome(2, 2, reward=1, terminated=True) in outcomes
    assert Outcome(2, 1, reward=0, terminated=False) not in outcomes


def test_hindsight_relabels_one_step_episode_as_success():
    assert sample_outcomes(make_replay([0, 1], desired_goal=7)) == {Outcome(1, 1, reward=1, terminated=False)}


@pytest.mark.parametrize(
    ("strategy", "expected_goals"),
    [("future", {203, 204, 205}), ("final", {205}), ("episode", {201, 202, 203, 204, 205})],
)
@pytest.mark.parametrize("prioritized", [False, True])
def test_hindsight_samples_goals_from_same_env_and_episode(strategy, expected_goals, prioritized):
    replay = Replay(capacity=15)
    sampler = HindsightSampler(of=replay, make_env=RewardOnlyEnv, share=1, strategy=strategy, prioritized=prioritized)
    for step in range(35):
        episode, episode_step = divmod(step, 10)
        # A position is `1000 * env_index + 100 * episode + episode_step`.
        position = np.float32([[0], [1000]]) + 100 * episode + episode_step
        obs = {"achieved_goal": position, "desired_goal": np.zeros_like(position)}
        next_obs = obs | {"achieved_goal": position + 1}
        replay.add(obs=obs, next_obs=next_obs, reward=np.zeros(2), truncated=episode_step == 9)

        checks_coverage = step == 24
        window = sampler.sample(4000 if checks_coverage else 50)
        achieved = window["next_obs"]["achieved_goal"].ravel().numpy()
        desired = window["next_obs"]["desired_goal"].ravel().numpy()
        is_current_episode = achieved % 1000 // 100 == episode
        max_goal_step = np.where(is_current_episode, episode_step + 1, 10)
        min_goal_step = {"future": achieved % 100, "final": max_goal_step, "episode": 1}[strategy]
        np.testing.assert_array_equal(desired // 100, achieved // 100)
        assert (desired % 100 >= min_goal_step).all()
        assert (desired % 100 <= max_goal_step).all()
        if checks_coverage:
            assert set(desired[achieved == 203]) == expected_goals


@pytest.mark.parametrize("env_class", [RewardOnlyEnv, UnbatchedRewardEnv, BatchOnlyRewardEnv])
def test_hindsight_passes_stored_info_in_any_calling_convention(env_class):
    replay = make_replay([0, 1, 2], desired_goal=7, cost=0.25)
    assert sample_outcomes(replay, env_class) == {
        Outcome(1, 1, reward=0.75, terminated=False),
        Outcome(1, 2, reward=-0.25, terminated=False),
        Outcome(2, 2, reward=0.75, terminated=False),
    }


@pytest.mark.parametrize(("share", "expected_next_goal"), [(0, 5), (1, 2)])
def test_hindsight_keeps_changed_goal_unless_relabeled(share, expected_next_goal):
    replay = Replay(capacity=9)
    replay.append(obs=make_obs(1, 2), next_obs=make_obs(2, 5), reward=1.0)
    window = HindsightSampler(of=replay, make_env=RewardOnlyEnv, share=share).sample(1)
    assert window["obs"]["desired_goal"].item() == 2
    assert window["next_obs"]["desired_goal"].item() == expected_next_goal
    assert window["reward"].item() == 1


def test_hindsight_window_has_one_goal_and_ends_on_reaching_it():
    replay = make_replay([0, 1, 2, 3, 4, 5], desired_goal=9)
    sampler = HindsightSampler(of=replay, make_env=TerminatingEnv, share=1, length=3, burn_in=1)
    window = sampler.cut(np.zeros(200, int), np.ones(200, int))
    batch = NStepReturns(gamma=0.5)(window)
    transitions = zip_tensors(
        batch["obs"]["desired_goal"], batch["next_obs"]["achieved_goal"], batch["reward"], batch["discount"]
    )
    assert set(transitions) == {(2, 2, 1, 0), (3, 3, 0.5, 0), (4, 4, 0.25, 0), (5, 4, 0, 0.125)}
    first_goals = window["obs"]["desired_goal"][:, :1]
    assert (window["obs"]["desired_goal"] == first_goals).all()
    assert (window["next_obs"]["desired_goal"] == first_goals).all()
    assert (window["before"]["obs"]["desired_goal"] == first_goals).all()


def test_hindsight_relabels_default_fraction_of_windows():
    sampler = HindsightSampler(of=make_replay([0, 1], desired_goal=7), make_env=RewardOnlyEnv)
    # The reward is 1 exactly where the step was relabeled.
    assert sampler.sample(5000)["reward"].mean().item() == pytest.approx(0.8, abs=0.02)


def test_hindsight_downweights_idle_episodes():
    replay = make_replay([0, 1, 2], [5, 5, 5], desired_goal=7)
    window = HindsightSampler(of=replay, make_env=RewardOnlyEnv, idle_weight=0.25).sample(5000)
    is_idle = window["obs"]["achieved_goal"] == 5
    assert is_idle.float().mean().item() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("strategy", ["final", "episode"])
def test_hindsight_takes_no_goal_from_discarded_record(strategy):
    replay = Replay(capacity=9)
    sampler = HindsightSampler(of=replay, make_env=RewardOnlyEnv, share=1, strategy=strategy)
    # A step that diverges to 99, and then the step in which a next-step autoreset env resets to 5.
    flags_by_step = [{}, {}, {"discard": True, "truncated": True}, {"discard": True}, {}]
    for (position, next_position), flags in zip(itertools.pairwise([0, 1, 2, 99, 5, 6]), flags_by_step, strict=True):
        replay.append(obs=make_obs(position, 7), next_obs=make_obs(next_position, 7), reward=0.0, **flags)
        window = sampler.sample(100)
    pairs = set(zip_tensors(window["next_obs"]["achieved_goal"], window["obs"]["desired_goal"]))
    assert pairs == {(1, 2), (2, 2), (6, 6)} | ({(1, 1), (2, 1)} if strategy == "episode" else set())


@numpy_only
def test_hindsight_calls_function_that_ignores_goals_once_per_batch():
    calls = []

    class ContinuingEnv(RewardOnlyEnv):
        def compute_terminated(self, achieved, desired, info):
            calls.append(None)
            return False

    sampler = HindsightSampler(of=make_replay([0, 1, 2], desired_goal=7), make_env=ContinuingEnv)
    for _ in range(11):
        calls.clear()
        window = sampler.sample(20)
    assert len(calls) == 1
    assert not window["terminated"].any()


def test_hindsight_infers_termination_that_subclass_adds_to_maze():
    class EpisodicMaze(PointMaze):
        """Its `step` would terminate at the goal, which the inherited `compute_terminated` does not state."""

    def make_maze_obs(x):
        return {"achieved_goal": np.float32([x, 0]), "desired_goal": np.float32([20, 0])}

    replay = Replay(capacity=9)
    replay.append(obs=make_maze_obs(0), next_obs=make_maze_obs(10), reward=-1.0)
    replay.append(obs=make_maze_obs(10), next_obs=make_maze_obs(20), reward=0.0, terminated=True)
    window = HindsightSampler(of=replay, make_env=EpisodicMaze, share=1).cut(np.zeros(50, int), np.zeros(50, int))
    assert set(zip_tensors(window["obs"]["desired_goal"][..., 0], window["terminated"])) == {(10, True), (20, False)}


def test_hindsight_rejects_stored_rewards_that_differ_from_built_in_env():
    replay = Replay(capacity=200)
    goals = np.zeros((100, 2), np.float32)
    obs = {"achieved_goal": goals, "desired_goal": goals + 1}
    replay.extend(obs=obs, next_obs=obs, reward=np.ones(100))
    with pytest.raises(ValueError, match="the stored rewards differ from the env's compute_reward on 100 of 100"):
        sample_and_check(HindsightSampler(of=replay, make_env=PointMaze))
