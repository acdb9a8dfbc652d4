"""Emits an event for a GPU, with the calls of its memories and samplers inside its compiled regions."""

from components.protocols import Stageable, StagedCall
from graphs.assembly.graph import Graph
from graphs.backends.compiled_regions import CompilingEmitter
from graphs.backends.cuda.passes import admit_eager_methods, list_host_calls, predicate_logs, stage_calls
from graphs.backends.protocol import Backend
from graphs.backends.state_guards import get_guards
from graphs.ir.binding import get_method
from graphs.ir.effects import EffectsByCall
from graphs.ir.nodes import Event
from graphs.runtime.grad_context import GradContext
from graphs.runtime.interpreter import EventFunction
from graphs.runtime.operands import Values


def emit_device_event(
    graph: Graph, event: Event, effects: EffectsByCall, backend: Backend, grad_context: GradContext | None
) -> EventFunction:
    """Return the function that runs `event` as kernels of `backend`. The arguments are those of `CompilingEmitter`.

    A memory offers its staged calls only once it is allocated, so the event is emitted again whenever there are more.
    """
    guards = get_guards(graph)
    guards.start(graph)
    event, effects = predicate_logs(admit_eager_methods(event, effects, guards.is_exposed), effects)
    # Users' code may change the options of a component that it can reach, which a trace would not notice.
    pending_calls = [
        call
        for call in list_host_calls(event)
        if isinstance(call.owner, Stageable) and not guards.is_exposed(call.owner)
    ]
    method_names = {call.id: get_method(call.function).__name__ for call in pending_calls}
    staged_calls: dict[str, StagedCall] = {}

    def emit_staged_event() -> EventFunction:
        staged_event, staged_effects = stage_calls(event, effects, staged_calls)
        return CompilingEmitter(graph, staged_event, staged_effects, backend, grad_context).emit_event(staged_event)

    run_staged_event: EventFunction | None = None

    def run_event(values: Values, times: int) -> None:
        nonlocal run_staged_event
        for call in pending_calls.copy():
            if staged_call := call.owner.get_staged_calls().get(method_names[call.id]):
                staged_calls[call.id] = staged_call
                pending_calls.remove(call)
                run_staged_event = None
        run_staged_event = run_staged_event or emit_staged_event()
        run_staged_event(values, times)

    return run_event
