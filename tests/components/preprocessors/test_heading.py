import gymnasium
import mujoco
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from scipy.spatial.transform import Rotation

import graphs
import runner
from components.preprocessors import HeadingFrame
from graphs.training.train import check_spec
from tests.helpers import train

ANT_SPACE = spaces.Box(-np.inf, np.inf, (29,))
ANT_HEADING = [3, 4, 5, 6, 15, 16]
PLANE = spaces.Box(-1, 1, (2,))


def make_frame(**options):
    defaults = {"input": ANT_SPACE, "skill": PLANE, "heading": ANT_HEADING, "position": [0, 1], "drop": [0, 1]}
    return HeadingFrame(**defaults | options)


def make_window(obs, next_obs, skill):
    return {"obs": obs, "next_obs": next_obs, "skill": skill, "valid": torch.ones(obs.shape[:2], dtype=torch.bool)}


def test_heading_frame_matches_scipy():
    obs = torch.randn(50, 29, generator=torch.Generator().manual_seed(0))
    rotation = Rotation.from_quat(obs[:, 3:7].numpy(), scalar_first=True)
    yaw = Rotation.from_euler("z", rotation.as_euler("ZYX")[:, :1])
    local = make_frame()(obs).numpy()
    np.testing.assert_array_equal(local[:, :21], obs[:, [2, *range(7, 15), *range(17, 29)]])
    np.testing.assert_allclose(local[:, 21:24], rotation.inv().apply([0, 0, 1]), atol=1e-5)
    np.testing.assert_allclose(local[:, 24:], yaw.inv().apply(obs[:, 15:18].numpy())[:, :2], atol=1e-4)


def test_policy_inputs_are_invariant_to_random_rotation():
    torch.manual_seed(0)
    frame = make_frame()
    window = make_window(torch.randn(20, 3, 29), torch.randn(20, 3, 29), torch.randn(20, 3, 2))
    rotated = frame.rotate_randomly(window)
    assert (rotated["skill"] - window["skill"]).abs().mean() > 0.5
    for key in ("obs", "next_obs"):
        torch.testing.assert_close(frame(rotated[key]), frame(window[key]), atol=1e-4, rtol=0)
        local_skill = frame.to_local(rotated[key], rotated["skill"])
        torch.testing.assert_close(local_skill, frame.to_local(window[key], window["skill"]), atol=1e-4, rtol=0)


def test_rotated_transition_follows_ant_physics():
    torch.manual_seed(0)
    env = gymnasium.make("Ant-v5").unwrapped
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20):
        env.step(env.action_space.sample())
    action = env.action_space.sample()
    env.model.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC  # The pyramidal cone is only nearly isotropic.

    def simulate(obs):
        env.set_state(obs[:15].numpy(), obs[15:].numpy())
        env.step(action)
        return torch.tensor(env.state_vector())

    obs = torch.tensor(env.state_vector())
    rotated = make_frame().rotate_randomly(make_window(obs[None, None], simulate(obs)[None, None], torch.ones(1, 1, 2)))
    torch.testing.assert_close(simulate(rotated["obs"][0, 0]), rotated["next_obs"][0, 0], atol=1e-3, rtol=0)


@pytest.mark.parametrize("options", [{"heading": []}, {"skill": spaces.Discrete(4)}, {"drop": [0, 1, 15]}])
def test_world_frame_only_selects(options):
    frame = make_frame(**options)
    obs = torch.arange(29.0)
    assert frame(obs).tolist() == [value for value in range(29) if value not in frame.drop]
    assert frame.to_local(obs, torch.tensor([1.0, 0.0])).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("spec", "overrides", "expected"),
    [
        ("dads_ant", {}, ANT_HEADING),
        ("dads_ant", {"env.wrappers": ["RecordEpisodeStatistics"]}, ANT_HEADING),
        ("metra_half_cheetah", {}, []),
    ],
)
def test_env_heading_is_inferred(spec, overrides, expected):
    assert check_spec(spec, overrides).dry_run_graph.envs[""].heading == expected


def test_loaded_and_exported_policies_ignore_heading():
    run = train("dads_ant", run__steps=10, params__capacity=100)
    torch.manual_seed(0)
    window = make_window(torch.randn(1, 1, 29), torch.randn(1, 1, 29), torch.tensor([[[0.6, 0.0]]]))
    rotated = make_frame().rotate_randomly(window)
    obs, rotated_obs = (item["obs"][0].numpy() for item in (window, rotated))
    policy = graphs.load_policy(run)
    expected = policy(obs[0], skill=[0.6, 0])
    assert not np.allclose(policy(rotated_obs[0], skill=[0.6, 0]), expected, atol=1e-4)
    np.testing.assert_allclose(policy(rotated_obs[0], skill=rotated["skill"][0, 0].numpy()), expected, atol=1e-5)

    assert runner.main(["export", str(run.folder), "--mode", "follow", "--out", "policy.onnx"]) == 0
    inputs = {"obs": rotated_obs, "skill": rotated["skill"][0].numpy()}
    (action,) = onnxruntime.InferenceSession("policy.onnx").run(["action"], inputs)
    np.testing.assert_allclose(action[0], expected, atol=1e-5)
