import numpy as np
import pytest
import torch

from components.envs import Navigation
from components.envs.cuda_graphs import CudaGraphRunner
from tests.graphs.backends.cuda.helpers import needs_gpu
from tests.mujoco_batches import make_batch, to_numpy

pytestmark = needs_gpu


def run_episodes(name, autoreset_mode):
    """Return every result of 30 steps. They are read only at the end, so a reused output buffer changes them."""
    batch = make_batch(name, 16, device="cuda", max_episode_steps=7, autoreset_mode=autoreset_mode)
    if name == "Point":
        batch = Navigation.batched(batch, distance=3)
    batch.action_space.seed(0)
    results = [batch.reset(seed=0)]
    for step_index in range(30):
        results.append(batch.step(batch.to_array(batch.action_space.sample())))
        if autoreset_mode == "Disabled":
            _, _, terminated, truncated, _ = results[-1]
            results.append(batch.reset(options={"reset_mask": terminated | truncated}))
        if step_index == 10:
            state = batch.state_dict()
        if step_index == 20:
            batch.load_state_dict(state)
    return to_numpy(results)


@pytest.mark.parametrize("name", ["Point", "PointMaze", "StochasticChain", "KeyGrid", "BitFlip", "Catch"])
@pytest.mark.parametrize("autoreset_mode", ["NextStep", "Disabled"])
def test_captured_batch_equals_eager_batch(monkeypatch, name, autoreset_mode):
    captured_results = run_episodes(name, autoreset_mode)
    monkeypatch.setattr(CudaGraphRunner, "run", lambda _, function, *inputs: function(*inputs))
    np.testing.assert_equal(captured_results, run_episodes(name, autoreset_mode))


def test_runner_replays_without_calling_function():
    device = torch.device("cuda")
    runner = CudaGraphRunner(device, torch.Generator(device))
    calls = []

    def double(values):
        calls.append(values)
        return 2 * values

    results = [runner.run(double, torch.full((1,), value, device=device)) for value in range(5)]
    assert torch.cat(results).tolist() == [0, 2, 4, 6, 8]
    assert len(calls) == 2
