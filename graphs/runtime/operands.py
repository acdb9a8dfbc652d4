"""Evaluating operands against the current values of the variables."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

from graphs.errors import suggest_name
from graphs.ir.nodes import Constant, DictOperand, Operand, VariableRef

Values = dict[str, Any]
"""The current value of each variable."""

Getter = Callable[[Values], Any]


def make_getter(operand: Operand) -> Getter:
    """Return a function that evaluates `operand`. That function raises `ValueError` if a field is missing."""
    if isinstance(operand, Constant):
        return lambda _: operand.value
    if isinstance(operand, DictOperand):
        getters = {name: make_getter(entry) for name, entry in operand.entries.items()}
        return lambda values: {name: getter(values) for name, getter in getters.items()}
    if operand.fields:
        return lambda values: _read_fields(operand, values)
    return itemgetter(operand.variable)


def _read_fields(reference: VariableRef, values: Values) -> Any:
    value = values[reference.variable]
    for field in reference.fields:
        if isinstance(value, Mapping):
            entries = value
        elif hasattr(value, "_asdict"):  # Named tuples have no base class of their own.
            entries = value._asdict()
        else:
            entries = {}
        if field not in entries:
            raise ValueError(f"'{reference.text}': there is no field '{field}'; {suggest_name(field, entries)}")
        value = entries[field]
    return value
