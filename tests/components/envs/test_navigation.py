import gymnasium
import numpy as np
import pytest

from components.envs import Navigation
from tests.mujoco_batches import make_batch, run_steps, sample_actions, select_env, to_numpy

GOAL_OPTIONS = [{"distance": 10}, {"side": 20}]


def make_env(**options):
    return Navigation(gymnasium.make("skillwire/Point-v0", side=40), **options)


def sample_goals(env):
    return np.array([env.reset(seed=seed)[0]["desired_goal"] for seed in range(200)])


def test_navigation_samples_goals_at_distance():
    goals = sample_goals(make_env(distance=10))
    np.testing.assert_allclose(np.linalg.norm(goals, axis=1), 10, rtol=1e-5)


@pytest.mark.parametrize("options", GOAL_OPTIONS)
def test_navigation_goals_span_both_axes(options):
    goals = sample_goals(make_env(**options))
    assert np.abs(goals).max() <= 10
    assert goals.min(0).max() < -9
    assert goals.max(0).min() > 9


@pytest.mark.parametrize("options", GOAL_OPTIONS)
def test_navigation_rewards_and_terminates_only_within_radius(options):
    env = make_env(**options)
    obs, _ = env.reset(seed=199)
    terminated = False
    while not terminated:
        obs, reward, terminated, truncated, info = env.step(obs["desired_goal"] - obs["achieved_goal"])
        is_within_radius = np.linalg.norm(obs["desired_goal"] - obs["observation"]) < 1.5
        assert reward == is_within_radius
        assert terminated == is_within_radius
        assert info["is_success"] == is_within_radius
        assert not truncated


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, "exactly one of 'distance' and 'side'"),
        ({"distance": 1, "side": 1}, "exactly one of 'distance' and 'side'"),
        ({"distance": 0}, "'distance' must be positive, not 0"),
        ({"side": 1, "radius": -1}, "'radius' must be positive, not -1"),
    ],
)
def test_navigation_rejects_invalid_options(options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        make_env(**options)


def test_navigation_rejects_env_without_position():
    with pytest.raises(ValueError, match="has no 'x_position'"):
        Navigation(gymnasium.make("Pendulum-v1"), distance=1)


@pytest.mark.parametrize("options", GOAL_OPTIONS)
@pytest.mark.parametrize("device", [None, "cpu"])
def test_batched_navigation_follows_single_wrapper(options, device):
    batch = Navigation.batched(make_batch("Point", 4, side=40, device=device), **options)
    obs, _ = to_numpy(batch.reset(seed=0))
    envs = [make_env(**options) for _ in range(4)]
    assert batch.single_observation_space == envs[0].observation_space
    is_done = np.zeros(4, bool)
    for env, goal in zip(envs, obs["desired_goal"], strict=True):
        env.reset(seed=0)
        env.goal = goal
    success_count = 0
    for _ in range(40):
        actions = obs["desired_goal"] - obs["achieved_goal"]
        [step] = run_steps(batch, [actions])
        obs, _, terminated, truncated, info = step
        for index, env in enumerate(envs):
            if is_done[index]:
                assert not info["is_success"][index]
                assert not np.array_equal(obs["desired_goal"][index], env.goal)
                env.reset()
                env.goal = obs["desired_goal"][index]
            else:
                np.testing.assert_equal(select_env(step, index), env.step(actions[index]))
        is_done = terminated | truncated
        success_count += terminated.sum()
    assert success_count >= 4


def test_batched_navigation_samples_same_goal_as_single_wrapper_on_ant():
    batch = Navigation.batched(make_batch("Ant", 1), distance=10)
    obs, _ = select_env(batch.reset(seed=7), 0)
    expected_obs, _ = Navigation(gymnasium.make("Ant-v5"), distance=10).reset(seed=7)
    np.testing.assert_equal(obs, expected_obs)


def test_batched_navigation_resumes_bit_for_bit():
    options = {"max_episode_steps": 4, "randomize": {"body_mass": {"scale": [0.5, 2]}}}
    original, resumed = (Navigation.batched(make_batch("Robot", 2, **options), distance=3) for _ in range(2))
    original.reset(seed=0)
    actions = sample_actions(original, 7)
    run_steps(original, actions)
    resumed.load_state_dict(original.state_dict())
    np.testing.assert_equal(run_steps(resumed, actions), run_steps(original, actions))
    resumed.close()
    assert resumed.env.closed
