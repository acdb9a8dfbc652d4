"""Storage on a device: it matches NumPy storage, never synchronizes, and keeps working in a trace."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

from components.base import component
from components.memories import Replay, Rollout, WindowSampler
from components.memories.arrays import TensorRng, force_tensor_storage
from components.memories.sampler import Sampler
from components.trees import list_leaves, map_tree
from tests.components.memories.scenarios import (
    BATCH_SIZE,
    FINAL_STEP,
    SAVE_STEP,
    SCENARIOS,
    copy_plain_data,
    make_record,
    restore_components,
    to_comparable,
)
from tests.graphs.backends.cuda.helpers import open_gpu

SAMPLER_SCENARIOS = [name for name in SCENARIOS if name not in ("replay", "fifo_buffer", "rollout")]
# The other two scenarios have envs whose functions need NumPy arrays.
STAGED_SCENARIOS = [name for name in SCENARIOS if name not in ("hindsight", "prioritized_hindsight")]
CUDA = torch.device("cuda", 0)


class ConstantRng:
    """Gives `value` for every random number, so that NumPy and tensor storage get the same ones."""

    def __init__(self, value):
        self.value = value

    def random(self, count):
        return np.full(count, self.value)

    def integers(self, stops):
        return (self.value * stops).astype(np.int64)


@component
class PairSampler(Sampler):
    """A user's sampler, written for NumPy."""

    def cut(self, slot, start):
        rows, valid = self.of.runs(slot, start, 2)
        batch = self.of.gather(rows, ["reward"])
        batch["reward"].numpy()[~valid] = np.nan
        return batch | {"valid": torch.from_numpy(valid) & torch.ones(2, dtype=torch.bool)}


@pytest.fixture
def fake_cuda(monkeypatch):
    """Tensors default to a fake GPU of 1 GB. Reading a value, or a shape that depends on one, then raises."""
    monkeypatch.setattr("components.memory_limits.get_device_memory", lambda _: 10**9)
    for module in ("sampler", "rollouts", "aligned_spans"):  # A seed is the value of a CPU tensor, here also fake.
        monkeypatch.setattr(f"components.memories.{module}.create_rng", lambda: None)
    with FakeTensorMode(allow_non_fake_inputs=True), CUDA:
        yield


def make_tensor_components(scenario):
    with force_tensor_storage():
        return scenario.make_components()


def make_tensor_record(step):
    return map_tree(torch.from_numpy, make_record(step))


def set_random_value(monkeypatch, host_components, value):
    for sampler in host_components[1:]:
        sampler.rng = ConstantRng(value)
    monkeypatch.setattr(TensorRng, "random", lambda _, count: torch.full((count,), value, dtype=torch.float64))


@pytest.mark.parametrize("name", SAMPLER_SCENARIOS)
def test_tensor_storage_gathers_same_samples_as_numpy(name, monkeypatch):
    host_components = SCENARIOS[name].make_components()
    device_components = make_tensor_components(SCENARIOS[name])
    compared_count = 0
    for step in range(FINAL_STEP):
        host_components[0].add(**make_record(step))
        device_components[0].add(**make_record(step))
        if step < 6 or step % 3:
            continue
        set_random_value(monkeypatch, host_components, step % 7 / 7)
        host_sampler, device_sampler = host_components[-1], device_components[-1]
        if name == "aligned_spans":
            env_indices, steps = np.array([0, 1]), np.array([step - 3, step - 4])
            expected, actual = host_sampler.around(env_indices, steps), device_sampler.around(env_indices, steps)
        else:
            rows = host_sampler.of.rows_at(host_sampler._get_start_steps())
            rows = rows[host_sampler._can_start(rows)]
            assert device_sampler._get_start_mask().nonzero().ravel().tolist() == sorted(rows)
            starts = host_sampler.of.locate(rows)
            expected, actual = host_sampler.batch_at(*starts), device_sampler.batch_at(*starts)
        assert to_comparable(actual) == to_comparable(expected)
        compared_count += 1
    assert compared_count == 18


