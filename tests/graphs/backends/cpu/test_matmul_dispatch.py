import pytest
import torch

from graphs.backends import inductor
from graphs.backends.cpu.matmul_dispatch import make_matmul_decompositions
from graphs.backends.inductor_patches import brgemm
from tests.graphs.backends.helpers import make_matmul_operands

THIN_SHAPES = [(1, 9, 20), (20, 1, 9), (20, 9, 1), (20, 3, 9), (20, 9, 3), (3, 20, 9)]
LARGE_SHAPES = [(128, 20, 130), (20, 128, 192), (129, 9, 700), (10, 64, 96), (96, 512, 320), (256, 2, 256)]


@pytest.mark.parametrize("vector_width", [8, 16])
@pytest.mark.parametrize(
    ("threads", "onednn_threshold", "expected_count"), [(1, None, 24), (1, 1, 48), (2, 1, 48), (3, 10_000, 48)]
)
def test_mm_decomposition_matches_matmul(threads, onednn_threshold, expected_count, vector_width, monkeypatch):
    monkeypatch.setattr(brgemm, "get_vector_width", lambda: vector_width)
    decompose_mm = make_matmul_decompositions(onednn_threshold, threads)[torch.ops.aten.mm.default]
    decomposed_count = 0
    for left, right in make_matmul_operands(THIN_SHAPES + LARGE_SHAPES):
        result = decompose_mm(left, right)
        if result is not NotImplemented:
            torch.testing.assert_close(result, left @ right, atol=0, rtol=0)
            decomposed_count += 1
    assert decomposed_count == expected_count


def test_mm_decomposition_uses_loops_for_single_row():
    inputs = [torch.ones(1, 1024), torch.ones(1024, 1024)]
    module, _ = inductor.trace_function(lambda row, weight: [row.mm(weight.t())], inputs)
    code = inductor.apply_decompositions(module, inputs, make_matmul_decompositions(1, 1)).code
    assert "sum" in code
    assert "tiled_matmul" not in code


def test_mm_decomposition_uses_dot_products_for_tall_matmul_with_two_columns():
    left, right = make_matmul_operands([(2048, 64, 2)])[0]
    result = make_matmul_decompositions(None, 1)[torch.ops.aten.mm.default](left.contiguous(), right)
    torch.testing.assert_close(result, left @ right, atol=0, rtol=0)


def test_mm_decomposition_skips_empty_operands():
    decompose_mm = make_matmul_decompositions(1, 2)[torch.ops.aten.mm.default]
    assert decompose_mm(torch.ones(9, 0), torch.ones(0, 9)) is NotImplemented


def test_mm_decomposition_keeps_dtype_of_small_bfloat16_matmul():
    inputs = [torch.ones(9, 20, dtype=torch.bfloat16), torch.ones(20, 9, dtype=torch.bfloat16)]
    module, _ = inductor.trace_function(lambda left, right: [left.mm(right)], inputs)
    (result,) = inductor.apply_decompositions(module, inputs, make_matmul_decompositions(None, 1))(*inputs)
    assert result.dtype == torch.bfloat16
    assert result.unique().tolist() == [20]
