import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from components.envs.adapters import robotics
from tests.helpers import ROOT


@pytest.mark.parametrize(("env_id", "expected"), [("FetchPush-v4", "gymnasium_robotics"), ("Ant-v5", None)])
def test_find_registering_module_matches_robotics_ids(env_id, expected):
    assert robotics.find_registering_module(env_id) == expected


def test_fetch_gripper_pushes_block_along_table():
    pytest.importorskip("gymnasium_robotics")
    with gymnasium.make("FetchPush-v4") as env:
        observation, _ = env.reset(seed=0)
        start = observation["achieved_goal"]
        for offset in ([-0.07, 0, 0.1], [-0.07, 0, 0], [0.05, 0, 0]):
            for _ in range(15):
                error = start + offset - observation["observation"][:3]
                observation, *_ = env.step(np.append(np.clip(10 * error, -0.5, 0.5), 0))
    displacement = observation["achieved_goal"] - start
    assert np.linalg.norm(error) < 0.01
    assert displacement[0] > 0.05
    assert abs(displacement[2]) < 0.002


def test_joint_type_patch_applies_to_module_imported_earlier():
    pytest.importorskip("gymnasium_robotics")
    script = (
        "import gymnasium, gymnasium_robotics.utils.mujoco_utils, components.envs; "
        "gymnasium.make('FetchReach-v4').reset(seed=0)"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
