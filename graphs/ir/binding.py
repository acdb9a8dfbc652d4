"""Resolving the callee of a step, and binding the step's arguments to its parameters."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import attrs
from torch import nn

from components.base import get_signature
from components.introspection import is_component
from graphs.errors import SpecError, suggest_name
from graphs.ir import loop_variables
from graphs.ir.nodes import Constant, Operand, SourceTrace, VariableRef
from graphs.ir.protocols import BoundFlow, Namespace
from graphs.spec.step_parser import Flow, Step
from graphs.spec.type_validation import get_annotations, validate_type

_VALIDATED_ANNOTATIONS = (int, float, bool, str)
_MODULE_ATTRIBUTES = frozenset(dir(nn.Module))


class ComponentCallee(NamedTuple):
    """A component, and the function that a step calls: a bound method, or the component itself."""

    component: Any
    function: Callable[..., Any]


def find_callee(namespace: Namespace, step: Step) -> BoundFlow | ComponentCallee:
    """Return the flow, or the component and function, that `step` calls. Raise `SpecError` if it is not callable."""
    path, _, name = step.callee.rpartition(".")
    target = namespace.resolve(path, step.node)[1] if path else namespace
    method_name: str | None = name
    if isinstance(target, Namespace):
        _, target = target.resolve(name, step.node)
        method_name = None

    if isinstance(target, BoundFlow):
        return target
    if isinstance(target, Namespace):
        raise step.node.make_error(f"'{step.callee}' is a sub-graph; call one of its flows: {', '.join(target.flows)}")
    if not is_component(target):
        raise step.node.make_error(f"'{step.callee}' cannot be called; only components and flows can")

    method_names = _list_method_names(target)
    is_module = isinstance(target, nn.Module)
    if method_name:
        if method_name not in method_names and not (is_module and method_name == "forward"):
            hint = suggest_name(method_name, method_names)
            raise step.node.make_error(f"'{path}' has no method '{method_name}'; {hint}")
        return ComponentCallee(target, getattr(target, method_name))
    if not callable(target) or (is_module and type(target).forward is nn.Module.forward):
        raise step.node.make_error(
            f"'{step.callee}' cannot be called itself; its methods are {', '.join(method_names)}"
        )
    return ComponentCallee(target, target)


def _list_method_names(component: object) -> list[str]:
    """Return the public methods of `component`, without those that every torch module has."""
    cls = type(component)
    excluded = _MODULE_ATTRIBUTES if isinstance(component, nn.Module) else frozenset()
    public_names = [name for name in dir(cls) if not name.startswith("_") and name not in excluded]
    return [name for name in public_names if inspect.isroutine(getattr(cls, name))]


def get_method(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return the method that runs when `function`, a component or one of its bound methods, is called."""
    if inspect.isroutine(function):
        return function
    if isinstance(function, nn.Module):
        return function.forward
    return function.__call__  # type: ignore[operator]


def bind_method(
    function: Callable[..., Any],
    label: str,
    args: list[Operand],
    kwargs: dict[str, Operand],
    visible_variables: Collection[str],
    trace: SourceTrace,
) -> tuple[list[Operand], dict[str, Operand]]:
    """Return the positional and keyword operands with which to call `function`.

    Injected parameters are added from `visible_variables`, and constants are validated against their annotations.
    `label` and `trace` identify the step in errors.
    """
    method = get_method(function)
    signature = get_signature(method)
    annotations = get_annotations(method)

    injected: dict[str, Operand] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and name in loop_variables.INJECTED and name not in kwargs:
            if name not in visible_variables:
                raise SpecError(f"{label} needs '{name}', which is not known here; call it at `step`", trace)
            injected[name] = VariableRef(name, name)

    bound = _bind_signature(signature, label, args, kwargs | injected, trace)
    for name, operand in bound.arguments.items():
        if isinstance(operand, Constant) and annotations.get(name) in _VALIDATED_ANNOTATIONS:
            value = validate_type(operand.source, operand.value, annotations[name], f"'{name}' of {label}")
            bound.arguments[name] = attrs.evolve(operand, value=value)
    return list(bound.args), bound.kwargs


def bind_flow(
    flow: Flow, label: str, args: list[Operand], kwargs: dict[str, Operand], trace: SourceTrace
) -> dict[str, Operand]:
    """Return `args` and `kwargs` by parameter name of `flow`. Parameters that take their default are omitted."""
    parameters = [
        inspect.Parameter(
            name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=flow.defaults.get(name, inspect.Parameter.empty)
        )
        for name in flow.parameters
    ]
    return _bind_signature(inspect.Signature(parameters), label, args, kwargs, trace).arguments


def _bind_signature(
    signature: inspect.Signature, label: str, args: list[Operand], kwargs: dict[str, Operand], trace: SourceTrace
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        parameter_names = ", ".join(name for name in signature.parameters if name not in loop_variables.INJECTED)
        raise SpecError(f"{label} takes ({parameter_names}): {error}", trace) from None
