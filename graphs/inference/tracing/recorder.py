"""Recording the torch calls of one eager run as a function of NumPy arrays.

The function omits the Python code between the calls, and each call whose result is constant, unused or a copy. Calls on
small tensors use NumPy. `make_fx` does not suit this: it takes seconds to import, and it cannot record a branch.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from components.trees import Tree
from graphs.inference.tracing.numpy_equivalents import NUMPY_EQUIVALENTS
from graphs.inference.tracing.program import Program, Variable, list_instances

_MAX_NUMPY_SIZE = 4096
"""A call with a larger result stays in torch, whose kernels are faster."""
_TOLERANCE = 1e-3
"""It separates a difference in rounding from one in semantics, as in some kinds of advanced indexing."""

TraceFunction = Callable[[Sequence[np.ndarray]], Tree | None]


class Trace(NamedTuple):
    """A recorded run, which is valid for inputs of the same shapes and dtypes."""

    run: TraceFunction
    """Maps input arrays to result arrays. If a guard fails, it returns None and leaves the RNG state unchanged."""
    is_random: bool
    """Whether `run` samples from torch's global generator."""


class _Value(NamedTuple):
    """The variables that hold one value for each library. The conversion is removed if nothing reads its result."""

    array: Variable
    tensor: Variable


class TraceRecorder(TorchFunctionMode):
    """A context that records the torch calls that depend on the distinct tensors `inputs`, or on random numbers.

    Every other tensor is a constant. Guards check that each `bool(tensor)` has its recorded result, and that no tensor
    from which a constant was computed has been modified since. The recorded code must read tensors in no other way. It
    gets the same bits as the trace will compute. Run it without gradients and outside inference mode.
    """

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.has_mutation = False
        """Whether a call modified a tensor in place, which makes the recording invalid."""
        self._is_random = False
        self._uses_torch = False
        self._new_tensor: Tensor | None = None
        self._program = Program()
        self._values = WeakIdKeyDictionary()
        self._guarded_constants = WeakIdKeyDictionary()
        for index, tensor in enumerate(inputs):
            self._bind_arrays([tensor], self._program.add_call(operator.getitem, [Program.ARGUMENT, index]))

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = list_instances((args, kwargs), Tensor)
        versions = _list_versions(operands)
        rng_state = torch.get_rng_state()
        result = func(*args, **kwargs)
        is_random = not torch.equal(rng_state, torch.get_rng_state())
        # `torch.distributions` samples with `torch.empty(...).normal_()`, which no other tensor can observe.
        fills_new_tensor = is_random and result is self._new_tensor
        self.has_mutation |= _list_versions(operands) != versions and not fills_new_tensor
        self._new_tensor = result if func is torch.empty else None

        outputs = list_instances(result, Tensor)
        is_condition = func is Tensor.__bool__
        is_metadata = not outputs and not is_condition
        if is_metadata or self.has_mutation:
            return result
        if is_random or func is torch.empty:
            self._record_torch_call(func, args, kwargs, result, is_random)
        elif not any(operand in self._values for operand in operands):
            self._fold_constant(operands, outputs)
        elif is_condition:
            self._guard_condition(operands[0], result)
        elif operands[0] in self._values and _is_copy(func, operands[0], result):
            self._values[result] = self._values[operands[0]]
        elif (numpy_result := _compute_with_numpy(func, args, kwargs, result)) is not None:
            self._record_numpy_call(func, args, kwargs, numpy_result)
            return numpy_result
        else:
            self._record_torch_call(func, args, kwargs, result, is_random=False)
        return result

    def build_trace(self, results: Tree) -> Trace:
        """Return the trace that computes `results`, a tree of tensors from the recorded run."""
        run_trace = self._program.build_function(self._to_array_operand(results))
        run_trace = np.errstate(all="ignore")(run_trace)  # Like torch, do not warn of an overflow or a NaN.
        if self._uses_torch:
            run_trace = torch.inference_mode()(run_trace)
        if self._is_random:
            run_trace = _rewind_rng_on_failure(run_trace)
        return Trace(run_trace, self._is_random)

    def _record_numpy_call(self, func: Callable[..., Any], args: Any, kwargs: Any, result: Any) -> None:
        args, kwargs = self._to_array_operand((args, kwargs))
        variables = self._program.add_call(NUMPY_EQUIVALENTS[func], args, kwargs, unpacked_count=_get_length(result))
        self._bind_arrays(list_instances(result, Tensor), variables)

    def _record_torch_call(
        self, func: Callable[..., Any], args: Any, kwargs: Any, result: Any, is_random: bool
    ) -> None:
        self._uses_torch = True
        self._is_random |= is_random
        args, kwargs = _map_tensors(self._get_tensor_operand, (args, kwargs))
        # An unused sample is kept, because it advances the generator for the later ones.
        variables = self._program.add_call(
            func, args, kwargs, unpacked_count=_get_length(result), has_side_effects=is_random
        )
        for tensor, variable in zip(list_instances(result, Tensor), variables, strict=True):
            (array_variable,) = self._program.add_call(Tensor.numpy, [variable])
            self._values[tensor] = _Value(array_variable, variable)

    def _bind_arrays(self, tensors: list[Tensor], variables: list[Variable]) -> None:
        """Record that each of `variables` holds the corresponding one of `tensors`, as an array."""
        for tensor, variable in zip(tensors, variables, strict=True):
            (tensor_variable,) = self._program.add_call(torch.from_numpy, [variable])
            self._values[tensor] = _Value(variable, tensor_variable)

    def _get_tensor_operand(self, tensor: Tensor) -> Variable | Tensor:
        return self._values[tensor].tensor if tensor in self._values else tensor

    def _to_array_operand(self, value: Any) -> Any:
        """Replace each tensor in `value` by its array variable or, if it is a constant, by an array on its memory."""
        return _map_tensors(
            lambda tensor: self._values[tensor].array if tensor in self._values else tensor.numpy(force=True), value
        )

    def _fold_constant(self, operands: list[Tensor], outputs: list[Tensor]) -> None:
        """Guard the constants `operands` against modification. `outputs` were computed from them, and need no guard."""
        for tensor in operands:
            if tensor not in self._guarded_constants and not tensor.is_inference():
                self._program.add_guard("{}._version == {}", tensor, tensor._version)
        for tensor in [*operands, *outputs]:
            self._guarded_constants[tensor] = True

    def _guard_condition(self, condition: Tensor, expected: bool) -> None:
        value = self._values[condition]
        self._program.add_guard("{}" if expected else "not {}", value.array)
        if condition.dtype is torch.bool:
            # After the guard, the value is a constant.
            for tensor in [tensor for tensor, other_value in self._values.items() if other_value is value]:
                del self._values[tensor]
                self._guarded_constants[tensor] = True


