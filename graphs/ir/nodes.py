"""The nodes of a lowered event: calls and branches over variables that are each assigned once."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs

from components.protocols import ComponentTraits, StagedCall
from graphs.errors import SourceLocation
from graphs.spec.nodes import Node
from graphs.spec.settings import EventSettings

_BUILTIN_OP_TRAITS = ComponentTraits.from_component(None)
"""The traits of a call that has no component: built-in, traceable, and with no optional protocol."""


@attrs.frozen
class SourceTrace:
    """The location of a step in the spec, with the chain of steps that called its flow."""

    location: SourceLocation
    frame_name: str
    """The event or flow that contains the step."""
    caller: SourceTrace | None = None

    def __str__(self) -> str:
        text = f"{self.location}, in {self.frame_name}"
        caller = self.caller
        while caller is not None:
            text += f", called from {caller.location} ({caller.frame_name})"
            caller = caller.caller
        return text


@attrs.frozen
class VariableRef:
    """An operand that reads `variable`, or its nested `fields`. `text` is its spelling in the spec."""

    variable: str
    text: str
    fields: tuple[str, ...] = ()


@attrs.frozen(eq=False)
class Constant:
    """An operand whose `value` is known when the graph is built: a literal or a `$reference`."""

    value: Any
    text: str
    source: Node
    """The spec node that defines the value."""


@attrs.frozen(eq=False)
class DictOperand:
    """An operand that evaluates to a dict of other operands, such as all the state of a sub-graph."""

    entries: dict[str, Operand]
    text: str


Operand = VariableRef | Constant | DictOperand


def iterate_reads(*operands: Operand | None) -> Iterator[VariableRef]:
    """Yield every variable reference in `operands`, including those nested in dicts."""
    for operand in operands:
        if isinstance(operand, VariableRef):
            yield operand
        elif isinstance(operand, DictOperand):
            yield from iterate_reads(*operand.entries.values())


@attrs.define(eq=False)
class Call:
    """A statement that calls a component, one of its methods, or a built-in op."""

    id: str
    """An identifier that is the same in every build of one spec."""
    label: str
    """The callee's path, such as `learner.actor.sample`."""
    function: Callable[..., Any]
    args: list[Operand]
    kwargs: dict[str, Operand]
    outputs: dict[str, str]
    """Maps each variable that the call assigns to its name in the spec."""
    trace: SourceTrace
    prefix: str = ""
    """The path of the sub-graph that contains the step, with a trailing dot. Empty at the top level."""
    owner: Any = None
    """The component that is called, or None for a built-in op or a meter."""
    traits: ComponentTraits = _BUILTIN_OP_TRAITS
    """The protocols that `owner` implements."""
    injected_kwargs: frozenset[str] = frozenset()
    """The keyword arguments that the loop may inject, because the step does not pass them."""
    on_host: bool = False
    """Whether the call always runs eagerly in Python."""
    is_log: bool = False
    """Whether the call adds a value to a meter."""
    is_update: bool = False
    """Whether the call increments the run's update count."""
    mode_switch: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None
    """A decorator for `function` that sets and restores the `training` flags of modules, if the call needs one."""
    staged: StagedCall | None = None
    """The form of `function` that a trace records, for a method of a memory or a sampler on a GPU."""

    @property
    def operands(self) -> list[Operand]:
        """The positional arguments, followed by the keyword arguments."""
        return [*self.args, *self.kwargs.values()]


@attrs.frozen(eq=False)
class Phi:
    """After a branch, assigns `variable` from `if_true` where the condition is true, and from `if_false` elsewhere."""

    variable: str
    if_true: Operand
    if_false: Operand


@attrs.define(eq=False)
class Branch:
    """A statement that runs `body` if `condition`, a scalar or a `[num_envs]` mask, is true anywhere."""

    condition: Operand
    body: list[Call | Branch]
    phis: list[Phi]
    trace: SourceTrace

    @property
    def operands(self) -> list[Operand]:
        """The condition and the inputs of the phi nodes. The operands of `body` are not included."""
        operands = [self.condition]
        for phi in self.phis:
            operands += [phi.if_true, phi.if_false]
        return operands

    @property
    def outputs(self) -> dict[str, str]:
        """Maps each variable that a phi node assigns to its name in the spec."""
        return {phi.variable: phi.if_true.text for phi in self.phis}


Statement = Call | Branch
Body = list[Statement]


def iterate_statements(body: Body) -> Iterator[Statement]:
    """Yield the statements of `body` at every depth, in post-order: a branch follows its own body."""
    for statement in body:
        if isinstance(statement, Branch):
            yield from iterate_statements(statement.body)
        yield statement


def list_calls(body: Body) -> list[Call]:
    """Return the calls of `body` at every depth, in execution order."""
    return [statement for statement in iterate_statements(body) if isinstance(statement, Call)]


@attrs.frozen(eq=False)
class Event:
    """An event of the spec, with its flows inlined."""

    name: str
    settings: EventSettings
    body: Body
    writes: dict[str, Operand]
    """The variables that are assigned after `body` and persist: new state, and the action."""

    @property
    def times(self) -> int:
        """The number of times that the event runs for each trigger."""
        assert isinstance(self.settings.times, int)
        return self.settings.times

    @property
    def variables_read(self) -> set[str]:
        """The variables that `body` or `writes` reads."""
        operands = [operand for statement in iterate_statements(self.body) for operand in statement.operands]
        return {read.variable for read in iterate_reads(*operands, *self.writes.values())}


def get_state_variable(path: str) -> str:
    """Return the variable that stores the state at `path` between events."""
    return f"state:{path}"
