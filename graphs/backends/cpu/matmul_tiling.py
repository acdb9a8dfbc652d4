"""Lays out a matmul for oneDNN's microkernel: one shard of the left operand per thread, and the columns in panels."""

import math

import torch
from torch import Tensor

from graphs.backends.inductor_patches import brgemm

_PANEL_WIDTHS = {16: (64, 48, 32), 8: (32, 24, 16)}
"""By vector width: the panel widths that fill four, three or two registers, in order of preference."""
_MAX_SINGLE_PANEL_ELEMENTS = {16: 2**17, 8: 2**15}
"""By vector width: the number of elements that fit in the private cache of such a core, in any layout."""
_MIN_ROWS_PER_SHARD = 32
_MIN_PARALLEL_SIZE = 2**18
"""A matmul with fewer multiply-adds runs on one thread."""


def multiply_tiled(left: Tensor, right: Tensor, threads: int) -> Tensor:
    """Return `left @ right` in float32, computed by the microkernel on up to `threads` threads.

    `left` is (rows, inner) and `right` is (inner, columns). If they are bfloat16, `inner` must be even.
    """
    row_count, inner_size = left.shape
    column_count = right.shape[1]
    # Computing the transposed result instead may need fewer copies, even though it must be transposed back.
    transposed_copy_count = _count_copied_elements(right.t(), left.t()) + row_count * column_count
    if transposed_copy_count < _count_copied_elements(left, right):
        return multiply_tiled(right.t(), left.t(), threads).t()

    panel_width = _select_panel_width(right)
    if row_count * inner_size * column_count < _MIN_PARALLEL_SIZE:
        threads = 1
    # In a weight gradient, the inner dimension is the batch, and each thread already has its part of that in its cache.
    splits_inner = (
        not left.is_contiguous()
        and inner_size % (2 * threads) == 0
        and 2 * inner_size >= threads * min(row_count, column_count)
    )
    if splits_inner:
        left_shards = left.reshape(row_count, threads, -1).transpose(0, 1)
    else:
        shard_count = math.gcd(row_count, threads) if row_count >= threads * _MIN_ROWS_PER_SHARD else 1
        left_shards = left.reshape(shard_count, -1, inner_size)

    if left.dtype is torch.bfloat16:
        right = _pack_bfloat16_pairs(right)
    right_shard_count = threads if splits_inner else 1
    panels = right.reshape(right_shard_count, -1, column_count // panel_width, panel_width).transpose(1, 2)

    result = brgemm.get_tiled_matmul_operator()(left_shards, panels, threads)
    if splits_inner and threads > 1:
        result = result.sum(0)
    return result.view(row_count, column_count)


def _select_panel_width(right: Tensor) -> int:
    """Return the number of columns of `right` in each panel. A single panel needs no copy of a contiguous matrix."""
    vector_width = brgemm.get_vector_width()
    column_count = right.shape[1]
    fits_in_cache = right.numel() <= _MAX_SINGLE_PANEL_ELEMENTS[vector_width]
    if right.is_contiguous() and right.dtype is torch.float32 and fits_in_cache:
        return column_count
    return next((width for width in _PANEL_WIDTHS[vector_width] if column_count % width == 0), column_count)


def _count_copied_elements(*operands: Tensor) -> int:
    """Return the number of elements that must be copied to make all `operands` contiguous."""
    return sum(operand.numel() for operand in operands if not operand.is_contiguous())


def _pack_bfloat16_pairs(matrix: Tensor) -> Tensor:
    """Pack each two vertically adjacent values of the bfloat16 `matrix` into one 4-byte element, halving its rows."""
    if matrix.t().is_contiguous():
        return matrix.t().view(torch.float32).t()
    # Inductor removes a cast that is immediately undone, so round to bfloat16 explicitly.
    bits = matrix.float().view(torch.int32) + 0x8000
    low_halves = (bits[0::2] >> 16) & 0xFFFF
    high_halves = bits[1::2] & -0x10000
    return low_halves | high_halves
