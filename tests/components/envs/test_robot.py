import mujoco
import numpy as np
import pytest

from components.envs.robot import Robot
from tests.helpers import get_spec_error_message

BALL = '<body pos="5 6 1"><freejoint/><geom size="0.1"/></body>'
WALKER = """
<body pos="1 2 1">
  <freejoint/><geom size="0.2"/><site name="torso"/>
  <body pos="0.3 0 0"><joint name="hip"/><geom size="0.1" pos="0.2 0 0"/></body>
</body>
"""
MOTOR = '<actuator><motor joint="hip" ctrlrange="-1 1"/></actuator>'
FILTERED_MOTOR = '<actuator><general joint="hip" dyntype="filter" dynprm="0.1" ctrlrange="-1 1"/></actuator>'


@pytest.fixture
def make_robot(write):
    def create_robot(bodies, sections, **kwargs):
        path = write("robot.xml", f"<mujoco><worldbody>{bodies}</worldbody>{sections}</mujoco>")
        return Robot(str(path), **kwargs)

    return create_robot


@pytest.mark.parametrize(
    "sections",
    [
        MOTOR,
        '<actuator><motor site="torso" gear="0 0 1 0 0 0" ctrlrange="0 1"/></actuator>',
        '<tendon><fixed name="t"><joint joint="hip" coef="1"/></fixed></tendon>'
        + MOTOR.replace('joint="hip"', 'tendon="t"'),
    ],
    ids=["joint", "site", "tendon"],
)
def test_robot_reports_position_of_actuated_body(make_robot, sections):
    _, info = make_robot(BALL + WALKER, sections, reset_noise=0).reset(seed=0)
    assert info == {"x_position": 1, "y_position": 2}


def test_robot_finds_nested_slide_joints_in_world_frame(make_robot):
    bodies = """
    <body euler="0 0 90">
      <joint name="hip" type="slide" axis="1 0 0"/><geom size="0.1"/>
      <body><joint type="slide" axis="0 -1 0"/><geom size="0.1"/></body>
    </body>
    """
    assert make_robot(bodies, MOTOR).axes == {"x_position": 1, "y_position": 0}


def test_robot_reset_perturbs_only_actuated_body(make_robot):
    observation, _ = make_robot(BALL + WALKER, MOTOR).reset(seed=0)
    assert observation[:7].tolist() == [5, 6, 1, 1, 0, 0, 0]
    assert observation[7] != 1


def test_robot_starts_and_steps_as_plain_mujoco(make_robot):
    keyframe = '<keyframe><key qvel="1 0 0 0 0 0 2" act="0.5" mpos="0 0 3"/></keyframe>'
    env = make_robot(f'{WALKER}<body mocap="true"/>', FILTERED_MOTOR + keyframe, reset_noise=0)
    model = mujoco.MjModel.from_xml_path("robot.xml")
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    observation, _ = env.reset(seed=0)
    assert env.data.mocap_pos.tolist() == [[0, 0, 3]]
    for control in (1.0, -0.5, 0.25):
        assert observation.tolist() == [*data.qpos, *data.qvel, *data.act]
        observation, *_ = env.step(np.array([control]))
        data.ctrl = control
        mujoco.mj_step(model, data, nstep=5)
    assert observation in env.observation_space


def test_robot_omits_activations_on_request(make_robot):
    observation, _ = make_robot(WALKER, FILTERED_MOTOR, observe_activations=False).reset(seed=0)
    assert observation.shape == (15,)


def test_skill_spec_suggests_free_joint_for_fixed_robot(make_robot):
    make_robot(BALL + WALKER.replace("<freejoint/>", ""), MOTOR)
    assert "add a free joint" in get_spec_error_message("metra_tripod", {"env.kwargs.xml_file": "robot.xml"})


def test_robot_includes_objects_on_request(make_robot):
    observation, info = make_robot(BALL + WALKER, MOTOR, include_objects=True).reset(seed=0)
    assert info == {"x_position": observation[0], "y_position": observation[1]}
    assert observation[0] != 5
