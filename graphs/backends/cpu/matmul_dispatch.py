"""Selects the implementation of each matmul: fused loops, oneDNN's microkernel or torch's default library.

Matmuls bound the speed of an update. The size of a matmul is its number of multiply-adds.
"""

from typing import Any

import torch
from torch import Tensor

from graphs.backends import inductor
from graphs.backends.cpu.matmul_tiling import multiply_tiled
from graphs.backends.inductor_patches import brgemm

_MIN_VECTORIZED_LENGTH = 8
"""A matmul with a dimension shorter than this is thin."""
_MAX_LOOP_SIZE = 70_000
"""Up to this size, a thin matmul is faster as loops, which fuse with the adjacent operations."""
_MIN_TALL_ROWS = 2048
"""From this number of rows, a matmul with two columns is faster as dot products, which fuse with the previous layer."""
_MIN_BFLOAT16_SIZE = 4_000_000
"""Below this size, converting the operands costs more than bfloat16 saves."""


def make_matmul_decompositions(onednn_threshold: int | None, threads: int) -> inductor.Decompositions:
    """Return decompositions of `mm` and `addmm` for a kernel that runs on `threads` threads.

    Float32 matmuls of at least the size `onednn_threshold` use oneDNN's microkernel. If it is None, none do.
    """

    def decompose_mm(left: Tensor, right: Tensor) -> Any:
        size = left.numel() * right.shape[1]
        if size == 0:
            return NotImplemented
        if left.dtype is torch.float32:
            return multiply_float32(left, right, size)
        if left.dtype is torch.bfloat16:
            return multiply_bfloat16(left, right, size)
        return NotImplemented

    def decompose_addmm(bias: Tensor, left: Tensor, right: Tensor, **scale_factors: float) -> Any:
        return NotImplemented if scale_factors else left.mm(right) + bias

    def multiply_float32(left: Tensor, right: Tensor, size: int) -> Any:
        shortest_dimension = min(*left.shape, right.shape[1])
        if shortest_dimension == 1 or (shortest_dimension < _MIN_VECTORIZED_LENGTH and size <= _MAX_LOOP_SIZE):
            return _multiply_with_loops(left, right)
        if right.shape[1] == 2 and len(left) >= _MIN_TALL_ROWS and left.is_contiguous():
            return torch.stack([(left * column).sum(1) for column in right.t()]).t()
        if onednn_threshold is not None and size >= onednn_threshold:
            return multiply_tiled(left, right, threads)
        return NotImplemented

    def multiply_bfloat16(left: Tensor, right: Tensor, size: int) -> Any:
        if size < _MIN_BFLOAT16_SIZE:
            left_float32 = left.float()
            right_float32 = right.float()
            result = multiply_float32(left_float32, right_float32, size)
            if result is NotImplemented:
                result = torch.mm(left_float32, right_float32)
            return result.bfloat16()
        if brgemm.supports_bfloat16() and left.shape[1] % 2 == 0:
            return multiply_tiled(left, right, threads).bfloat16()
        return NotImplemented

    return {torch.ops.aten.mm.default: decompose_mm, torch.ops.aten.addmm.default: decompose_addmm}


def _multiply_with_loops(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` as a broadcast multiplication and a sum.

    The operands are arranged so that a long dimension is contiguous in memory, which lets Inductor vectorize the loops.
    """
    row_count, inner_size = left.shape
    column_count = right.shape[1]
    if row_count >= _MIN_VECTORIZED_LENGTH:
        if inner_size < _MIN_VECTORIZED_LENGTH:
            return (left[:, :, None] * inductor.force_row_major(right)[None]).sum(1)
        if left.is_contiguous():
            return (left[:, None, :] * inductor.force_row_major(right.t())[None]).sum(2)
        if column_count > 1:
            return (left.t()[:, None, :] * right[:, :, None]).sum(0).t()
    return (left[:, :, None] * right[None]).sum(1)
