"""Lowering the steps of an event to a `nodes.Event`: names are resolved, and flows are inlined."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any

from gymnasium import Space

from components.protocols import is_traceable
from graphs.errors import SpecError
from graphs.ir import loop_variables
from graphs.ir.binding import ComponentCallee, bind_flow, bind_method, find_callee, get_method
from graphs.ir.builtin_ops import CastToSpace, select_masked_rows
from graphs.ir.name_resolution import Frame
from graphs.ir.nodes import (
    Body,
    Branch,
    Call,
    Constant,
    Event,
    Operand,
    Phi,
    SourceTrace,
    VariableRef,
    get_state_variable,
    iterate_reads,
)
from graphs.ir.protocols import BoundFlow, MeterRegistry, Namespace
from graphs.spec.settings import ACTING_TRIGGERS, EventSettings
from graphs.spec.step_parser import Flow, Name, Reference, Step

MAX_CALLS = 5_000
_MAX_FLOW_DEPTH = 50
_NUM_ENVS = VariableRef(loop_variables.NUM_ENVS, loop_variables.NUM_ENVS)


class Lowering:
    """Lowers one event, or one flow that is passed to a component.

    `name` prefixes call ids and variables. `state_spaces` is the graph's state by path, and `visible_variables` is the
    loop variables that the steps can read.
    """

    def __init__(
        self, name: str, state_spaces: Mapping[str, Space], meters: MeterRegistry, visible_variables: Collection[str]
    ) -> None:
        self._name = name
        self._state_spaces = state_spaces
        self._meters = meters
        self._visible_variables = visible_variables
        self._state: dict[str, Operand] = {path: VariableRef(get_state_variable(path), path) for path in state_spaces}
        self._per_env_variables = {*loop_variables.PER_ENV, *map(get_state_variable, state_spaces)}
        self._body: Body = []
        self._enclosing_conditions: list[Operand] = []
        self._flow_stack: list[Flow] = []
        self._id_count = 0

    def lower_event(self, namespace: Namespace, settings: EventSettings, mode_inputs: Collection[str]) -> Event:
        """Return the event that `settings` defines in `namespace`. An acting event can also read `mode_inputs`."""
        names = list(self._visible_variables)
        if settings.at in ACTING_TRIGGERS:
            names += mode_inputs
            self._per_env_variables.update(mode_inputs)
        frame = Frame(namespace, self._name, None, self._state, self._visible_variables)
        frame.local_names = {name: VariableRef(name, name) for name in names if name not in self._state}
        trace = SourceTrace(settings.node.location, self._name)

        conditions: list[Operand] = []
        if mask := loop_variables.IMPLIED_MASKS.get(str(settings.at)):
            conditions.append(VariableRef(mask, mask))
        if when := settings.when:
            argument = Reference(when.removeprefix("$")) if when.startswith("$") else Name(when)
            conditions.append(frame.resolve_argument(argument, settings.node.get("when"), trace))

        initial_state = dict(self._state)
        results: list[Operand] = []

        def lower_body() -> None:
            results.extend(self._lower_steps(settings.steps, frame))

        self._lower_conditional(conditions, frame, trace, lower_body)
        writes = {
            get_state_variable(path): value for path, value in self._state.items() if value is not initial_state[path]
        }
        if results:
            if settings.at != "act" or len(results) > 1 or conditions:
                raise settings.steps[-1].node.make_error(
                    "only an `act` event with no 'when' returns, and only the action"
                )
            writes["action"] = results[0]
        return Event(self._name, settings, self._body, writes)

    def lower_flow(self, flow: BoundFlow, arguments: dict[str, Operand]) -> tuple[Body, list[Operand]]:
        """Return the statements of `flow` when it is called with `arguments`, and the operands that it returns."""
        results = self._inline_flow(flow, [], arguments, None)
        return self._body, results

    def _lower_steps(self, steps: list[Step], frame: Frame) -> list[Operand]:
        """Append the statements of `steps` to the current body, and return the operands of their `return`."""
        for step in steps:
            trace = SourceTrace(step.node.location, frame.name, frame.caller)
            if step.callee == "return":
                return [frame.resolve_argument(argument, step.node, trace) for argument in step.args]
            conditions = [frame.resolve_argument(step.condition, step.node, trace)] if step.condition else []
            if step.callee == "log":
                # The meter applies the mask itself, which needs no branch and so can be compiled.
                self._lower_log(step, conditions, frame, trace)
            else:
                lower_body = functools.partial(self._lower_step, step, frame, trace)
                self._lower_conditional(conditions, frame, trace, lower_body)
        return []

    def _lower_conditional(
        self, conditions: list[Operand], frame: Frame, trace: SourceTrace, lower_body: Callable[[], None]
    ) -> None:
        """Call `lower_body` inside one nested branch for each of `conditions`. Constant conditions are folded."""
        if not conditions:
            lower_body()
            return
        condition, *inner_conditions = conditions
        if isinstance(condition, Constant):
            if not isinstance(condition.value, bool | int | float | None):
                raise SpecError(f"`if` takes a boolean or a mask, not {condition.value!r}", trace)
            if condition.value:
                self._lower_conditional(inner_conditions, frame, trace, lower_body)
            return

        branch = Branch(condition, [], [], trace)
        locals_before = dict(frame.local_names)
        state_before = dict(self._state)
        outer_body = self._body
        self._body = branch.body
        self._enclosing_conditions.append(condition)
        self._lower_conditional(inner_conditions, frame, trace, lower_body)
        self._enclosing_conditions.pop()
        self._body = outer_body

        for name in frame.local_names.keys() - locals_before.keys():
            del frame.local_names[name]
            frame.conditionally_defined.add(name)
        self._insert_phis(branch, frame.local_names, locals_before)
        self._insert_phis(branch, self._state, state_before)
        self._body.append(branch)

    def _insert_phis(self, branch: Branch, bindings: dict[str, Operand], bindings_before: dict[str, Operand]) -> None:
        """Add a phi node for each name that `branch` reassigned, and bind the name to it in `bindings`."""
        for name, before in bindings_before.items():
            after = bindings[name]
            if after is not before:
                variable = self._create_variable(name, [branch.condition, after, before])
                branch.phis.append(Phi(variable, after, before))
                bindings[name] = VariableRef(variable, name)

    def _lower_step(self, step: Step, frame: Frame, trace: SourceTrace) -> None:
        if step.callee == "histogram":
            self._lower_log(step, [], frame, trace)
            return
        args = [frame.resolve_argument(argument, step.node, trace) for argument in step.args]
        kwargs = {name: frame.resolve_argument(argument, step.node, trace) for name, argument in step.kwargs.items()}
        callee = find_callee(frame.namespace, step)
        if isinstance(callee, BoundFlow):
            results = self._inline_flow(callee, args, kwargs, trace)
            if step.outputs and len(results) != len(step.outputs):
                raise SpecError(
                    f"{step.callee} returns {len(results)} value(s), but {len(step.outputs)} are named", trace
                )
        else:
            results = self._lower_component_call(step, callee, args, kwargs, frame.namespace, trace)
        for name, result in zip(step.outputs, results, strict=False):
            self._assign_name(name, result, frame, trace)

    def _lower_component_call(
        self,
        step: Step,
        callee: ComponentCallee,
        args: list[Operand],
        kwargs: dict[str, Operand],
        namespace: Namespace,
        trace: SourceTrace,
    ) -> list[Operand]:
        label = namespace.prefix + step.callee
        args, kwargs = bind_method(callee.function, label, args, kwargs, self._visible_variables, trace)
        call = self._append_call(label, callee.function, args, kwargs, step.outputs, trace)
        call.prefix = namespace.prefix
        call.owner = callee.component
        call.traits = namespace.get_traits(callee.component)
        call.injected_kwargs = loop_variables.INJECTED.difference(step.kwargs)
        if not call.traits.is_traceable or not is_traceable(get_method(callee.function)):
            call.on_host = True
        return [VariableRef(variable, name) for variable, name in call.outputs.items()]

    def _lower_log(self, step: Step, masks: list[Operand], frame: Frame, trace: SourceTrace) -> None:
        """Lower a `log` or `histogram` step to one call for each of its keyword arguments."""
        if step.args or step.outputs or not step.kwargs:
            raise SpecError(f"write `{step.callee}(name=value)`", trace)
        is_histogram = step.callee == "histogram"
        for name, argument in step.kwargs.items():
            path = get_metric_path(frame.namespace.prefix, self._name, name)
            add_value = self._meters.register(path, is_histogram=is_histogram)
            if add_value is None:
                raise SpecError(f"'{path}' is both logged and a histogram; rename one", trace)
            value = frame.resolve_argument(argument, step.node, trace)
            call = self._append_call(step.callee, add_value, [value, *masks], {}, [], trace)
            call.is_log = True
            call.on_host |= is_histogram

    def _inline_flow(
        self, bound_flow: BoundFlow, args: list[Operand], kwargs: dict[str, Operand], caller: SourceTrace | None
    ) -> list[Operand]:
        """Append the statements of `bound_flow` to the current body, and return the operands that it returns."""
        flow = bound_flow.flow
        label = bound_flow.namespace.prefix + flow.name
        if any(active is flow for active in self._flow_stack) or len(self._flow_stack) > _MAX_FLOW_DEPTH:
            raise SpecError(f"the flow '{label}' calls itself; flows cannot loop", caller)
        frame = Frame(bound_flow.namespace, label, caller, self._state, self._visible_variables)
        header_trace = SourceTrace(flow.node.location, label, caller)
        arguments = bind_flow(flow, label, args, kwargs, caller or header_trace)
        # Defaults are resolved while the frame is still empty, so they cannot refer to other parameters.
        frame.local_names = {
            name: arguments.get(name) or frame.resolve_argument(flow.defaults[name], flow.node, header_trace)
            for name in flow.parameters
        }
        self._flow_stack.append(flow)
        results = self._lower_steps(flow.steps, frame)
        self._flow_stack.pop()
        return results

    def _assign_name(self, name: str, value: Operand, frame: Frame, trace: SourceTrace) -> None:
        """Bind `name` to `value`: as state if the namespace declares it and no local shadows it, else as a local."""
        path = frame.namespace.prefix + name
        if path in self._state and name not in frame.local_names:
            cast = CastToSpace(self._state_spaces[path])
            call = self._append_call(f"state '{path}'", cast, [value, _NUM_ENVS], {}, [name], trace)
            (variable,) = call.outputs
            self._state[path] = VariableRef(variable, path)
        elif name != "_":
            frame.local_names[name] = value

    def _append_call(
        self,
        label: str,
        function: Callable[..., Any],
        args: list[Operand],
        kwargs: dict[str, Operand],
        output_names: list[str],
        trace: SourceTrace,
    ) -> Call:
        call = Call(self._allocate_id(), label, function, args, kwargs, {}, trace)
        if self._id_count > MAX_CALLS:
            raise SpecError(f"with its flows inlined, an event may have at most {MAX_CALLS:,} steps", trace)
        call.outputs = {self._create_variable(name, call.operands): name for name in output_names}
        masks = [condition for condition in self._enclosing_conditions if self._is_per_env(condition)]
        if masks and not output_names and self._is_per_env(*call.operands):
            # A call without outputs has no phi node to apply the mask, so it must receive only the masked envs.
            call.args = [self._mask_operand(operand, masks, trace) for operand in args]
            call.kwargs = {name: self._mask_operand(operand, masks, trace) for name, operand in kwargs.items()}
            call.on_host = True
        self._body.append(call)
        return call

    def _mask_operand(self, operand: Operand, masks: list[Operand], trace: SourceTrace) -> Operand:
        if not self._is_per_env(operand):
            return operand
        call = self._append_call("masking", select_masked_rows, [operand, *masks], {}, [operand.text], trace)
        call.on_host = True
        (variable,) = call.outputs
        return VariableRef(variable, operand.text)

    def _is_per_env(self, *operands: Operand) -> bool:
        """Return whether any of `operands` reads a variable that has one row for each env."""
        return any(read.variable in self._per_env_variables for read in iterate_reads(*operands))

    def _create_variable(self, name: str, inputs: list[Operand]) -> str:
        """Return a new variable for `name`. It is per-env if it is computed from per-env `inputs` or the env count."""
        variable = f"{self._allocate_id()}:{name}"
        if self._is_per_env(*inputs) or _NUM_ENVS in inputs:
            self._per_env_variables.add(variable)
        return variable

    def _allocate_id(self) -> str:
        self._id_count += 1
        return f"{self._name}#{self._id_count}"


def get_metric_path(prefix: str, event_name: str, name: str) -> str:
    """Return the metric path of `name`: under the sub-graph `prefix`, or under `event_name` at the top level."""
    if prefix:
        return prefix.replace(".", "/") + name
    return f"{event_name}/{name}"
