from unittest import mock

import pytest
import torch

from graphs.backends.cpu import autotune
from graphs.backends.inductor_patches import brgemm

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def time_matmuls(monkeypatch):
    """A mock of the benchmark, on a machine with 12 threads: the candidate thread counts are 2, 4 and 8."""
    benchmark = mock.Mock()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 12)
    monkeypatch.setattr(autotune, "_time_matmuls", benchmark)
    return benchmark


@pytest.mark.parametrize(("timings", "expected_count"), [([4, 9, 1], 2), ([4, 2, 1.9], 4), ([4, 2, 1], 8)])
def test_thread_autotuning_stops_below_speedup_threshold(time_matmuls, timings, expected_count):
    time_matmuls.return_value = timings
    assert autotune.select_thread_count(256**3) == expected_count


def test_thread_autotuning_is_cached(time_matmuls):
    time_matmuls.return_value = [4, 2, 1.9]
    assert autotune.select_thread_count(256**3) == 4
    assert autotune.select_thread_count(256**3 + 1) == 4
    assert time_matmuls.call_count == 1


def test_thread_autotuning_selects_one_thread_for_narrow_layers(time_matmuls):
    assert autotune.select_thread_count(64**3) == 1
    time_matmuls.assert_not_called()


@pytest.mark.parametrize(
    ("is_available", "cpu_name", "timings", "expected_threshold"),
    [
        (True, "Intel Xeon", [1, 1.1], 1),
        (True, "Intel Xeon", [1, 2], None),
        (True, "AMD EPYC", [1, 2], 1),
        (False, "AMD EPYC", [2, 1], None),
    ],
)
def test_onednn_threshold_selects_microkernel_unless_much_slower(
    time_matmuls, monkeypatch, is_available, cpu_name, timings, expected_threshold
):
    monkeypatch.setattr(brgemm, "is_available", lambda: is_available)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": cpu_name})
    time_matmuls.return_value = timings
    assert autotune.get_onednn_threshold() == expected_threshold
