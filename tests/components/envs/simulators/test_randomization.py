import re

import mujoco
import numpy as np
import pytest

from components.envs.robot import Robot
from components.envs.simulators.randomization import create_randomizer
from tests.mujoco_batches import SLIDER_MODEL, make_batch

MODEL = """
<mujoco>
  <worldbody>
    <geom name="floor" type="plane" size="9 9 1"/>
    <body name="ball" pos="3 0 1"><freejoint/><geom size="0.1" mass="1"/></body>
    <body name="torso" pos="0 0 1">
      <freejoint/><geom size="0.2" mass="{torso_mass}"/>
      <body name="frame">
        <body name="leg"><joint name="hip" damping="3"/><geom name="foot" size="0.1" pos="0.4 0 0" mass="2"/></body>
      </body>
      <body><joint name="neck" type="ball"/><geom size="0.1" pos="0 0 0.4" mass="1"/></body>
    </body>
  </worldbody>
  <actuator><position name="servo" joint="hip" kp="10" kv="2" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


def load_model(torso_mass=4):
    return mujoco.MjModel.from_xml_string(MODEL.format(torso_mass=torso_mass))


def sample_fields(randomize):
    return create_randomizer(load_model(), randomize).sample_fields(np.random.default_rng(0).uniform, (500,))


def assert_spans(values, low, high):
    margin = 0.02 * (high - low)
    assert low <= values.min() < low + margin
    assert high - margin < values.max() <= high


def test_randomizer_scales_mass_and_inertia_of_moving_bodies_independently():
    model = load_model()
    fields = sample_fields({"body_mass": {"scale": [0.5, 2]}})
    body_ids = [1, 2, 4, 5]
    ratios = fields["body_mass"][:, body_ids] / model.body_mass[body_ids]
    assert_spans(ratios[:, 1], 0.5, 2)
    assert abs(np.corrcoef(ratios.T) - np.eye(4)).max() < 0.15
    np.testing.assert_allclose(fields["body_inertia"][:, body_ids], ratios[..., None] * model.body_inertia[body_ids])
    assert not fields["body_mass"][:, [0, 3]].any()


def test_randomizer_shares_sliding_friction_among_named_geoms():
    rule = {"value": [0.2, 0.6], "names": ["floor", "foot"], "shared": True}
    friction = sample_fields({"geom_friction": rule})["geom_friction"]
    assert_spans(friction[:, 0, 0], 0.2, 0.6)
    np.testing.assert_equal(friction[:, 0], friction[:, 3])
    assert (friction[:, :, 1:] == [0.005, 0.0001]).all()
    assert (friction[:, [1, 2, 4], 0] == 1).all()


def test_randomizer_skips_free_joints_and_applies_last_rule():
    rules = [{"value": [1, 2]}, {"offset": [-1, 1], "names": ["hip"]}]
    damping = sample_fields({"dof_damping": rules})["dof_damping"]
    assert not damping[:, :12].any()
    assert_spans(damping[:, 12], 2, 4)
    assert_spans(damping[:, 13:], 1, 2)


def test_randomizer_offsets_each_coordinate_of_center_of_mass():
    offsets = sample_fields({"body_ipos": {"offset": [-0.1, 0.1], "names": ["torso"]}})["body_ipos"][:, 2]
    assert_spans(offsets[:, 2], -0.1, 0.1)
    assert abs(np.corrcoef(offsets.T) - np.eye(3)).max() < 0.15


def test_randomizer_keeps_setpoint_of_position_actuator():
    fields = sample_fields({"actuator_gainprm": {"scale": [0.5, 1]}})
    gains = fields["actuator_gainprm"][:, 0, :1]
    assert_spans(gains, 5, 10)
    np.testing.assert_allclose(fields["actuator_biasprm"][:, 0, :3], gains * [0, -1, -0.2])


@pytest.mark.parametrize("randomize", [None, {}, {"body_mass": None}])
def test_randomizer_is_absent_without_rules(randomize):
    assert create_randomizer(load_model(), randomize) is None


def test_robot_derived_constants_equal_those_of_compiled_model(write):
    path = write("robot.xml", MODEL.format(torso_mass=4))
    env = Robot(str(path), randomize={"body_mass": {"scale": [2, 3], "names": ["torso"]}})
    masses = set()
    for seed in (0, None, None):
        env.reset(seed=seed)
        [mass] = env.model.body("torso").mass
        masses.add(mass)
        assert 8 <= mass <= 12
        expected_model = load_model(mass)
        for name in ("body_inertia", "body_subtreemass", "body_invweight0", "dof_invweight0", "actuator_acc0"):
            np.testing.assert_allclose(getattr(env.model, name), getattr(expected_model, name), rtol=1e-10)
    assert len(masses) == 3


def test_batch_accelerates_each_env_by_its_own_mass(write):
    path = write("slider.xml", SLIDER_MODEL.format(velocity_gain=0))
    batch = make_batch("Robot", 4, xml_file=str(path), reset_noise=0, randomize={"body_mass": {"value": [1, 5]}})
    batch.reset(seed=0)
    masses = batch.state_dict()["arrays"]["body_mass"][:, 1]
    obs, *_ = batch.step(np.ones((4, 1)))
    assert len(set(masses)) == 4
    np.testing.assert_allclose(obs[:, 1], 0.05 / masses)


@pytest.mark.parametrize(
    ("randomize", "expected_message"),
    [
        (["body_mass"], "'randomize' must be a mapping"),
        ({"mass": {}}, "'randomize' has no field 'mass'; the fields are body_mass"),
        ({"body_mass": [0.5, 2]}, "body_mass in 'randomize': a rule must be a mapping"),
        ({"body_mass": {"range": [1, 2]}}, "there is no option 'range'"),
        ({"body_mass": {"scale": [1, 2], "value": [1, 2]}}, "set exactly one of scale, offset, value"),
        ({"body_mass": {"scale": [2, 1]}}, "with low <= high, not [2, 1]"),
        ({"body_mass": {"scale": [1, float("inf")]}}, "two finite numbers"),
        ({"body_mass": {"scale": [1, 2], "shared": 1}}, "'shared' must be true or false"),
        ({"body_mass": {"offset": [-1.5, 0]}}, "the smallest mass would be -0.5"),
        ({"body_mass": {"value": [1, 2], "names": ["frame"]}}, "a selected body has the value 0"),
        ({"body_mass": {"scale": [1, 2], "names": "leg"}}, "'names' must be a list of body names"),
        ({"dof_damping": {"scale": [1, 2], "names": ["leg"]}}, "no joint 'leg'; its joint names are hip, neck"),
        ({"dof_damping": {"offset": [-1, 1]}}, "the smallest value would be -1"),
        ({"dof_armature": {"scale": [1, 2]}}, "'scale' has no effect"),
        ({"tendon_damping": {"value": [1, 2]}}, "the model has no tendon"),
        ({"body_ipos": {"offset": [0, 0.1], "names": ["ball"]}}, "MuJoCo rejects the bounds of 'randomize'"),
    ],
)
def test_randomizer_rejects_invalid_rule(randomize, expected_message):
    with pytest.raises(ValueError, match=re.escape(expected_message)):
        create_randomizer(load_model(), randomize)
