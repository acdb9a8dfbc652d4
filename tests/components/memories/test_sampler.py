import numpy as np
import pytest
import torch

from components.memories import FifoBuffer, Replay, WindowSampler
from components.schedules import LinearSchedule
from tests.components.memories.helpers import array_library, numpy_only, sample_and_check  # noqa: F401


def make_prioritized_sampler(td_errors, capacity=5, alpha=1.0, epsilon=0.0, **options):
    """Return a sampler over one record for each of `td_errors`. The field `x` is the record's index."""
    replay = Replay(capacity=capacity)
    replay.extend(x=np.arange(len(td_errors)))
    sampler = WindowSampler(of=replay, prioritized=True, alpha=alpha, epsilon=epsilon, **options)
    sampler.update(torch.arange(len(td_errors)), torch.tensor(td_errors))
    return sampler


def measure_frequencies(sampler, sample_count=17_000):
    """Return the relative frequency of each sampled value of the field `x`."""
    values, counts = np.unique(sampler.sample(sample_count)["x"], return_counts=True)
    return dict(zip(values.tolist(), counts / sample_count, strict=True))


@pytest.mark.parametrize(("newest", "expected_values"), [(None, range(8, 20)), (4, range(16, 20))])
def test_sampler_is_uniform_over_eligible_records(newest, expected_values):
    replay = Replay(capacity=12)
    for step in range(10):
        replay.add(x=np.array([2 * step, 2 * step + 1]))
    frequencies = measure_frequencies(WindowSampler(of=replay, newest=newest), 24_000)
    assert frequencies == pytest.approx(dict.fromkeys(expected_values, 1 / len(expected_values)), abs=0.01)


def test_prioritized_sampler_samples_in_proportion_to_priority():
    sampler = make_prioritized_sampler([10.0, 5.0, 2.0])
    assert measure_frequencies(sampler) == pytest.approx({0: 10 / 17, 1: 5 / 17, 2: 2 / 17}, abs=1e-3)


@numpy_only
def test_prioritized_sampler_does_not_accumulate_rounding_errors():
    sampler = make_prioritized_sampler([10.0, 5.0, 2.0])
    for _ in range(1000):
        sampler.update(torch.randint(3, (100,)), 10 ** (12 * torch.rand(100) - 6))
    batch = sampler.sample(1000)
    assert sampler.priorities.total == pytest.approx(sampler.priorities[np.arange(5)].sum(), rel=1e-12)
    assert batch["index"].max() < 3
    assert batch["weight"].min() > 0
    assert batch["weight"].max() <= 1


@pytest.mark.parametrize(("step", "expected_weights"), [(0, [0.25, 0.5, 1]), (10, [1 / 16, 0.25, 1])])
def test_prioritized_sampler_normalizes_weights_with_scheduled_beta(step, expected_weights):
    sampler = make_prioritized_sampler([16.0, -4.0, 1.0], beta=LinearSchedule(start=0.5, end=1, steps=10))
    batch = sampler.sample(100, step=torch.tensor(step))
    weights_by_index = dict(zip(batch["index"].tolist(), batch["weight"].tolist(), strict=True))
    assert weights_by_index == dict(enumerate(expected_weights))


def test_prioritized_sampler_gives_zero_error_epsilon_priority():
    sampler = make_prioritized_sampler([8.0, 0.0], alpha=0.5, epsilon=1.0)
    assert measure_frequencies(sampler) == pytest.approx({0: 3 / 4, 1: 1 / 4}, abs=1e-3)


def test_prioritized_sampler_gives_new_records_max_priority():
    sampler = make_prioritized_sampler([8.0, 0.0], capacity=3, alpha=0.5, epsilon=1.0)
    sampler.of.append(x=2)
    assert measure_frequencies(sampler) == pytest.approx({0: 3 / 7, 1: 1 / 7, 2: 3 / 7}, abs=1e-3)
    sampler.of.extend(x=np.array([3, 4]))
    assert measure_frequencies(sampler) == pytest.approx({2: 1 / 3, 3: 1 / 3, 4: 1 / 3}, abs=1e-3)


def test_prioritized_sampler_skips_discarded_and_cleared_records():
    buffer = FifoBuffer(capacity=4)
    sampler = WindowSampler(of=buffer, prioritized=True)
    buffer.extend(x=np.arange(4))
    assert set(measure_frequencies(sampler)) == {0, 1, 2, 3}
    buffer.extend(x=np.array([4, 5]), discard=np.array([False, True]))
    assert set(measure_frequencies(sampler)) == {4}


def test_prioritized_sampler_rejects_zero_total_priority():
    sampler = make_prioritized_sampler([0.0, 0.0])
    with pytest.raises(ValueError, match="every priority is 0; set 'epsilon' above 0"):
        sample_and_check(sampler)


def test_prioritized_sampler_rejects_non_finite_error():
    with pytest.raises(ValueError, match="the TD errors are not finite"):
        sample_and_check(make_prioritized_sampler([1.0, float("nan")]))


@pytest.mark.parametrize("prioritized", [False, True])
def test_sampler_is_uniform_over_records_that_are_not_discarded(prioritized):
    replay = Replay(capacity=12)
    for step in range(7):
        values = 3 * step + np.arange(3)
        replay.add(x=values, discard=values % 4 == 0)
    frequencies = measure_frequencies(WindowSampler(of=replay, prioritized=prioritized))
    assert frequencies == pytest.approx(dict.fromkeys([9, 10, 11, 13, 14, 15, 17, 18, 19], 1 / 9), abs=0.01)


def test_sampler_is_ready_when_only_later_env_has_valid_records():
    replay = Replay(capacity=12)
    for _ in range(3):
        replay.add(x=np.arange(2), discard=np.array([True, False]))
    sampler = WindowSampler(of=replay)
    assert sampler.ready
    assert measure_frequencies(sampler, 20) == {1: 1}
