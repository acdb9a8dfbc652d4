"""The batched robot and Ant mazes are compared with their single envs."""

import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import graphs
from graphs.checkpoints.comparison import get_run_outcome
from graphs.checkpoints.layout import list_checkpoints
from tests.helpers import get_spec_error_message, train
from tests.mujoco_batches import TRIPOD_PATH, make_batch, run_steps, sample_actions, select_env, to_numpy

RANDOMIZE = {"body_mass": {"scale": [0.5, 2]}, "geom_friction": {"value": [0.3, 1.5], "shared": True}}
ARTICULATED_MODEL = """
<mujoco>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body pos="5 6 1"><freejoint/><geom size="0.1"/></body>
    <body mocap="true"/>
    <body pos="1 2 0.3" euler="10 20 30">
      <freejoint/><geom size="0.2"/>
      <body pos="0.3 0 0"><joint name="hip"/><geom size="0.1" pos="0.2 0 0"/></body>
      <body pos="-0.3 0 0"><joint type="ball"/><geom size="0.1" pos="-0.2 0 0"/></body>
    </body>
  </worldbody>
  <actuator><general joint="hip" dyntype="filter" dynprm="0.1" ctrlrange="-1 1"/></actuator>
  <keyframe><key qvel="0 0 0 0 0 0 1 0 0 0 0 0 2 0 0 0" act="0.5" mpos="0 0 3"/></keyframe>
</mujoco>
"""


def assert_batch_follows_single_env(name, kwargs, tolerance):
    """A batch of one env consumes the same random numbers as a single env."""
    batch = make_batch(name, 1, autoreset_mode="Disabled", **kwargs)
    env = gymnasium.make(f"skillwire/{name}-v0", **kwargs)
    assert batch.single_observation_space == env.observation_space
    for seed in (3, None):
        actions = sample_actions(batch, 10)
        actual = select_env([batch.reset(seed=seed), *run_steps(batch, actions)], 0)
        expected = [env.reset(seed=seed), *(env.step(action[0]) for action in actions)]
        for actual_step, expected_step in zip(actual, expected, strict=True):
            assert not actual_step[-1].pop("discard", False)
            for value, expected_value in zip(actual_step, expected_step, strict=True):
                assert_close(value, expected_value, tolerance)


def assert_close(actual, expected, tolerance):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(actual[key], value, tolerance)
    else:
        np.testing.assert_allclose(np.float64(actual), np.float64(expected), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    "kwargs",
    [{}, {"observe_activations": False, "full_keyframe": False, "include_objects": True}, {"randomize": RANDOMIZE}],
    ids=["defaults", "options", "randomized"],
)
def test_batched_robot_follows_single_env(write, kwargs):
    # The reset's rotations are rounded differently.
    assert_batch_follows_single_env("Robot", {"xml_file": str(write("robot.xml", ARTICULATED_MODEL)), **kwargs}, 1e-10)


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [("AntMaze", {}), ("AntMaze", {"goal": [1, 2], "randomize": RANDOMIZE}), ("AntPush", {}), ("AntFall", {})],
)
def test_batched_ant_maze_follows_single_env(name, kwargs):
    assert_batch_follows_single_env(name, kwargs, 1e-14)


def test_batched_robot_simulates_model_with_sleeping(write):
    model = ARTICULATED_MODEL.replace("<worldbody>", '<option><flag sleep="enable"/></option><worldbody>')
    assert_batch_follows_single_env("Robot", {"xml_file": str(write("robot.xml", model))}, 1e-10)


@pytest.mark.parametrize("name", ["Ant", "Robot", "AntMaze"])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_masked_reset_leaves_other_envs_unchanged(name, device):
    results = []
    for mask in ([False, False], [True, False]):
        batch = make_batch(name, 2, device=device, autoreset_mode="Disabled", randomize=RANDOMIZE)
        batch.reset(seed=0)
        actions = sample_actions(batch, 8)
        run_steps(batch, actions)
        first = to_numpy(batch.reset(options={"reset_mask": np.array(mask)}))
        results.append([first, *run_steps(batch, actions)])
    np.testing.assert_equal(select_env(results[0], 1), select_env(results[1], 1))
    with pytest.raises(AssertionError):
        np.testing.assert_equal(select_env(results[0], 0), select_env(results[1], 0))


@pytest.mark.parametrize("name", ["Ant", "Robot", "AntMaze"])
def test_batch_resumes_bit_for_bit_with_other_threads(name):
    options = {"max_episode_steps": 8, "randomize": RANDOMIZE}
    original = make_batch(name, 5, simulator={"threads": 1}, **options)
    original.reset(seed=0)
    actions = sample_actions(original, 14)
    last_obs = run_steps(original, actions)[-1][0]
    state = original.state_dict()
    expected = run_steps(original, actions)

    resumed = make_batch(name, 5, simulator={"threads": 3, "background": True}, **options)
    resumed.reset(seed=1)
    resumed.load_state_dict(state)
    np.testing.assert_equal(resumed.observe()[0], last_obs)
    np.testing.assert_equal(run_steps(resumed, actions), expected)
    resumed.close()


def test_batch_rejects_actions_of_wrong_shape():
    batch = make_batch("Robot", 2)
    batch.reset(seed=0)
    with pytest.raises(ValueError, match=r"shape \(2, 6\), not \(6,\)"):
        batch.step(np.zeros(6))


@pytest.mark.parametrize(
    ("simulator", "expected_message"),
    [
        ("warp", "'simulator' must be a mapping"),
        ({"thread": 2}, "'simulator' has no option 'thread'"),
        ({"backend": "mjx"}, "must be one of mujoco, warp, not 'mjx'"),
        ({"threads": 0}, "'threads' of 'simulator' must be a positive integer, not 0"),
        ({"background": "yes"}, "'background' of 'simulator' must be true or false"),
    ],
)
def test_simulator_argument_is_validated(simulator, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        make_batch("Robot", 2, simulator=simulator)
    with pytest.raises(ValueError, match=expected_message):
        gymnasium.make("skillwire/Robot-v0", xml_file=TRIPOD_PATH, simulator=simulator)


@pytest.mark.parametrize("vectorized", [False, True])
def test_randomized_run_resumes_from_stored_model(write, vectorized):
    model_path = write("robot.xml", ARTICULATED_MODEL)
    kwargs = {"xml_file": "robot.xml", "randomize": RANDOMIZE, "simulator": {"threads": 2, "background": True}}
    env = {"vectorized": vectorized, "count": 2, "max_episode_steps": 9, "kwargs": kwargs}
    run = train("metra_tripod", env=env, run__steps=80, run__checkpoint_every=30, params__train_every=20)
    model_path.unlink()
    copy = Path(shutil.copytree(run.folder, "copy"))
    (copy / "summary.json").unlink()
    _, *later_checkpoints = list_checkpoints(copy).values()
    assert later_checkpoints
    for directory in later_checkpoints:
        shutil.rmtree(directory)
    assert get_run_outcome(graphs.resume(copy, quiet=True).folder) == get_run_outcome(run.folder)


def test_check_locates_invalid_randomize_of_ant(write):
    spec = """
    extends: dads_ant.yaml
    env:
      kwargs:
        randomize: {body_mass: {scale: [1, 2], names: [trunk]}}
    """
    message = get_spec_error_message(write("ant.yaml", spec))
    assert "ant.yaml:4" in message
    assert "no body 'trunk'; its body names are world, torso" in message
