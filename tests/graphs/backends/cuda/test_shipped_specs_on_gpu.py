"""Between two rows of metrics, a shipped spec neither waits for the GPU nor transfers a tensor."""

import importlib.util

import gymnasium
import pytest
import torch
from gymnasium.envs.registration import load_env_creator

from components.envs.batched_mujoco import BatchedMujocoEnv
from graphs.spec.loader import load_spec
from tests.graphs.backends.cuda.helpers import open_gpu_loop
from tests.helpers import SHIPPED_SPECS
from tests.specs.test_shipped_specs import ITERATION_COUNT, LAST_PHASE_OVERRIDES, make_short_run_overrides

# Gymnasium-Robotics computes the rewards of relabeled goals with NumPy.
HOST_REWARD_SPECS = {
    "her_point_maze",
    "her_fetch_pick_and_place",
    "her_fetch_push",
    "her_fetch_reach",
    "her_fetch_slide",
}
RECORDED_ITERATION_COUNT = 16
"""More than an episode, and than a rollout."""


def can_run_on_gpu(env_id):
    """Return whether the env has a batched form that this machine's GPU, real or emulated, can run."""
    entry_point = gymnasium.spec(env_id).vector_entry_point if env_id.startswith("skillwire/") else None
    if entry_point is None and env_id != "Ant-v5":
        return False
    if entry_point and not issubclass(load_env_creator(entry_point), BatchedMujocoEnv):
        return True
    return torch.cuda.is_available() and importlib.util.find_spec("mujoco_warp") is not None


def list_host_accesses(gpu, name, overrides):
    overrides = overrides | {"env.vectorized": can_run_on_gpu(load_spec(name, overrides).env.id)}
    with open_gpu_loop(gpu, name, overrides) as loop:
        loop.run(ITERATION_COUNT)
        kernel_count = None
        while kernel_count != loop.backend.kernel_count:  # Tracing a region, which happens once, uploads its constants.
            kernel_count = loop.backend.kernel_count
            update_count = loop.collector.update_count
            accesses = loop.list_host_accesses(RECORDED_ITERATION_COUNT)
    assert loop.backend.fallback_messages == []
    assert loop.collector.update_count > update_count
    return accesses


@pytest.mark.parametrize("name", SHIPPED_SPECS)
def test_shipped_spec_accesses_host_only_for_host_rewards(gpu, name):
    overrides = make_short_run_overrides(name)
    accesses = list_host_accesses(gpu, name, overrides)
    assert bool(accesses) == (name in HOST_REWARD_SPECS), accesses
    if name in LAST_PHASE_OVERRIDES:
        assert list_host_accesses(gpu, name, overrides | LAST_PHASE_OVERRIDES[name]) == []


def test_closed_gate_waits_for_gpu(gpu):
    overrides = make_short_run_overrides("hdqn_key") | {"components.success": {"gate_successes": 1000}}
    assert list_host_accesses(gpu, "hdqn_key", overrides) != []
