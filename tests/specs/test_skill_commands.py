"""The `eval` and `check` commands on skill-discovery specs and runs."""

import ctypes.util
import json
import os
import subprocess
import sys
from pathlib import Path

import imageio.v3 as imageio
import pytest

import runner
from tests.helpers import ROOT, run_loop_steps, train

HAS_OSMESA = ctypes.util.find_library("OSMesa") is not None
CART_XML = """
<mujoco>
  <worldbody>
    <body><joint type="hinge"/><joint name="j" type="slide" axis="1 0 0"/><geom size="1"/></body>
  </worldbody>
  <actuator><motor joint="j" ctrlrange="-2 3"/></actuator>
</mujoco>
"""


def write_cart_spec(write, xml):
    """Write `xml` and a spec that refers to it by a relative path, in a directory with a space in its name."""
    write("my robot/cart.xml", xml)
    return write("my robot/cart.yaml", "extends: metra_tripod.yaml\nenv: {kwargs: {xml_file: cart.xml}}")


def record_tripod_video_headless(setup_code=""):
    """Run `eval --video` in a subprocess that has no display, after executing the Python statement `setup_code`."""
    run = train("metra_tripod", env__max_episode_steps=3)
    env = {name: value for name, value in os.environ.items() if name not in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")}
    env["PYTHONPATH"] = str(ROOT)
    program = f"{setup_code}\nimport sys, runner\nsys.exit(runner.main(sys.argv[1:]))"
    argv = [sys.executable, "-c", program, "eval", run.folder, "--skill", "1,0", "--video", "tripod.gif", "--json"]
    return subprocess.run(argv, env=env, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--skill", "8"], "the skill must be an integer from 0 to 7, not 8"),
        (["--skill", "1,0"], "an integer from 0 to 7, not [1, 0]"),
        (["--goal", "1,1"], "this policy cannot take goal; it takes skill"),
        (["--video", "a.avi"], "a video is MP4 or GIF"),
        (["--watch"], "lacks the render mode 'human'"),
    ],
)
def test_eval_rejects_invalid_flag(flags, expected_message, capsys):
    run = train("diayn_point")
    assert runner.main(["eval", str(run.folder), *flags]) == 2
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ([], "there is no run in"),
        (
            ["--set", f"params.skills_run={ROOT}/tests/stored/format-1/dads_point"],
            "needs a run whose observation space is Box(-inf, inf, (29,), float64), but",
        ),
    ],
    ids=["missing", "mismatched"],
)
def test_check_rejects_unusable_skills_run(flags, expected_message, capsys):
    assert runner.main(["check", "dads_ant_manager", *flags]) == 2
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "expected_shape"), [([], (6, 320, 640, 3)), (["--skill", "2"], (6, 160, 160, 3))], ids=["grid", "single"]
)
def test_video_shows_skill_grid_or_single_skill(flags, expected_shape):
    run = train("diayn_point", env__max_episode_steps=5)
    assert runner.main(["eval", str(run.folder), "--video", "skills.mp4", *flags]) == 0
    assert imageio.imread("skills.mp4").shape == expected_shape


@pytest.mark.skipif(not HAS_OSMESA, reason="OSMesa is not installed")
def test_mujoco_video_renders_without_display():
    process = record_tripod_video_headless()
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["episodes"] == 1
    assert imageio.imread("tripod.gif").std() > 10


def test_mujoco_video_without_display_or_osmesa_gives_install_command():
    process = record_tripod_video_headless("import ctypes.util; ctypes.util.find_library = lambda name: None")
    assert process.returncode == 2
    assert "apt install libosmesa6" in process.stderr
    assert not Path("tripod.gif").exists()


def test_robot_spec_resolves_relative_xml_file_and_detects_position(write):
    env = run_loop_steps(write_cart_spec(write, CART_XML), 1).graph.envs[""]
    assert env.position == [1]
    assert env.observation_space.shape == (4,)
    assert env.action_space.high.tolist() == [3]


def test_robot_spec_rejects_actuator_without_ctrlrange(write, capsys):
    spec = write_cart_spec(write, CART_XML.replace('ctrlrange="-2 3"', ""))
    assert runner.main(["check", str(spec)]) == 2
    assert "each with a 'ctrlrange'" in capsys.readouterr().err
