"""MuJoCo Warp is compared with plain MuJoCo. Every model is the Ant, because Warp compiles kernels for each model."""

import importlib.util
from pathlib import Path

import gymnasium.envs.mujoco
import numpy as np
import pytest
import torch
import warp
from torch.utils._python_dispatch import TorchDispatchMode

from components.envs import Navigation
from tests.graphs.backends.cuda.helpers import needs_gpu
from tests.mujoco_batches import make_batch, run_steps, sample_actions, to_numpy

ANT_MODEL = (Path(gymnasium.envs.mujoco.__file__).parent / "assets/ant.xml").read_text(encoding="utf-8")
RANDOMIZE = {
    "body_mass": {"scale": [0.5, 3]},
    "geom_friction": {"value": [0.3, 1.5], "shared": True},
    "dof_damping": {"scale": [0.5, 2]},
    "actuator_gear": {"scale": [0.5, 1]},
}
tensor_devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


@pytest.fixture(autouse=True)
def _shorten_compilation(monkeypatch):
    monkeypatch.setattr(warp.config, "optimization_level", None if torch.cuda.is_available() else 0)
    monkeypatch.setattr(warp.config, "enable_backward", False)


def make_warp_batch(name, num_envs=3, simulator=(), **options):
    return make_batch(name, num_envs, simulator={"backend": "warp", **dict(simulator)}, **options)


def replace_sampling(batch):
    """Make `batch` sample a fixed pattern, which is the same on every device and can be captured."""

    def compute_pattern(shape):
        indices = batch.xp.arange(np.prod(shape), dtype=batch.xp.float64, device=batch.device)
        return (0.618 * indices % 1).reshape(shape)

    batch.sample_uniform = lambda low, high, shape: low + (high - low) * compute_pattern(shape)
    batch.sample_normal = compute_pattern


def assert_warp_follows_mujoco(name, device, **options):
    """Episodes end after 6 steps, so the 14 steps include two resets and the landing on the floor."""
    results = []
    for batch in (
        make_warp_batch(name, device=device, max_episode_steps=6, **options),
        make_batch(name, 3, max_episode_steps=6, **options),
    ):
        replace_sampling(batch)
        batch.reset(seed=0)
        results.append(run_steps(batch, 0.5 * sample_actions(batch, 14)))
        batch.check_errors()
        batch.close()
    torch.testing.assert_close(*results, rtol=0, atol=2e-3, check_dtype=False)
    return results[0]


@tensor_devices
@pytest.mark.parametrize("randomize", [None, RANDOMIZE], ids=["nominal", "randomized"])
def test_warp_ant_follows_mujoco(device, randomize):
    steps = assert_warp_follows_mujoco("Ant", device, randomize=randomize)
    assert any(info["reward_contact"].any() for *_, info in steps)


def test_warp_robot_follows_mujoco_from_keyframe_in_numpy(write):
    keyframe = f'<keyframe><key qpos="1 2 0.6 1 0 0 0 0 1 0 -1 0 -1 0 1" qvel="1{" 0" * 13}"/></keyframe></mujoco>'
    path = write("ant.xml", ANT_MODEL.replace("</mujoco>", keyframe))
    steps = assert_warp_follows_mujoco("Robot", None, xml_file=str(path))
    assert steps[6][-1]["y_position"] == pytest.approx([2] * 3, abs=0.11)


@tensor_devices
def test_warp_batch_resumes_from_state_dict(device):
    options = {"device": device, "max_episode_steps": 3, "randomize": RANDOMIZE}
    original, resumed = (make_warp_batch("Ant", **options) for _ in range(2))
    original.reset(seed=0)
    actions = sample_actions(original, 5)
    run_steps(original, actions)
    resumed.load_state_dict(original.state_dict())
    tolerance = 0 if device == "cpu" else 1e-3  # Atomic additions on a GPU have no fixed order.
    torch.testing.assert_close(run_steps(resumed, actions), run_steps(original, actions), rtol=0, atol=tolerance)


@tensor_devices
@pytest.mark.parametrize(("field", "value"), [("qvel", 1e5), ("dof_damping", np.nan)])
def test_warp_discards_diverged_step_and_recovers(device, field, value):
    batch = make_warp_batch("Ant", device=device, randomize=RANDOMIZE)
    batch.reset(seed=0)
    actions = sample_actions(batch, 3)
    state = batch.state_dict()
    state["arrays"][field][1] = value
    batch.load_state_dict(state)
    previous_obs, _ = to_numpy(batch.observe())
    steps = run_steps(batch, actions)
    assert [info["discard"].tolist() for *_, info in steps] == [[False, True, False], [False] * 3, [False] * 3]
    np.testing.assert_equal(steps[0][0][1], previous_obs[1])
    assert steps[0][3].tolist() == [False, True, False]
    assert all(np.isfinite(obs).all() for obs, *_ in steps)
    batch.check_errors()


@tensor_devices
def test_warp_discards_and_reports_overflow(device):
    batch = make_warp_batch("Ant", device=device, simulator={"nconmax": 1})
    batch.reset(seed=0)
    steps = run_steps(batch, np.zeros((8, 3, 8), np.float32))
    assert not steps[0][-1]["discard"].any()
    assert any(info["discard"].all() for *_, info in steps)
    with pytest.raises(RuntimeError, match=r"overflowed a buffer \(\w+PHASE.*nconmax' above 1;"):
        batch.check_errors()
    batch.check_errors()


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append(operator)
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("name", ["Ant", "Robot"])
def test_warp_step_and_reset_exchange_no_values_with_host(write, name):
    path = write("ant.xml", ANT_MODEL)
    inner = make_warp_batch(name, device="cpu", autoreset_mode="Disabled", xml_file=str(path), randomize=RANDOMIZE)
    batch = Navigation.batched(inner, distance=5)
    batch.reset(seed=0)
    actions = torch.zeros(3, 8)
    state_arrays = batch.get_state_arrays()
    with OperatorRecorder() as recorder:
        _, _, terminated, truncated, _ = batch.step(actions)
        batch.reset(options={"reset_mask": terminated | truncated})
    names = {operator.overloadpacket.__name__ for operator in recorder.calls}
    assert "copy_" in names
    assert not names & {"lift_fresh", "_local_scalar_dense", "nonzero", "is_nonzero", "masked_select"}
    assert all(batch.get_state_arrays()[key] is array for key, array in state_arrays.items())


def test_warp_rejects_unsupported_model_with_hint(write):
    path = write("ant.xml", ANT_MODEL.replace("<option ", '<option solver="PGS" '))
    with pytest.raises(ValueError, match="cannot run this model: mjSOL_PGS is unsupported; change that in the model"):
        make_warp_batch("Robot", xml_file=str(path))


def test_warp_names_missing_extra(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "mujoco_warp" else find_spec(name))
    with pytest.raises(ValueError, match="needs the extra 'warp'"):
        make_warp_batch("Robot")