def _map_tensors(function: Callable[[Tensor], Any], value: Any) -> Any:
    return map_aggregate(value, lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf)


def _get_length(result: Tensor | Sequence[Tensor]) -> int | None:
    return None if isinstance(result, Tensor) else len(result)


def _list_versions(tensors: list[Tensor]) -> list[int]:
    """Return the count of in-place modifications of each of `tensors` that can be modified outside inference mode."""
    return [tensor._version for tensor in tensors if not tensor.is_inference()]


def _is_copy(func: Callable[..., Any], original: Tensor, result: Any) -> bool:
    """Return whether `result`, which `func` returned for `original`, is a clone or a view with the same elements."""
    if not isinstance(result, Tensor) or result.shape != original.shape or result.dtype is not original.dtype:
        return False
    has_same_elements = func is Tensor.clone or result.data_ptr() == original.data_ptr()
    return has_same_elements and result.is_contiguous() and original.is_contiguous()


def _compute_with_numpy(func: Callable[..., Any], args: Any, kwargs: Any, expected: Any) -> Any:
    """Return the result of the NumPy equivalent of `func` as tensors, or None if the call should stay in torch.

    The equivalent must accept the arguments, and reproduce torch's result, `expected`.
    """
    is_small = all(tensor.numel() <= _MAX_NUMPY_SIZE for tensor in list_instances(expected, Tensor))
    if func not in NUMPY_EQUIVALENTS or not is_small:
        return None
    try:
        args, kwargs = _map_tensors(lambda tensor: tensor.numpy(force=True), (args, kwargs))
        with np.errstate(all="ignore"):
            # `from_numpy` rejects the scalar that NumPy returns in place of a zero-dimensional array.
            result = map_aggregate(NUMPY_EQUIVALENTS[func](*args, **kwargs), torch.from_numpy)
    except TypeError:
        return None
    pairs = zip(list_instances(result, Tensor), list_instances(expected, Tensor), strict=True)
    return result if all(itertools.starmap(_is_equal_up_to_rounding, pairs)) else None


def _is_equal_up_to_rounding(actual: Tensor, expected: Tensor) -> bool:
    if actual.shape != expected.shape or actual.dtype is not expected.dtype:
        return False
    return torch.allclose(actual, expected, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


def _rewind_rng_on_failure(run_trace: TraceFunction) -> TraceFunction:
    """Wrap `run_trace` so that the next attempt gets the same samples. New ones would bias a random condition."""

    def run_or_rewind(inputs: Sequence[np.ndarray]) -> Tree | None:
        rng_state = torch.get_rng_state()
        results = run_trace(inputs)
        if results is None:
            torch.set_rng_state(rng_state)
        return results

    return run_or_rewind
