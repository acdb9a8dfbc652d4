"""Passes that turn calls that are eager on a CPU into calls that a CUDA graph can contain."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import torch
from torch import Tensor

from components.protocols import StagedCall
from graphs.ir.builtin_ops import select_masked_rows
from graphs.ir.effects import CallEffects, EffectsByCall, get_call_effects
from graphs.ir.nodes import Body, Branch, Call, Event, Operand, VariableRef, iterate_reads, list_calls
from graphs.ir.passes import replace_calls
from graphs.runtime.meters import Meter

_STAGED_EFFECTS = CallEffects(modified_tensors={"a memory"})


def stage_calls(
    event: Event, effects: EffectsByCall, staged_calls: Mapping[str, StagedCall]
) -> tuple[Event, EffectsByCall]:
    """Return `event` and `effects` with the calls that `staged_calls` has, by `Call.id`, made compilable."""

    def stage_call(call: Call) -> Call:
        return attrs.evolve(call, on_host=False, staged=staged_calls[call.id]) if call.id in staged_calls else call

    return replace_calls(event, stage_call), {**effects, **dict.fromkeys(staged_calls, _STAGED_EFFECTS)}


def list_host_calls(event: Event) -> list[Call]:
    """Return the calls of components in `event` that are declared eager, and whose arguments have fixed shapes."""
    calls = list_calls(event.body)
    selections = _find_selections(calls)
    return [
        call
        for call in calls
        if call.on_host
        and call.owner is not None
        and all(read.variable not in selections for read in iterate_reads(*call.operands))
    ]


def admit_eager_methods(event: Event, effects: EffectsByCall, is_exposed: Callable[[object], bool]) -> Event:
    """Return `event` with the `@eager` methods of built-in components made compilable, where they can be traced.

    Those run too rarely to repay a build on a CPU. A component that `is_exposed` to users' code stays eager.
    """
    admitted_calls = {
        call
        for call in list_host_calls(event)
        if call.traits.is_built_in
        and call.traits.is_traceable
        and not get_call_effects(effects, call).untraceable_reason
        and not is_exposed(call.owner)
    }
    return replace_calls(event, lambda call: attrs.evolve(call, on_host=False) if call in admitted_calls else call)


def predicate_logs(event: Event, effects: EffectsByCall) -> tuple[Event, EffectsByCall]:
    """Return `event` and `effects` with each `log` in a branch weighted by the branch's conditions.

    Such a call has no effect where a mask is false, so the branch can always run.
    """
    selections = _find_selections(list_calls(event.body))
    predicated_effects = dict(effects)

    def predicate_call(call: Call, conditions: list[Operand]) -> Call:
        predicated_effects[call.id] = CallEffects()
        args = [selections.get(arg.variable, arg) if isinstance(arg, VariableRef) else arg for arg in call.args]
        function = functools.partial(_add_where, call.function, call.on_host, len(conditions))
        return attrs.evolve(call, function=function, args=[*conditions, *args], on_host=False, is_log=False)

    def rewrite_body(body: Body, conditions: list[Operand]) -> Body:
        logs = [statement for statement in body if conditions and _adds_to_meter(statement)]
        unused_variables = {read.variable for log in logs for read in iterate_reads(*log.operands)} & selections.keys()
        statements: Body = []
        for statement in body:
            if isinstance(statement, Branch):
                branch_body = rewrite_body(statement.body, [*conditions, statement.condition])
                statements.append(attrs.evolve(statement, body=branch_body))
            elif statement in logs:
                statements.append(predicate_call(statement, conditions))
            elif unused_variables.isdisjoint(statement.outputs):
                statements.append(statement)
        return statements

    return attrs.evolve(event, body=rewrite_body(event.body, [])), predicated_effects


def _find_selections(calls: list[Call]) -> dict[str, Operand]:
    """Map each variable that holds only the masked rows of an operand to that operand."""
    return {
        variable: call.args[0] for call in calls if call.function is select_masked_rows for variable in call.outputs
    }


def _adds_to_meter(statement: Call | Branch) -> bool:
    return isinstance(statement, Call) and isinstance(getattr(statement.function, "__self__", None), Meter)


def _add_where(add: Callable[..., None], is_per_env: bool, condition_count: int, *args: Any) -> None:
    """Call `add` on the rows where all conditions are true. `args` are the conditions, the value and any own mask.

    A value with no row for each env is added if every condition is true anywhere.
    """
    masks = [torch.as_tensor(condition).bool() for condition in args[:condition_count]]
    value, *own_masks = [torch.as_tensor(arg) for arg in args[condition_count:]]
    mask: Tensor = functools.reduce(torch.logical_and, masks)
    if not is_per_env or all(tensor.shape[:1] != mask.shape for tensor in (value, *own_masks)):
        mask = functools.reduce(torch.logical_and, map(torch.any, masks))
    add(value, functools.reduce(torch.logical_and, own_masks, mask))
