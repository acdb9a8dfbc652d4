"""Compares a newly built kernel with its FX graph.

No fixed tolerance fits every graph: Adam's first steps amplify the rounding error of near-zero gradients, bfloat16 is
coarse, and a comparison can flip. So each result's tolerance is measured, by running the graph with less precision.
"""

import contextlib
import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx

from components.trees import list_leaves
from graphs.backends import inductor
from graphs.backends.inductor import Kernel

_ROUNDING_BY_DTYPE = {
    torch.float64: (torch.int64, 5),
    torch.float32: (torch.int32, 5),
    torch.float16: (torch.int16, 1),
    torch.bfloat16: (torch.int16, 1),
}
"""The integer dtype of the same size, and the number of mantissa bits that a low-precision run drops."""
_ROUNDING_ERROR_FACTOR = 8
"""A result may be wrong by this multiple of its largest error in the low-precision runs."""
_RELATIVE_TOLERANCE = 1e-3
"""It may also be wrong by this fraction of an output's largest element, or of an argument's largest change."""
_RETRY_COUNT = 2
_MAX_PERTURBATION = 0.02


class KernelMismatchError(RuntimeError):
    """A kernel's results differ from those of its FX graph by more than rounding explains."""


def verify_kernel(kernel: Kernel, module: fx.GraphModule, arguments: list[Tensor]) -> None:
    """Raise `KernelMismatchError` unless `kernel` returns the outputs of `module`, and updates `arguments` as it does.

    Both run on copies, from the current RNG state, which is preserved. A mismatch must persist on perturbed arguments,
    because a tie that rounding breaks the other way does not.
    """
    with inductor.disable_grad_and_autocast():
        mismatch = _find_mismatch(kernel, module, arguments)
        if mismatch is None:
            return
        if all(_find_mismatch(kernel, module, _perturb_copies(arguments, seed)) for seed in range(_RETRY_COUNT)):
            raise KernelMismatchError(f"the compiled kernel disagrees with eager code in {mismatch}")


def _find_mismatch(kernel: Kernel, module: fx.GraphModule, arguments: list[Tensor]) -> str | None:
    """Return the name of the first result of `kernel` that is out of tolerance, or None."""
    expected_results = _run_on_copies(lambda copies: module(*copies), arguments)
    actual_results = _run_on_copies(kernel, arguments)
    if [result.shape for result in actual_results] != [result.shape for result in expected_results]:
        return "the shapes of its outputs"
    rounding_errors = _measure_rounding_errors(module, arguments, expected_results)
    output_count = len(expected_results) - len(arguments)
    initial_values = [*map(torch.zeros_like, expected_results[:output_count]), *arguments]
    for index, (actual, expected) in enumerate(zip(actual_results, expected_results, strict=True)):
        tolerance = _ROUNDING_ERROR_FACTOR * rounding_errors[index]
        if expected.is_floating_point():
            change = (expected - initial_values[index]).nan_to_num(0, 0, 0)
            tolerance += _RELATIVE_TOLERANCE * _compute_max_error(torch.zeros_like(change), change)
        if _compute_max_error(actual, expected) > tolerance:
            return f"output {index}" if index < output_count else f"argument {index - output_count}"
    return None


def _run_on_copies(function: Callable[[list[Tensor]], list[Tensor]], arguments: list[Tensor]) -> list[Tensor]:
    """Return the outputs of `function` on copies of `arguments`, followed by those copies."""
    copies = copy.deepcopy(arguments)  # Unlike `clone`, this keeps all strides and shared storage.
    with torch.random.fork_rng(devices=[]):
        return [*function([*copies]), *copies]


def _measure_rounding_errors(
    module: fx.GraphModule, arguments: list[Tensor], expected_results: list[Tensor]
) -> list[float]:
    """Return the largest error of each result when `module` rounds toward zero, to nearest, and away from zero."""
    errors = [0.0] * len(expected_results)
    for rounding_offset in (0.0, 0.5, 1.0):
        run_module = _LowPrecisionInterpreter(module, rounding_offset).boxed_run
        with contextlib.suppress(RuntimeError, IndexError):  # A rounded value may be outside an operator's domain.
            results = _run_on_copies(run_module, arguments)
            for index, expected in enumerate(expected_results):
                errors[index] = max(errors[index], _compute_max_error(results[index], expected))
    return errors


def _compute_max_error(actual: Tensor, expected: Tensor) -> float:
    """Return the largest absolute difference. It ignores the NaNs of `expected`, and is infinite for any other."""
    differs = (actual != expected) & ~expected.isnan()
    if not differs.any():
        return 0.0
    dtype = torch.promote_types(expected.dtype, torch.float64)
    error = (actual[differs].to(dtype) - expected[differs].to(dtype)).abs().max().item()
    return math.inf if math.isnan(error) else error


def _perturb_copies(arguments: list[Tensor], seed: int) -> list[Tensor]:
    """Return copies of `arguments` with slightly smaller fractions. Whole numbers, such as masks, are unchanged."""
    generator = torch.Generator().manual_seed(seed)
    copies = copy.deepcopy(arguments)
    for tensor in filter(_is_writable_float, copies):
        factors = 1 - _MAX_PERTURBATION * torch.rand(tensor.shape, generator=generator)
        tensor.copy_(tensor.where(tensor == tensor.round(), tensor * factors))
    return copies


def _is_writable_float(value: object) -> bool:
    """Return whether `value` is a floating-point tensor that is not broadcast, so that it can be modified in place."""
    if not isinstance(value, Tensor) or value.dtype not in _ROUNDING_BY_DTYPE:
        return False
    return all(stride or size == 1 for size, stride in zip(value.shape, value.stride(), strict=True))


class _LowPrecisionInterpreter(fx.Interpreter):
    """Rounds every tensor to a shorter mantissa. Unlike added noise, this preserves equality and small integers.

    `rounding_offset` is 0 to round toward zero, 0.5 to nearest, and 1 away from zero.
    """

    def __init__(self, module: fx.GraphModule, rounding_offset: float) -> None:
        super().__init__(module)
        self._rounding_offset = rounding_offset

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        for tensor in filter(_is_writable_float, list_leaves(result)):
            integer_dtype, bit_count = _ROUNDING_BY_DTYPE[tensor.dtype]
            mask = 2**bit_count - 1
            bits = (tensor.view(integer_dtype) + math.ceil(mask * self._rounding_offset)) & ~mask
            tensor.copy_(bits.view(tensor.dtype).where(tensor.isfinite(), tensor))
        return result
