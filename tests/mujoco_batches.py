"""Models and rollouts for the tests of the batched MuJoCo envs."""

import gymnasium
import numpy as np
from torch.utils._pytree import tree_map

import components.envs  # noqa: F401 (registers the built-in envs)
from components.envs.ant import BatchedAnt
from tests.helpers import ROOT

TRIPOD_PATH = str(ROOT / "specs/robots/tripod.xml")

SLIDER_MODEL = """
<mujoco>
  <option timestep="0.01" gravity="0 0 0"/>
  <worldbody><body><joint name="slide" type="slide" axis="1 0 0"/><geom size="0.1" mass="1"/></body></worldbody>
  <actuator><general joint="slide" ctrlrange="-1 1" biastype="affine" biasprm="0 0 {velocity_gain}"/></actuator>
</mujoco>
"""
"""Each physics step multiplies the velocity by `1 + velocity_gain / 100`."""


def make_batch(name, num_envs, **options):
    """Return a batch of `Ant`, or of `skillwire/NAME-v0`. A `Robot` is the tripod unless `xml_file` is given."""
    if name == "Ant":
        return BatchedAnt(num_envs, **options)
    if name == "Robot":
        options.setdefault("xml_file", TRIPOD_PATH)
    return gymnasium.make_vec(f"skillwire/{name}-v0", num_envs, "vector_entry_point", **options)


def sample_actions(batch, step_count, seed=0):
    """Return float32 actions `[step_count, num_envs, action_size]` within the bounds, as NumPy arrays."""
    space = batch.action_space
    return np.random.default_rng(seed).uniform(space.low, space.high, (step_count, *space.shape)).astype(np.float32)


def run_steps(batch, actions):
    """Return the result of each step of `batch`, as NumPy arrays."""
    return [to_numpy(batch.step(batch.to_array(action))) for action in actions]


def to_numpy(values):
    return tree_map(lambda array: array if isinstance(array, np.ndarray) else array.numpy(force=True), values)


def select_env(values, index):
    return tree_map(lambda array: array[index], values)
