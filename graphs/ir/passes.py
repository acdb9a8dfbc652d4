"""Passes that rewrite a lowered event: removing calls, reordering them, and adding logging."""

from collections.abc import Callable

import attrs

from components.introspection import walk_components
from graphs.errors import SpecError
from graphs.ir.dataflow import build_dataflow_graph
from graphs.ir.effects import EffectsByCall, get_call_effects
from graphs.ir.lowering import get_metric_path
from graphs.ir.nodes import Body, Branch, Call, Event, Operand, VariableRef, iterate_reads, list_calls
from graphs.ir.protocols import MeterRegistry
from graphs.spec.settings import LOOP_TRIGGERS


def rewrite_bodies(event: Event, transform: Callable[[Body], Body]) -> Event:
    """Return a copy of `event` with `transform` applied to its body and to that of every branch, innermost first."""

    def rewrite_body(body: Body) -> Body:
        statements: Body = []
        for statement in body:
            if isinstance(statement, Branch):
                statement = attrs.evolve(statement, body=rewrite_body(statement.body))
            statements.append(statement)
        return transform(statements)

    return attrs.evolve(event, body=rewrite_body(event.body))


def replace_calls(event: Event, replace: Callable[[Call], Call]) -> Event:
    """Return a copy of `event` with the result of `replace` instead of each call."""

    def map_body(body: Body) -> Body:
        return [statement if isinstance(statement, Branch) else replace(statement) for statement in body]

    return rewrite_bodies(event, map_body)


def remove_calls(event: Event, should_remove: Callable[[Call], bool]) -> Event:
    """Return a copy of `event` without the calls for which `should_remove` is true."""

    def filter_body(body: Body) -> Body:
        return [statement for statement in body if isinstance(statement, Branch) or not should_remove(statement)]

    return rewrite_bodies(event, filter_body)


def remove_frozen_calls(event: Event, effects: EffectsByCall, frozen_paths: list[str]) -> Event:
    """Return `event` without the calls that modify a tensor under `frozen_paths`, and the pure calls only they read.

    Raise `SpecError` if a call that modifies a frozen tensor also has outputs or trains other parameters.
    """
    removed_calls = _find_frozen_calls(event, effects, frozen_paths)
    dataflow = build_dataflow_graph(event.body)
    live_variables = {read.variable for read in iterate_reads(*event.writes.values())}
    for call in reversed(list_calls(event.body)):
        readers = set(dataflow.successors(call))
        is_dead = bool(readers) and readers <= removed_calls and live_variables.isdisjoint(call.outputs)
        if is_dead and not get_call_effects(effects, call).modified_tensors:
            removed_calls.add(call)
    return remove_calls(event, lambda call: call in removed_calls)


def _find_frozen_calls(event: Event, effects: EffectsByCall, frozen_paths: list[str]) -> set[Call]:
    frozen_prefixes = tuple(f"{path}." for path in frozen_paths)
    frozen_calls = set()
    for call in list_calls(event.body):
        call_effects = get_call_effects(effects, call)
        frozen_tensors = [path for path in call_effects.modified_tensors if path.startswith(frozen_prefixes)]
        if not frozen_tensors:
            continue
        message = f"{call.label} changes the frozen '{min(frozen_tensors)}', but it also"
        if unfrozen_parameters := call_effects.trained_parameters.difference(frozen_tensors):
            raise SpecError(f"{message} trains '{min(unfrozen_parameters)}'; freeze that too", call.trace)
        if call.outputs:
            raise SpecError(f"{message} has results; split it in two", call.trace)
        frozen_calls.add(call)
    return frozen_calls


def hoist_host_calls(event: Event) -> Event:
    """Move each independent host call to the start of its body, so that it does not split a compiled region."""

    def reorder_body(body: Body) -> Body:
        hoisted: Body = []
        remaining: Body = []
        for statement in body:
            if isinstance(statement, Call) and _can_hoist(statement, remaining):
                hoisted.append(statement)
            else:
                remaining.append(statement)
        return hoisted + remaining

    return rewrite_bodies(event, reorder_body)


def _can_hoist(call: Call, preceding: Body) -> bool:
    """Return whether `call` is a host call with outputs that reads no variable and no component used by `preceding`."""
    if not call.on_host or call.owner is None or call.operands or not call.outputs:
        return False
    reachable_ids = _collect_reachable_ids(call)
    return all(reachable_ids.isdisjoint(_collect_reachable_ids(other)) for other in list_calls(preceding))


def _collect_reachable_ids(call: Call) -> set[int]:
    return {id(value) for _, value in walk_components({"owner": call.owner})}


def add_logging(event: Event, effects: EffectsByCall, meters: MeterRegistry) -> Event:
    """Return `event` with its logging calls at the end of each body, where they split no compiled region.

    Unless the event has a loop trigger, calls are added that log each of its named scalars to `meters`.
    """
    logs_scalars = event.settings.at not in LOOP_TRIGGERS

    def move_logs_last(body: Body) -> Body:
        log_calls = [statement for statement in body if isinstance(statement, Call) and statement.is_log]
        other_statements = [statement for statement in body if statement not in log_calls]
        for statement in other_statements:
            if logs_scalars and isinstance(statement, Call) and statement.owner is not None:
                log_calls += _make_scalar_log_calls(statement, event.name, effects, meters)
        return other_statements + sorted(log_calls, key=lambda call: call.on_host)

    return rewrite_bodies(event, move_logs_last)


def _make_scalar_log_calls(call: Call, event_name: str, effects: EffectsByCall, meters: MeterRegistry) -> list[Call]:
    scalar_outputs = get_call_effects(effects, call).scalar_outputs
    log_calls = []
    for variable, name in call.outputs.items():
        if variable not in scalar_outputs or name.startswith("_"):
            continue
        add_value = meters.register(get_metric_path(call.prefix, event_name, name), is_histogram=False)
        if add_value is not None:  # Otherwise the spec has an explicit histogram of this name.
            args: list[Operand] = [VariableRef(variable, name)]
            log_calls.append(Call(variable, "log", add_value, args, {}, {}, call.trace, is_log=True))
    return log_calls
