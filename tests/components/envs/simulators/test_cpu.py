import threading

import numpy as np
import psutil
import pytest
import torch

from components.envs.adapters.divergence import DivergenceGuard
from components.envs.adapters.mujoco import get_instability_counters
from components.envs.robot import Robot
from graphs.backends.cpu.autotune import use_threads
from tests.mujoco_batches import SLIDER_MODEL, make_batch, run_steps, sample_actions

PILE_MODEL = """
<mujoco>
  <size memory="{memory}"/>
  <worldbody>
    <geom type="plane" size="9 9 1"/>
    <body pos="0 0 0.2">
      <joint name="lift" type="slide"/>
      <replicate count="60" offset="0.01 0 0"><geom type="box" size="0.1 0.1 0.1"/></replicate>
    </body>
  </worldbody>
  <actuator><motor joint="lift" ctrlrange="-1 1"/></actuator>
</mujoco>
"""


def list_thread_ids():
    return {thread.id for thread in psutil.Process().threads()}


def make_sliders(write, velocity_gain, **options):
    path = write("slider.xml", SLIDER_MODEL.format(velocity_gain=velocity_gain))
    return make_batch("Robot", 2, xml_file=str(path), reset_noise=0, max_episode_steps=None, **options)


@pytest.mark.parametrize(("torch_threads", "threads", "expected_count"), [(1, None, 1), (3, None, 3), (1, 4, 4)])
def test_simulator_threads_follow_torch_or_argument(torch_threads, threads, expected_count):
    with use_threads(torch_threads):
        previous_ids = list_thread_ids()
        batch = make_batch("Robot", 4, simulator={"threads": threads})
    assert len(list_thread_ids() - previous_ids) == expected_count - 1
    batch.close()


def test_simulator_close_stops_threads_despite_live_results():
    previous_ids = list_thread_ids()
    batch = make_batch("Ant", 4, simulator={"threads": 3, "background": True})
    [action] = sample_actions(batch, 1)
    results = [batch.reset(seed=0), batch.step(action), batch.state_dict(), batch.simulator.qpos]
    batch.step_async(action)
    pool_ids = list_thread_ids() - previous_ids - {thread.native_id for thread in threading.enumerate()}
    assert len(pool_ids) == 2
    batch.close()
    assert not pool_ids & list_thread_ids()
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("physics")]
    assert np.isfinite(results[-1]).all()


def test_simulator_tensors_equal_numpy_arrays():
    results = []
    for device in (None, "cpu"):
        batch = make_batch("Robot", 2, device=device, reset_noise=0)
        obs, _ = batch.reset(seed=0)
        results.append(run_steps(batch, sample_actions(batch, 5)))
    assert isinstance(obs, torch.Tensor)
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("velocity_gain", [10, 100, -350, 1e9])
def test_simulator_discards_step_that_divergence_guard_marks(write, velocity_gain):
    batch = make_sliders(write, velocity_gain)
    previous_obs, _ = batch.reset(seed=0)
    env = DivergenceGuard(Robot("slider.xml", reset_noise=0))
    env.reset(seed=0)
    action = np.array([[1.0], [0.0]])
    while True:
        obs, _, terminated, truncated, info = batch.step(action)
        env.step(action[0])
        has_diverged = get_instability_counters(env).any()
        assert info["discard"].tolist() == [has_diverged, False]
        assert truncated.tolist() == [has_diverged, False]
        if has_diverged:
            break
        previous_obs = obs
    assert not terminated.any()
    np.testing.assert_equal(obs, previous_obs)
    obs, _, _, truncated, _ = batch.step(action)
    assert not obs.any()
    assert not truncated.any()
    batch.check_errors()


def test_simulator_keeps_fast_stable_simulation(write):
    batch = make_sliders(write, -0.1)
    batch.reset(seed=0)
    batch.simulator.reset(np.ones(2, bool), np.zeros((2, 1)), np.full((2, 1), 5000.0), {})
    obs, *_, info = run_steps(batch, np.zeros((10, 2, 1)))[-1]
    assert not info["discard"].any()
    assert obs[0, 1] == pytest.approx(5000 * 0.999**50)


@pytest.mark.parametrize("memory", ["30K", "200K"])
def test_simulator_discards_and_reports_arena_overflow(write, memory):
    batch = make_batch("Robot", 2, xml_file=str(write("pile.xml", PILE_MODEL.format(memory=memory))), reset_noise=0)
    batch.reset(seed=0)
    steps = run_steps(batch, np.zeros((20, 2, 1)))
    assert not steps[0][-1]["discard"].any()
    assert any(info["discard"].all() for *_, info in steps)
    assert min(obs[0, 0] for obs, *_ in steps) > -0.11
    with pytest.raises(RuntimeError, match="set <size memory"):
        batch.check_errors()
    batch.check_errors()


def test_simulator_discards_step_that_raises(write):
    path = write("slider.xml", SLIDER_MODEL.format(velocity_gain=0))
    batch = make_batch("Robot", 2, xml_file=str(path))
    previous_obs, _ = batch.reset(seed=0)
    batch.simulator._batch.expand("opt.integrator")[1] = 99
    with pytest.warns(RuntimeWarning, match="MuJoCo raised: .*integrator"):
        obs, _, _, truncated, info = batch.step(np.ones((2, 1)))
    assert info["discard"].tolist() == [False, True]
    assert truncated.tolist() == [False, True]
    assert (obs == previous_obs).all(1).tolist() == [False, True]
