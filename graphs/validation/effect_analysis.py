"""Observing eager calls, to record what each one modifies and whether it can be compiled."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from components.serialization.change_detection import ChangeDetector, ObjectWatch
from components.serialization.object_graph import iterate_values
from components.trees import list_leaves
from graphs.assembly.graph import Graph
from graphs.ir.effects import CallEffects
from graphs.ir.nodes import Call
from graphs.runtime.grad_context import GradContext
from graphs.runtime.interpreter import EagerEmitter, Handler
from graphs.runtime.operands import Values
from graphs.validation.user_state import UserState, find_rng_use, read_global_rng_states, record_output_calls

_VALUE_READING_FUNCTIONS = {
    "item",
    "tolist",
    "numpy",
    "__array__",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
    "equal",
    "allclose",
}
_DYNAMIC_SHAPE_FUNCTIONS = {"nonzero", "masked_select", "unique", "unique_consecutive", "argwhere", "bincount"}
_LAYER_FUNCTIONS = {"linear", "conv1d", "conv2d", "conv3d"}


class _EffectRecordingMode(TorchFunctionMode):
    """Records in `effects` what the torch functions of one call imply."""

    def __init__(self, effects: CallEffects) -> None:
        super().__init__()
        self._effects = effects

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        effects = self._effects
        name = getattr(func, "__name__", "")
        if func is torch.autograd.grad or name == "backward":
            effects.differentiates = True
        if reason := _find_untraceable_reason(func, name, args):
            effects.untraceable_reason = reason
        result = func(*args, **(kwargs or {}))
        if name in _LAYER_FUNCTIONS and len(args) > 1:
            fan_in = args[1].shape[1:].numel()
            effects.largest_matmul_size = max(effects.largest_matmul_size, result.numel() * fan_in)
        return result


def _find_untraceable_reason(function: Callable[..., Any], name: str, args: Any) -> str | None:
    """Return why `function(*args)`, a torch function called `name`, cannot be traced, or None if it can."""
    if name in _VALUE_READING_FUNCTIONS:
        return f"reads a tensor's value in Python ({name.strip('_')})"
    is_mask_indexing = name == "__getitem__" and any(map(_is_boolean_tensor, list_leaves(args[1])))
    if name in _DYNAMIC_SHAPE_FUNCTIONS or is_mask_indexing:
        return "makes a tensor whose shape depends on the data"
    # Reading `tensor.data` arrives as the `__get__` method of that descriptor.
    if name == "backward" or getattr(function, "__self__", None) is Tensor.data:
        return "uses `.backward()` or `.data`"
    return None


def _is_boolean_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype is torch.bool


@contextlib.contextmanager
def reject_untraceable_functions() -> Iterator[None]:
    """Raise `ValueError` on exit if the code in this context called a torch function that cannot be traced."""
    effects = CallEffects()
    with _EffectRecordingMode(effects):
        yield
    if effects.untraceable_reason:
        raise ValueError(f"it {effects.untraceable_reason}")


def _can_carry_gradient(leaf: Any) -> bool:
    """Return whether a gradient may flow through `leaf`. An unknown object, such as a distribution, may contain one."""
    if isinstance(leaf, Tensor):
        return leaf.requires_grad
    return not isinstance(leaf, bool | int | float | str | None)


class EffectAnalyzer(EagerEmitter):
    """An emitter for the events of `graph` that takes every branch, and records each call in `effects` by `Call.id`."""

    def __init__(self, graph: Graph, grad_context: GradContext | None = None) -> None:
        super().__init__(grad_context=grad_context)
        self.effects: dict[str, CallEffects] = {}
        self._tensors = graph.tensors
        self._user_state = UserState(graph)
        self._detectors: dict[str, ChangeDetector] = {}
        if not self._user_state.is_empty:
            # Users' code may keep tensors in helper objects, closures and non-persistent buffers.
            known_ids = set(map(id, self._tensors.values()))
            for path, value in iterate_values(graph.components):
                if isinstance(value, Tensor) and id(value) not in known_ids:
                    self._tensors[".".join(path)] = value

    def should_take_branch(self, condition: Any) -> bool:
        """Return True, so that the calls in every branch are observed."""
        return True

    def emit_call(self, call: Call) -> Handler:
        """Return a handler that runs `call`, and merges what it does into its entry of `effects`."""
        run_call = super().emit_call(call)

        def run_and_record(values: Values) -> None:
            effects = self.effects.setdefault(call.id, CallEffects())
            versions_before = {path: tensor._version for path, tensor in self._tensors.items()}
            with self._record_python_effects(call, effects), _EffectRecordingMode(effects):
                run_call(values)

            for path, tensor in self._tensors.items():
                if tensor._version != versions_before[path]:
                    effects.modified_tensors.add(path)
                    if tensor.requires_grad:
                        effects.trained_parameters.add(path)
            for variable in call.outputs:
                _record_output(effects, variable, values[variable])

        return run_and_record

    @contextlib.contextmanager
    def _record_python_effects(self, call: Call, effects: CallEffects) -> Iterator[None]:
        """Record in `effects` a change to Python state that users' code can reach, which a kernel would not repeat."""
        if self._user_state.is_empty or effects.untraceable_reason:
            yield
            return
        detector = self._detectors.get(call.id)
        if detector is None or detector.find_changes():
            items = self._user_state.find_writable_values(call).values()
            detector = self._detectors[call.id] = ChangeDetector(map(ObjectWatch, items))
        if not detector.watches:
            yield
            return
        rng_states = read_global_rng_states()
        with record_output_calls() as output_names:
            yield
        if output_names:
            effects.writes_output = True
        if changes := detector.find_changes():
            effects.untraceable_reason = f"changes {next(iter(changes.values()))}"
        effects.untraceable_reason = find_rng_use(rng_states) or effects.untraceable_reason


def _record_output(effects: CallEffects, variable: str, value: Any) -> None:
    if any(map(_can_carry_gradient, list_leaves(value))):
        effects.carries_gradient = True
    if isinstance(value, Tensor) and not value.ndim and value.is_floating_point():
        effects.scalar_outputs.add(variable)
    if isinstance(value, bool):
        effects.boolean_outputs.add(variable)
