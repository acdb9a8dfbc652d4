import itertools

import pytest
import torch

from graphs.backends.cpu.matmul_tiling import multiply_tiled
from graphs.backends.inductor_patches import brgemm
from tests.graphs.backends.helpers import build_kernel, make_matmul_operands, needs_compiler

needs_bfloat16 = pytest.mark.skipif(not brgemm.supports_bfloat16(), reason="no bfloat16 microkernel on this CPU")


def list_operand_pairs(inputs):
    """Pair up `inputs`. The last one provides views with an offset, and with a stride of zero."""
    *matrices, base = inputs
    return [
        *itertools.batched(matrices, 2, strict=True),
        (base[3:, 1:65], base[5:69]),
        (base[:1].expand(70, -1), base[1:].t()),
    ]


@needs_compiler
@pytest.mark.skipif(not brgemm.is_available(), reason="no microkernel on this machine or in this tier")
@pytest.mark.parametrize("dtype", [torch.float32, pytest.param(torch.bfloat16, marks=needs_bfloat16)])
def test_compiled_microkernel_matches_matmul(dtype, tmp_path):
    def multiply_pairs(*tensors):
        return [multiply_tiled(left, right, 2).contiguous() for left, right in list_operand_pairs(tensors)]

    pairs = make_matmul_operands([(128, 20, 130), (10, 64, 96), (96, 512, 320)], dtype)
    inputs = [matrix.clone() for pair in pairs for matrix in pair]
    inputs.append(torch.arange(70.0 * 66).view(70, 66).remainder(7).to(dtype))
    results = build_kernel(multiply_pairs, inputs, tmp_path, threads=2)(inputs)
    for result, (left, right) in zip(results, list_operand_pairs(inputs), strict=True):
        torch.testing.assert_close(result, left.float() @ right.float(), atol=0, rtol=0)
