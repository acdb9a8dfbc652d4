"""Training, evaluation, resuming and a loaded policy agree under every wrapper that Gymnasium ships."""

import importlib.util

import attrs
import gymnasium
import numpy as np
import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from graphs.inference.checkpoint_evaluation import CheckpointEvaluator
from graphs.seeding import EVALUATION_STREAM
from tests.graphs.envs.helpers import USER_MODULE, make_spec, train_spec
from tests.graphs.specs import make_event
from tests.helpers import get_spec_error_message, read_metrics

NEGATE = f"{USER_MODULE}:negate"
IMAGE = {"kind": "image"}
RENDERED = {"render_mode": "rgb_array"}
SUPPORTED = {
    "AddRenderObservation": ({"render_only": False}, RENDERED),
    "AddWhiteNoise": ({"probability_of_noise_per_pixel": 0.5}, RENDERED),
    "Autoreset": ({}, {}),
    "ClipAction": ({}, {}),
    "ClipReward": ({"min_reward": 0, "max_reward": 0.5}, {}),
    "DelayObservation": ({"delay": 2}, {}),
    "DiscretizeAction": ({"bins": [2, 3]}, {}),
    "DiscretizeObservation": ({"bins": [2, 3, 2, 2]}, {}),
    "DtypeObservation": ({"dtype": "float64"}, {}),
    "FilterObservation": ({"filter_keys": ["first"]}, {"kind": "dict"}),
    "FlattenObservation": ({}, {"kind": "dict"}),
    "FrameStackObservation": ({"stack_size": 3, "padding_type": [6, 6, 6, 6]}, {}),
    "GrayscaleObservation": ({}, IMAGE),
    "HumanRendering": ({}, RENDERED),
    "MaxAndSkipObservation": ({"skip": 2}, {}),
    "NormalizeObservation": ({}, {}),
    "NormalizeReward": ({}, {}),
    "ObstructView": ({"obstructed_pixels_ratio": 0.5, "obstruction_width": 1}, RENDERED),
    "OrderEnforcing": ({}, {}),
    "PassiveEnvChecker": ({}, {}),
    "RecordEpisodeStatistics": ({}, {}),
    "RecordVideo": ({"video_folder": "videos"}, RENDERED),
    "RenderCollection": ({}, RENDERED),
    "RepeatAction": ({"num_repeats": 2}, {}),
    "RescaleAction": ({"min_action": [-2, -3], "max_action": [2, 1]}, {}),
    "RescaleObservation": ({"min_obs": [0, 0, 0, 0], "max_obs": [1, 2, 3, 4]}, {}),
    "ReshapeObservation": ({"shape": [2, 2]}, {}),
    "ResizeObservation": ({"shape": [2, 3]}, IMAGE),
    "StickyAction": ({"repeat_action_probability": 0.5, "repeat_action_duration": [1, 2]}, {}),
    "TimeAwareObservation": ({}, {}),
    "TimeLimit": ({"max_episode_steps": 4}, {}),
    "TransformAction": ({"func": NEGATE, "action_space": None}, {}),
    "TransformObservation": ({"func": NEGATE, "observation_space": None}, {}),
    "TransformReward": ({"func": NEGATE}, {}),
}
"""For each wrapper, its options and the kwargs of the env."""
REQUIRED_MODULES = {"HumanRendering": "pygame", "RecordVideo": "moviepy", "ResizeObservation": "cv2"}
INAPPLICABLE = ("ArrayConversion", "AtariPreprocessing", "JaxToNumpy", "JaxToTorch", "NumpyToTorch")
"""These need an Atari env, or convert to or from arrays other than NumPy's."""


def make_wrapper_spec(name, steps):
    options, kwargs = SUPPORTED.get(name, ({}, {}))
    sections = {
        "components": {
            "policy": {"type": "Summarize", "space": "$env.action_space"},
            "memory": {"type": "Replay", "capacity": 50},
        },
        "events": {"store": make_event("step", "memory.add(obs=obs, action=action, reward=reward, next_obs=next_obs)")},
    }
    act = ["action = policy(obs)", "return action"]
    return make_spec("Gradient", steps, 1, act, sections, wrappers=[{"type": name, **options}], kwargs=kwargs)


def run_episode(policy, env, seed):
    """Return the observations of an episode, and the sum of the rewards that the unwrapped env gave."""
    rewards = []
    step = env.unwrapped.step

    def record_step(action):
        result = step(action)
        rewards.append(result[1])
        return result

    env.unwrapped.step = record_step
    observations = [env.reset(seed=seed)[0]]
    is_truncated = False
    while not is_truncated:
        obs, _, _, is_truncated, _ = env.step(policy(observations[-1]))
        observations.append(obs)
    return observations, sum(rewards)


def test_every_gymnasium_wrapper_is_listed():
    assert set(gymnasium.wrappers.__all__) - {"vector"} == {*SUPPORTED, *INAPPLICABLE}


@pytest.mark.parametrize("name", INAPPLICABLE)
def test_inapplicable_wrapper_is_rejected_with_reason(name):
    message = get_spec_error_message(make_wrapper_spec(name, 8))
    assert any(reason in message for reason in (f"the wrapper '{name}': ", "cannot be used: "))


@pytest.mark.parametrize("name", SUPPORTED)
def test_wrapper_agrees_in_training_evaluation_resume_and_loaded_policy(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("graphs.reporting.html_report.write_report", lambda _: None)
    if name in REQUIRED_MODULES and not importlib.util.find_spec(REQUIRED_MODULES[name]):
        assert "install" in get_spec_error_message(make_wrapper_spec(name, 8))
        return

    run = train_spec(make_wrapper_spec(name, 24))
    resumed = graphs.resume(train_spec(make_wrapper_spec(name, 11)), 24, quiet=True)
    assert get_run_outcome(resumed.folder)["replay"] == get_run_outcome(run.folder)["replay"]
    assert resumed.summary["evaluation"] == run.summary["evaluation"]

    # The env's own reward is at least 1 a step. The clipped and the negated rewards are less.
    metrics = read_metrics(run)[-1]
    assert metrics["episode/length"] == metrics["eval/length_mean"]
    assert metrics["episode/return"] >= metrics["episode/length"]

    seed_key = (0, EVALUATION_STREAM, 24)
    evaluator = CheckpointEvaluator(run).evaluator
    episodes = attrs.evolve(evaluator, seed_key=seed_key).run_episodes(1)
    assert episodes.reward[0].sum() == metrics["eval/return_mean"]

    policy = graphs.load_policy(run)
    with policy.make_env() as env:
        seed = int(np.random.SeedSequence(seed_key).generate_state(1)[0])
        observations, episode_return = run_episode(policy, env, seed)
    assert len(observations) == metrics["eval/length_mean"] + 1
    assert episode_return == pytest.approx(metrics["eval/return_mean"])