@pytest.mark.parametrize("name", ["prioritized_windows", "prioritized_spans"])
def test_tensor_storage_samples_same_priorities_as_sum_tree(name, monkeypatch):
    scenario = SCENARIOS[name]
    host_components = scenario.make_components()
    device_components = make_tensor_components(scenario)
    for components in (host_components, device_components):
        for step in range(6):
            components[0].add(**make_record(step))
    set_random_value(monkeypatch, host_components, 0.371)
    expected_batches = scenario.run(host_components, range(6, FINAL_STEP))
    actual_batches = scenario.run(device_components, range(6, FINAL_STEP))
    torch.testing.assert_close(actual_batches, expected_batches)
    assert expected_batches[-1]["weight"].min() < 0.9


@pytest.mark.parametrize("name", SCENARIOS)
def test_state_dict_moves_between_numpy_and_tensor_storage(name):
    scenario = SCENARIOS[name]
    original = scenario.make_components()
    scenario.run(original, range(SAVE_STEP))
    with force_tensor_storage():
        on_device = restore_components(scenario, original)
    assert to_comparable(on_device[0].contents()) == to_comparable(original[0].contents())
    for stageable in on_device:
        stageable.get_staged_calls()  # This moves a sampler's priorities to the device.
    restored = restore_components(scenario, on_device)
    expected_outputs = scenario.run(original, range(SAVE_STEP, FINAL_STEP))
    actual_outputs = scenario.run(restored, range(SAVE_STEP, FINAL_STEP))
    assert to_comparable(actual_outputs) == to_comparable(expected_outputs)


def use_staged_calls(components, record):
    """Add `record` and read a batch, with only the `run` of each staged call."""
    components[0].get_staged_calls()["add"].run(**record)
    calls = components[-1].get_staged_calls()
    if "draw" in calls:
        return calls["draw"].run()
    if "sample" not in calls:
        return {}
    batch = calls["sample"].run(BATCH_SIZE)
    if "update" in calls:
        calls["update"].run(batch["index"], torch.sin(batch["index"] * 1.0))
    return batch


@pytest.mark.parametrize("name", STAGED_SCENARIOS)
def test_staged_calls_in_one_trace_match_eager_calls_as_replay_wraps(name):
    scenario = SCENARIOS[name]
    eager, traced = make_tensor_components(scenario), make_tensor_components(scenario)
    for components in (eager, traced):
        torch.manual_seed(1)
        scenario.run(components, range(8))
    trial_state = [tensor for stageable in traced for tensor in stageable.get_staged_state()]
    snapshots = [tensor.clone() for tensor in trial_state]
    kernel = make_fx(lambda record: use_staged_calls(traced, record))(make_tensor_record(99))
    for tensor, snapshot in zip(trial_state, snapshots, strict=True):
        tensor.copy_(snapshot)

    for step in range(8, 30):
        torch.manual_seed(step)
        actual = kernel(make_tensor_record(step))
        traced[0].get_staged_calls()["add"].update_host()
        torch.manual_seed(step)
        eager[0].add(**make_record(step))
        if name in SAMPLER_SCENARIOS:
            expected = eager[-1].sample(BATCH_SIZE)
            assert to_comparable(actual) == to_comparable(expected)
            if name.startswith("prioritized"):
                eager[-1].update(expected["index"], torch.sin(expected["index"] * 1.0))
        elif name == "rollout":
            assert to_comparable(actual) == to_comparable(eager[0].draw())
        assert to_comparable(traced[0].contents()) == to_comparable(eager[0].contents())
        assert [int(bound) for bound in traced[0].step_bounds] == [eager[0].oldest_step, eager[0].write_step]


@pytest.mark.parametrize("name", STAGED_SCENARIOS)
@pytest.mark.usefixtures("fake_cuda")
def test_device_storage_reads_no_value_and_mixes_no_devices(name):
    scenario = SCENARIOS[name]
    components = scenario.make_components()
    record = map_tree(lambda array: torch.zeros(array.shape, dtype=getattr(torch, array.dtype.name)), make_record(0))
    for _ in range(8):
        components[0].add(**record)
    outputs = [scenario.read(components, 8), use_staged_calls(components, record)]
    assert {tensor.device for tensor in list_leaves(outputs)} == {CUDA}


