"""A run whose env randomizes its MuJoCo model resumes bit for bit."""

import shutil
from pathlib import Path

import pytest
import torch

import graphs
from tests.helpers import QUICK, read_weights

RANDOMIZING_WRAPPER = """
import gymnasium


class RandomizeModel(gymnasium.Wrapper):
    def reset(self, **kwargs):
        result = self.env.reset(**kwargs)
        model = self.unwrapped.model
        model.hfield_data[:] = self.np_random.random(model.hfield_data.size)
        model.opt.viscosity = self.np_random.uniform(0.1, 1)
        model.geom_condim[:] = self.np_random.choice([4, 6])
        model.geom("obstacle").contype = 0
        model.geom("obstacle").conaffinity = 0
        return result
"""

MODEL_XML = """
<mujoco>
  <asset><hfield name="terrain" nrow="6" ncol="6" size="3 3 0.1 0.1"/></asset>
  <worldbody>
    <geom type="hfield" hfield="terrain"/>
    <geom name="obstacle" type="box" size="3 3 0.15"/>
    <body pos="0 0 0.3"><freejoint name="root"/><geom size="0.1"/></body>
  </worldbody>
  <actuator><motor joint="root" gear="1 0 0 0 0 0" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


@pytest.mark.parametrize("remote", [None, "process"])
def test_resume_restores_randomized_model(write, remote):
    overrides = QUICK | {
        "imports": [str(write("randomization.py", RANDOMIZING_WRAPPER))],
        "env.id": "skillwire/Robot-v0",
        "env.kwargs": {"xml_file": str(write("model.xml", MODEL_XML))},
        "env.wrappers": ["RandomizeModel"],
        "env.max_episode_steps": 50,
        "env.count": 2,
        "env.remote": remote,
        "run.steps": 240,
        "run.checkpoint_every": 180,
    }
    graphs.train("sac_pendulum", overrides, "run", eager=True, quiet=True)
    expected = {name: tensor.clone() for name, tensor in read_weights("run").items()}

    # Without its final checkpoint, the run resumes in the second episode, whose model differs from a new env's.
    shutil.rmtree(max(Path("run/checkpoints").glob("step-*")))
    resumed = graphs.resume("run", eager=True, quiet=True)
    assert resumed.summary["steps"] == 240
    torch.testing.assert_close(read_weights("run"), expected, rtol=0, atol=0)
