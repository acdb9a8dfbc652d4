"""Turning a lowered event into a function over a dict of variables. Compiled code is traced from these functions."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from components.introspection import collect_named_tensors
from components.trees import map_tree, tree_where
from graphs.errors import describe_exception
from graphs.ir.loop_variables import NUM_ENVS
from graphs.ir.nodes import Body, Branch, Call, Event, Statement
from graphs.runtime.grad_context import GradContext
from graphs.runtime.operands import Values, make_getter
from graphs.runtime.step_errors import StepError, describe_call_error

Handler = Callable[[Values], None]
"""Runs one or more statements, reading and assigning variables in its argument."""

EventFunction = Callable[[Values, int], None]
"""Runs an event on the variables in its first argument, as many times as its second argument says."""

UPDATE_COUNT = "updates:"
"""The variable that counts updates, as `graphs.ir.update_counting` defines them."""


def chain_handlers(handlers: list[Handler]) -> Handler:
    """Return a handler that runs `handlers` in order."""
    if len(handlers) == 1:
        return handlers[0]

    def run_handlers(values: Values) -> None:
        for handler in handlers:
            handler(values)

    return run_handlers


def is_parameter_independent(call: Call) -> bool:
    """Return whether `call` is known to read no parameter or buffer, like a call of a built-in sampler or counter.

    A user-defined component may reach any parameter, so the result for one is always False.
    """
    if not call.traits.is_built_in or call.traits.is_traceable:
        return False
    return not collect_named_tensors({"owner": call.owner})


class EagerEmitter:
    """Emits functions that run statements eagerly. Subclasses record their effects, or compile regions of them.

    With `skips_empty_masks`, a branch whose mask is all false is skipped; tracing needs it to run.
    `grad_context` decorates the function of each event.
    """

    def __init__(self, skips_empty_masks: bool = True, grad_context: GradContext | None = None) -> None:
        self.skips_empty_masks = skips_empty_masks
        self.grad_context = grad_context or (lambda function: function)

    def emit_event(self, event: Event) -> EventFunction:
        """Return a function that runs the body of `event` and then assigns its `writes`."""
        run_body = self.emit_body(event.body)
        writes = [(variable, make_getter(operand)) for variable, operand in event.writes.items()]

        def run_event(values: Values, times: int) -> None:
            for _ in range(times):
                run_body(values)
                if writes:
                    values.update([(variable, getter(values)) for variable, getter in writes])

        return self.grad_context(run_event)

    def emit_body(self, body: Body) -> Handler:
        """Return a handler that runs the statements of `body` in order."""
        return chain_handlers([self.emit_statement(statement) for statement in body])

    def emit_statement(self, statement: Statement) -> Handler:
        """Return a handler that runs `statement`."""
        if isinstance(statement, Call):
            return self.emit_call(statement)
        return self.emit_branch(statement)

    def emit_call(self, call: Call) -> Handler:
        """Return a handler that runs `call` and assigns its outputs. The handler raises `StepError` on failure."""
        function = call.mode_switch(call.function) if call.mode_switch else call.function
        outputs = list(call.outputs)
        is_update = call.is_update
        is_user_defined = not call.traits.is_built_in
        arg_getters = [make_getter(operand) for operand in call.args]
        kwarg_getters = [(name, make_getter(operand)) for name, operand in call.kwargs.items()]

        def run_call(values: Values) -> None:
            try:
                # Plain loops, because they have less overhead than comprehensions for so few items.
                args = []
                for getter in arg_getters:
                    args.append(getter(values))
                kwargs = {}
                for name, getter in kwarg_getters:
                    kwargs[name] = getter(values)
                result = function(*args, **kwargs)
                if outputs:
                    if is_user_defined:
                        result = map_tree(_convert_to_tensor, result)
                    _assign_outputs(result, outputs, values)
            except StepError:
                raise
            except Exception as error:
                raise StepError(describe_call_error(error, call, values), call.trace) from error
            if is_update:
                values[UPDATE_COUNT] += 1

        return run_call

    def emit_branch(self, branch: Branch) -> Handler:
        """Return a handler that runs `branch` and assigns its phi nodes. The handler raises `StepError` on failure."""
        get_condition = make_getter(branch.condition)
        run_body = self.emit_body(branch.body)
        phis = [(phi.variable, make_getter(phi.if_true), make_getter(phi.if_false)) for phi in branch.phis]

        def run_branch(values: Values) -> None:
            try:
                condition = get_condition(values)
                is_tensor = isinstance(condition, Tensor)
                if is_tensor and condition.shape not in ((), (values[NUM_ENVS],)):
                    raise ValueError(f"`if` takes a scalar or one value for each env, not {list(condition.shape)}")
                if not self.should_take_branch(condition):
                    values.update([(variable, get_if_false(values)) for variable, _, get_if_false in phis])
                    return
                run_body(values)
                for variable, get_if_true, get_if_false in phis:
                    value = get_if_true(values)
                    if is_tensor:
                        value = tree_where(condition.bool(), value, get_if_false(values))
                    values[variable] = value
            except StepError:
                raise
            except Exception as error:
                raise StepError(f"`if {branch.condition.text}`: {describe_exception(error)}", branch.trace) from error

        return run_branch

    def should_take_branch(self, condition: Any) -> bool:
        """Return whether to run the body of a branch, for a `condition` that is a scalar or a `[num_envs]` mask."""
        if isinstance(condition, Tensor):
            return not self.skips_empty_masks or bool(condition.numpy(force=True).any())
        return bool(condition)


def _convert_to_tensor(leaf: Any) -> Any:
    """Convert a NumPy value or a Python float from a user-defined component to a tensor, with floats as float32.

    The result is on the default device, even if `leaf` is a tensor.
    """
    if isinstance(leaf, Tensor):
        return torch.as_tensor(leaf)
    if not isinstance(leaf, np.ndarray | np.generic | float):
        return leaf
    tensor = torch.tensor(leaf)
    return tensor.float() if tensor.is_floating_point() else tensor


def _assign_outputs(result: Any, outputs: list[str], values: Values) -> None:
    if len(outputs) == 1 and result is not None:
        values[outputs[0]] = result
    elif isinstance(result, tuple) and len(result) == len(outputs):
        values.update(zip(outputs, result, strict=True))
    else:
        result_count = len(result) if isinstance(result, tuple) else int(result is not None)
        raise ValueError(f"it returns {result_count} value(s), but {len(outputs)} are named")