@pytest.mark.parametrize("name", SCENARIOS)
def test_gpu_storage_resumes_from_host_and_transfers_only_for_numpy_goal_functions(name):
    scenario = SCENARIOS[name]
    host_components = scenario.make_components()
    scenario.run(host_components, range(SAVE_STEP))
    steps = range(SAVE_STEP, SAVE_STEP + 8)
    with open_gpu() as gpu:
        with gpu.device:
            components = scenario.make_components()
        for stageable, host_stageable in zip(components, host_components, strict=True):
            stageable.load_state_dict(copy_plain_data(host_stageable.state_dict()))
        for stageable in components:
            stageable.get_staged_calls()  # This uploads a sampler's priorities.
        records = [map_tree(lambda tensor: tensor.to(gpu.device), make_tensor_record(step)) for step in steps]
        with gpu.record_host_accesses() as accesses:
            for step, record in zip(steps, records, strict=True):
                components[0].add(**record)
                batch = scenario.read(components, step)
        assert {tensor.device for tensor in list_leaves(batch)} == {gpu.device}
        for stageable in components:
            stageable.check_errors()
        restored = restore_components(scenario, components)
    assert bool(accesses) == (name not in STAGED_SCENARIOS)
    scenario.run(host_components, steps)
    assert to_comparable(restored[0].contents()) == to_comparable(host_components[0].contents())


def test_hindsight_does_not_stage_sample_for_numpy_goal_functions():
    scenario = SCENARIOS["prioritized_hindsight"]
    components = make_tensor_components(scenario)
    scenario.run(components, range(3))
    assert list(components[-1].get_staged_calls()) == ["update"]


def test_sampler_on_device_uses_older_records_if_newest_are_discarded():
    with force_tensor_storage():
        replay = Replay(capacity=9)
    replay.extend(x=np.arange(3), discard=np.array([False, True, True]))
    sampler = WindowSampler(of=replay, newest=2)
    assert sampler.sample(20)["x"].unique().tolist() == [0]
    sampler.check_errors()


def test_sampler_on_device_reports_batch_without_valid_record():
    with force_tensor_storage():
        replay = Replay(capacity=9)
    sampler = WindowSampler(of=replay)
    replay.append(x=0, discard=True)
    assert not sampler.ready
    sampler.sample(4)
    replay.append(x=1)
    assert sampler.ready
    with pytest.raises(ValueError, match="had no valid record.*raise the event's 'after'"):
        sampler.check_errors()


def test_rollout_on_device_rejects_different_fields_and_reports_no_valid_record():
    with force_tensor_storage():
        rollout = Rollout(capacity=1)
    rollout.append(x=0, discard=True)
    rollout.deal(x=torch.zeros(1, 1))
    with pytest.raises(ValueError, match="every record of a rollout was discarded"):
        rollout.check_errors()
    with pytest.raises(ValueError, match="each `deal` must have the fields of the first"):
        rollout.deal(y=torch.zeros(1, 1))


def test_user_sampler_gets_numpy_storage_and_returns_device_tensors():
    with torch.device("meta"):
        replay = Replay(capacity=40)
        samplers = [WindowSampler(of=replay), PairSampler(of=replay, prioritized=True)]
        replay.add(**make_tensor_record(0))
        batches = [sampler.sample(BATCH_SIZE) for sampler in samplers]
    assert batches[1]["valid"].shape == (BATCH_SIZE, 2)
    assert {tensor.device.type for tensor in list_leaves([batches, replay.contents()])} == {"meta"}
    assert [stageable.get_staged_calls() for stageable in (replay, *samplers)] == [{}, {}, {}]


def test_replay_rejects_capacity_that_exceeds_device_memory(monkeypatch):
    monkeypatch.setattr("components.memory_limits.get_device_memory", lambda _: 10**9)
    replays = {on_host: Replay(capacity=10**7, on_host=on_host) for on_host in (False, True)}
    for replay in replays.values():
        replay.append(obs=np.zeros(25, np.float32), next_obs=np.zeros(25, np.float32))
    replays[True].require_device_memory(CUDA)
    # A device stores both observations: 200 bytes and 3 flags for each step.
    message = "needs 2.0 GB of memory, and the device cuda:0 has 1.0 GB; lower its 'capacity', or set its 'on_host'"
    with pytest.raises(ValueError, match=message):
        replays[False].require_device_memory(CUDA)
