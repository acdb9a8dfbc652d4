import math

import pytest
import torch

from graphs.backends.cpu.pointwise_decompositions import POINTWISE_DECOMPOSITIONS, compute_tanh


def test_compute_tanh_matches_float64_and_stays_within_one():
    magnitudes = torch.cat([torch.logspace(-30, 30, 10_000), torch.linspace(0, 12, 100_000)])
    values = torch.cat([magnitudes, -magnitudes])
    result = compute_tanh(values)
    torch.testing.assert_close(result.double(), values.double().tanh(), rtol=5e-7, atol=0)
    assert result.abs().max() == 1


def test_compute_tanh_handles_non_finite_values():
    result = compute_tanh(torch.tensor([-math.inf, math.inf, math.nan]))
    torch.testing.assert_close(result, torch.tensor([-1, 1, math.nan]), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("size", "dtype", "is_decomposed"),
    [(4096, torch.float32, True), (4095, torch.float32, False), (4096, torch.float64, False)],
)
def test_tanh_decomposition_applies_only_to_large_float32_tensors(size, dtype, is_decomposed):
    result = POINTWISE_DECOMPOSITIONS[torch.ops.aten.tanh.default](torch.ones(size, dtype=dtype))
    assert (result is not NotImplemented) == is_decomposed
