"""Resolving the arguments of a step to operands."""

from collections.abc import Collection, Mapping

import attrs

from graphs.errors import SpecError, suggest_name
from graphs.ir import loop_variables
from graphs.ir.nodes import Constant, DictOperand, Operand, SourceTrace, VariableRef
from graphs.ir.protocols import Namespace
from graphs.spec import step_parser
from graphs.spec.nodes import Node


@attrs.define
class Frame:
    """The names that the steps of one event, or of one inlined flow, can read."""

    namespace: Namespace
    name: str
    caller: SourceTrace | None
    """The step that called the flow, or None for an event."""
    state: Mapping[str, Operand]
    """The current value of all the graph's state, by path. The frames of one event share this mapping."""
    visible_variables: Collection[str]
    """The loop variables that the event can read."""
    local_names: dict[str, Operand] = attrs.field(factory=dict)
    conditionally_defined: set[str] = attrs.field(factory=set)
    """The names that were first assigned inside a branch, and so are undefined after it."""

    def resolve_argument(self, argument: step_parser.Argument, node: Node, trace: SourceTrace) -> Operand:
        """Return the operand for `argument` of the step at `node`. Raise `SpecError` if it names nothing."""
        if isinstance(argument, step_parser.Literal):
            return Constant(argument.value, repr(argument.value), node)
        if isinstance(argument, step_parser.Reference):
            reference = f"${argument.text}"
            source, value = self.namespace.evaluate(node.replace(reference))
            return Constant(value, reference, source)

        name, *fields = argument.text.split(".")
        if name in self.local_names:
            return _select_fields(self.local_names[name], fields, argument.text, trace)
        operand = self._find_state(argument.text, trace)
        if operand is None:
            raise SpecError(self._describe_undefined_name(argument.text), trace)
        return operand

    def _find_state(self, text: str, trace: SourceTrace) -> Operand | None:
        """Resolve state of this namespace (`skill`), of a sub-graph (`worker.target`), or `worker.state`."""
        segments = text.split(".")
        for length in range(1, len(segments) + 1):
            path = self.namespace.prefix + ".".join(segments[:length])
            if path in self.state:
                return _select_fields(self.state[path], segments[length:], text, trace)
        if segments[-1] != "state":
            return None
        nested_state = self._get_state_under(self.namespace.prefix + text.removesuffix("state"))
        entries = {name: operand for name, operand in nested_state.items() if "." not in name}
        return DictOperand(entries, text) if entries else None

    def _get_state_under(self, prefix: str) -> dict[str, Operand]:
        """Return the state whose path starts with `prefix`, keyed by the remainder of the path."""
        return {path.removeprefix(prefix): operand for path, operand in self.state.items() if path.startswith(prefix)}

    def _describe_undefined_name(self, text: str) -> str:
        name = text.partition(".")[0]
        if name in self.conditionally_defined:
            return f"'{name}' is set only under an `if`; set it before that too, or keep it in 'state'"
        if section := self.namespace.find_section(name):
            return f"'{name}' is not a value of this event; for the one in '{section}', write ${text}"
        if name in loop_variables.ALL:
            hint = "pass it to the flow" if self.caller else f"this event can read {', '.join(self.visible_variables)}"
            return f"'{name}' is not known here; {hint}"
        defined_names = [*self.local_names, *self._get_state_under(self.namespace.prefix)]
        return f"no earlier step sets '{text}'; {suggest_name(text, defined_names)}"


def _select_fields(operand: Operand, fields: list[str], text: str, trace: SourceTrace) -> Operand:
    """Return the operand for the nested `fields` of `operand`. Those of a variable are looked up at run time."""
    if isinstance(operand, VariableRef):
        return VariableRef(operand.variable, text, (*operand.fields, *fields))
    if not fields:
        return operand
    field, *remaining_fields = fields
    entries = operand.entries if isinstance(operand, DictOperand) else {}
    if field not in entries:
        raise SpecError(f"'{text}': there is no field '{field}'; {suggest_name(field, entries)}", trace)
    return _select_fields(entries[field], remaining_fields, text, trace)
