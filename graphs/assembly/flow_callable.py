"""Wrapping a flow as a Python function, so that a spec can pass it to a component."""

import functools
from collections.abc import Callable
from typing import Any

from graphs.errors import SpecError
from graphs.ir.lowering import Lowering
from graphs.ir.nodes import Operand, VariableRef
from graphs.ir.protocols import BoundFlow
from graphs.runtime.interpreter import EagerEmitter, Handler
from graphs.runtime.meters import MeterTable
from graphs.runtime.operands import Getter, make_getter


def make_flow_callable(bound_flow: BoundFlow) -> Callable[..., Any]:
    """Return a function that runs `bound_flow` on its arguments, without access to state or loop variables.

    The flow is lowered on the first call with each set of argument names.
    """
    flow = bound_flow.flow

    @functools.cache
    def emit_flow(argument_names: tuple[str, ...]) -> tuple[Handler, list[Getter]]:
        lowering = Lowering(flow.name, state_spaces={}, meters=MeterTable(), visible_variables=())
        arguments: dict[str, Operand] = {name: VariableRef(name, name) for name in argument_names}
        body, results = lowering.lower_flow(bound_flow, arguments)
        return EagerEmitter(skips_empty_masks=False).emit_body(body), [make_getter(result) for result in results]

    def call_flow(*args: Any, **kwargs: Any) -> Any:
        if len(args) > len(flow.parameters):
            raise SpecError(f"the flow takes {len(flow.parameters)} arguments, not {len(args)}", flow.node.location)
        values = dict(zip(flow.parameters, args, strict=False)) | kwargs
        run_body, result_getters = emit_flow(tuple(values))
        run_body(values)
        if len(result_getters) == 1:
            return result_getters[0](values)
        return tuple(getter(values) for getter in result_getters)

    return call_flow
