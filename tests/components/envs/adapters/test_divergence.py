from pathlib import Path

import gymnasium
import numpy as np
import pytest

from components.envs.adapters.divergence import DivergenceGuard
from components.envs.adapters.mujoco import get_instability_counters

MODEL = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody><body><joint name="slide" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
  <actuator><general joint="slide" biastype="affine" biasprm="0 0 {velocity_gain}"/></actuator>
</mujoco>
"""


class Slider(gymnasium.Env):
    """The velocity is multiplied by `1 + velocity_gain / 100` in each of the 5 simulation steps of a step."""

    observation_space = action_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, velocity_gain, velocity):
        self.mujoco = pytest.importorskip("mujoco")
        self.data = self.mujoco.MjData(self.mujoco.MjModel.from_xml_string(MODEL.format(velocity_gain=velocity_gain)))
        self.data.qvel[:] = velocity

    def step(self, action):
        self.mujoco.mj_step(self.data.model, self.data, 5)
        return self.data.qvel.copy(), 0.0, False, False, {}


def collect_speeds(env):
    """Return the speeds of up to 200 steps before the first that the instability counters mark."""
    speeds = []
    for _ in range(200):
        env.step(None)
        if get_instability_counters(env).any():
            break
        speeds.append(abs(env.unwrapped.data.qvel[0]))
    return speeds


@pytest.mark.parametrize("velocity_gain", [10, 100, -350])
def test_guard_marks_divergence_before_mujoco_resets(velocity_gain):
    assert max(collect_speeds(Slider(velocity_gain, 0.01))) > 1e5
    normalizer = gymnasium.wrappers.NormalizeObservation(Slider(velocity_gain, 0.01))
    speeds = collect_speeds(DivergenceGuard(normalizer))
    assert max(speeds) <= 100
    assert normalizer.obs_rms.count == pytest.approx(len(speeds), abs=0.01)


def test_guard_leaves_fast_stable_simulation_unchanged():
    speeds = collect_speeds(DivergenceGuard(Slider(-0.1, 5000)))
    assert len(speeds) == 200
    assert speeds == collect_speeds(Slider(-0.1, 5000))
    assert not Path("MUJOCO_LOG.TXT").exists()
