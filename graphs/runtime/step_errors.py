"""Reporting an exception from a running step in terms of the spec."""

import traceback
from pathlib import Path

from torch import Tensor

from components.serialization.type_checks import USER_MODULE_PREFIX
from components.spaces import ShapeMismatchError
from components.trees import list_leaves
from graphs.errors import RunError, SourceLocation, describe_exception
from graphs.ir.nodes import Call, SourceTrace
from graphs.runtime.operands import Values, make_getter


class StepError(RunError):
    """An exception from the step at `trace`. The original exception is its `__cause__`."""

    def __init__(self, message: str, trace: SourceTrace) -> None:
        self.message = message
        self.trace = trace
        super().__init__(f"{trace}\n  {message}")


def describe_call_error(error: Exception, call: Call, values: Values) -> str:
    """Return a message for the `error` that `call` raised, with its arguments named as in the spec."""
    try:
        arguments = [(operand.text, make_getter(operand)(values)) for operand in call.operands]
    except ValueError as missing_field_error:
        return str(missing_field_error)

    if isinstance(error, ShapeMismatchError):
        for text, value in arguments:
            if any(leaf is error.value for leaf in list_leaves(value)):
                return f"{text} is {error.actual}, but {_get_component_label(call)} takes {error.expected}"

    message = f"{call.label}: {describe_exception(error)}"
    if location := find_user_frame(error):
        message += f" (at {location})"
    shapes = [f"{text} is {list(value.shape)}" for text, value in arguments if isinstance(value, Tensor) and value.ndim]
    # A ValueError is a deliberate rejection, whose message needs no shapes to explain it.
    if shapes and not isinstance(error, ValueError):
        message += f"\n  here {', '.join(shapes)}"
    return message


def _get_component_label(call: Call) -> str:
    """Return the label of `call` without its method name."""
    if call.owner is None or call.function is call.owner:
        return call.label
    return call.label.rpartition(".")[0]


def find_user_frame(error: BaseException) -> SourceLocation | None:
    """Return the innermost line of the traceback of `error` that is in a user's file, or None."""
    location = None
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").startswith(USER_MODULE_PREFIX):
            location = SourceLocation(Path(frame.f_code.co_filename), line_number)
    return location
