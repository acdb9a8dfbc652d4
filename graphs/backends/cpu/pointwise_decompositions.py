"""Decompositions of pointwise operators whose library implementation dominates the time of a layer."""

from typing import Any

import torch
from torch import Tensor

from graphs.backends import inductor

_MIN_DECOMPOSED_SIZE = 4096
"""For fewer elements, the gain does not repay the longer build."""
_TANH_SATURATION = 10.0
"""From this magnitude on, tanh rounds to 1 in float32."""


def compute_tanh(value: Tensor) -> Tensor:
    """Return tanh of the float32 `value`, with a relative error below 5e-7, from arithmetic and one division.

    Lambert's continued fraction, cut after 7 terms, gives tanh(value / 2) = p / q. Then tanh(value) = 2pq / (p² + q²).
    """
    half = value.clamp(-_TANH_SATURATION, _TANH_SATURATION) * 0.5
    square = half * half
    p = (((square + 378) * square + 17325) * square + 135135) * half
    q = ((square * 28 + 3150) * square + 62370) * square + 135135
    return (2 * p * q / (p * p + q * q)).clamp(-1, 1)


def _decompose_tanh(value: Tensor) -> Any:
    is_worthwhile = value.dtype is torch.float32 and value.numel() >= _MIN_DECOMPOSED_SIZE
    return compute_tanh(value) if is_worthwhile else NotImplemented


POINTWISE_DECOMPOSITIONS: inductor.Decompositions = {torch.ops.aten.tanh.default: _decompose_tanh}
