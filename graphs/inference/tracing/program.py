"""Building a straight-line Python function from statements in single-assignment form."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch.fx.node import map_aggregate


class Variable(str):
    """The name of a local variable of the function. It appears without quotes in the `repr` of a container."""

    def __repr__(self) -> str:
        return str(self)


class _Statement(NamedTuple):
    source: str
    reads: list[Variable]
    writes: list[Variable]
    is_required: bool
    """Whether the statement is kept even if nothing reads what it writes."""


class Program:
    """The statements of a function of one argument, `ARGUMENT`.

    An operand is a `Variable`, a constant, or a sequence, dict or slice of operands.
    """

    ARGUMENT = Variable("argument")

    def __init__(self) -> None:
        self._statements: list[_Statement] = []
        self._constants: dict[str, Any] = {}

    def add_call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any] | None = None,
        *,
        unpacked_count: int | None = None,
        has_side_effects: bool = False,
    ) -> list[Variable]:
        """Append a call of `function` on the operands `args` and `kwargs`, and return the variables that it assigns.

        That is one variable, or `unpacked_count` of them for a function that returns a sequence of that length.
        """
        kwargs = kwargs or {}
        arguments = [self._format_operand(operand) for operand in args]
        arguments += [f"{name}={self._format_operand(operand)}" for name, operand in kwargs.items()]
        variables = [Variable(f"value_{len(self._statements)}_{index}") for index in range(unpacked_count or 1)]
        target = variables if unpacked_count else variables[0]
        source = f"{target!r} = {self._format_operand(function)}({', '.join(arguments)})"
        self._statements.append(
            _Statement(source, list_instances((args, kwargs), Variable), variables, has_side_effects)
        )
        return variables

    def add_guard(self, condition_template: str, *operands: Any) -> None:
        """Append a return of None unless `condition_template`, with `operands` in its `{}` fields, is true."""
        condition = condition_template.format(*map(self._format_operand, operands))
        source = f"if not ({condition}): return None"
        self._statements.append(_Statement(source, list_instances(operands, Variable), [], is_required=True))

    def build_function(self, result: Any) -> Callable[[Any], Any]:
        """Return the function that evaluates the operand `result`, without the calls that do not contribute to it."""
        lines = [f"return {self._format_operand(result)}"]
        live_variables = set(list_instances(result, Variable))
        for statement in reversed(self._statements):
            if not statement.is_required and live_variables.isdisjoint(statement.writes):
                continue
            # Freeing each value after its last use lets the next one reuse memory that is still in the CPU's cache.
            lines += [f"del {name}" for name in dict.fromkeys(statement.reads) if name not in live_variables]
            lines.append(statement.source)
            live_variables.update(statement.reads)
        source = "\n    ".join([f"def run_program({self.ARGUMENT}):", *reversed(lines)])
        namespace = dict(self._constants)
        exec(compile(source, "<traced policy>", "exec"), namespace)
        return namespace["run_program"]

    def _format_operand(self, operand: Any) -> str:
        """Return the expression for `operand`. Each of its constants becomes a global of the function."""

        def get_name(leaf: Any) -> Variable:
            if isinstance(leaf, Variable):
                return leaf
            name = Variable(f"constant_{len(self._constants)}")
            self._constants[name] = leaf
            return name

        return repr(map_aggregate(operand, get_name))


def list_instances[T](value: Any, cls: type[T]) -> list[T]:
    """Return the instances of `cls` among the leaves of `value`, which may contain sequences, dicts and slices."""
    leaves: list[Any] = []
    map_aggregate(value, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, cls)]
