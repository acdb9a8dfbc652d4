"""Selects eager or compiled code for one event."""

from graphs.assembly.graph import Graph
from graphs.backends.compiled_regions import CompilingEmitter
from graphs.backends.cpu import contention
from graphs.backends.cuda.emission import emit_device_event
from graphs.backends.protocol import Backend
from graphs.backends.state_guards import get_guards
from graphs.ir.nodes import Event
from graphs.runtime.device_context import CPU
from graphs.runtime.interpreter import EagerEmitter, EventFunction, GradContext
from graphs.runtime.operands import Values
from graphs.spec.settings import ACTING_TRIGGERS
from graphs.validation.validate import ValidatedSpec


def emit_event(validated: ValidatedSpec, graph: Graph, event: Event, backend: Backend | None) -> EventFunction:
    """Return the function that runs `event` on `graph`. It is eager if `backend` is None."""
    run_event = _emit_unpolled_event(validated, graph, event, backend)
    if validated.is_learning_event(event):
        run_event = contention.monitor_event(run_event)
    guards = get_guards(graph)
    if backend is None or event.settings.at not in ACTING_TRIGGERS:
        return run_event
    guards.start(graph)
    if not guards.has_user_code:
        return run_event

    def poll_and_run(values: Values, times: int) -> None:
        guards.poll()  # An acting event is the first of its loop iteration.
        run_event(values, times)

    return poll_and_run


def _emit_unpolled_event(
    validated: ValidatedSpec, graph: Graph, event: Event, backend: Backend | None
) -> EventFunction:
    grad_context = GradContext(graph.spec.run.precision) if validated.is_learning_event(event) else None
    if backend is not None and graph.device != CPU:
        return emit_device_event(graph, event, validated.effects, backend, grad_context)
    if backend is not None and (backend.compiles_all_regions or validated.is_worth_compiling(event)):
        return CompilingEmitter(graph, event, validated.effects, backend, grad_context).emit_event(event)
    return EagerEmitter(grad_context=grad_context).emit_event(event)
