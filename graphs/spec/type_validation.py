"""Validating spec values against type annotations, and constructing objects from validated options."""

import annotationlib
import inspect
import math
import typing
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Any, Literal, Union

import attrs

from graphs.errors import SpecError, describe_exception, suggest_name
from graphs.spec.nodes import Node
from graphs.spec.scalars import is_boolean_word
from graphs.spec.yaml_io import is_stored_spec

_SCALAR_DESCRIPTIONS = {int: "an integer", float: "a number", bool: "a boolean", str: "a string", NoneType: "null"}
_SEQUENCE_TYPES = (list, tuple, Sequence)
_MAPPING_TYPES = (dict, Mapping)


class TypeMismatchError(Exception):
    """A value cannot be converted to the annotated type."""


def split_annotation(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the origin and the type arguments of `annotation`: `(list, (int,))` for `list[int]`."""
    return typing.get_origin(annotation) or annotation, typing.get_args(annotation)


def convert_to_type(value: Any, annotation: Any) -> Any:
    """Convert `value` losslessly to the type `annotation`, such as `1e6` to `int`, or raise `TypeMismatchError`."""
    origin, arguments = split_annotation(annotation)
    if origin is Union:
        return _convert_to_union(value, arguments)
    if origin is Literal:
        _require_match(value in arguments)
        return value
    if origin is int:
        _require_match(_is_number(value) and abs(value) < 2**63 and value == int(value))
        return int(value)
    if origin is float:
        # The bound rejects NaN, and integers that would overflow a float.
        _require_match(_is_number(value) and (abs(value) < 1e308 or value in (math.inf, -math.inf)))
        return float(value)
    if origin in _SEQUENCE_TYPES:
        return _convert_to_sequence(value, origin, arguments)
    if origin in _MAPPING_TYPES:
        _require_match(isinstance(value, dict))
        item_annotation = arguments[1] if arguments else Any
        return {key: convert_to_type(item, item_annotation) for key, item in value.items()}
    is_checkable = isinstance(origin, type) and origin is not Any and not typing.is_protocol(origin)
    _require_match(not is_checkable or isinstance(value, origin))
    return value


def describe_type(annotation: Any) -> str:
    """Describe the values that `annotation` accepts, in YAML's terms, such as `an integer or null`."""
    origin, arguments = split_annotation(annotation)
    if origin is Union:
        return " or ".join(map(describe_type, arguments))
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if _is_fixed_length_tuple(origin, arguments):
        return f"[{', '.join(map(describe_type, arguments))}]"
    if origin in _SEQUENCE_TYPES:
        return f"a list (each {describe_type(arguments[0])})" if arguments else "a list"
    if origin in _MAPPING_TYPES:
        return "a mapping"
    if origin in (Any, object):
        return "anything"
    if origin in _SCALAR_DESCRIPTIONS:
        return _SCALAR_DESCRIPTIONS[origin]
    name = getattr(origin, "__name__", str(origin))  # A user's annotation can be any object.
    article = "an" if name[0] in "AEIOU" else "a"
    return f"{article} {name}"


def validate_type(node: Node, value: Any, annotation: Any, description: str) -> Any:
    """Return `value` converted to `annotation`, or raise a `SpecError` at `node` that calls it `description`."""
    try:
        return convert_to_type(value, annotation)
    except TypeMismatchError:
        actual = f"a {type(value).__name__}" if attrs.has(type(value)) else repr(value)[:200]
        message = f"{description} must be {describe_type(annotation)}, not {actual}"
        if isinstance(value, bool):
            message += "; yes, no, on and off are booleans unless they are quoted"
        raise node.make_error(message) from None


def validate_boolean_argument(node: Node, value: Any, parameter: inspect.Parameter, description: str) -> None:
    """Reject a string such as `"no"`, which is truthy, for a boolean `parameter`, and a boolean for a string one.

    A stored spec is exempt, since its run was trained with `value`.
    """
    expects_boolean = parameter.annotation in (bool, bool | None) or (
        parameter.annotation is Any and isinstance(parameter.default, bool)
    )
    if expects_boolean and is_boolean_word(value) and not is_stored_spec(node.location.source):
        raise node.make_error(f"{description} must be a boolean, not the string {value!r}; write true or false")
    expects_string = parameter.annotation in (str, str | None) or split_annotation(parameter.annotation)[0] is Literal
    if expects_string and isinstance(value, bool) and not is_stored_spec(node.location.source):
        validate_type(node, value, parameter.annotation, description)


def get_annotations(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the evaluated annotations of `function`, or `{}` if they cannot be evaluated."""
    try:
        return typing.get_type_hints(function)
    except NameError, TypeError:  # For example, a name that is imported only under TYPE_CHECKING.
        return {}


def get_options(factory: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the named parameters of the class or function `factory`, with their annotations evaluated."""
    if not isinstance(factory, type):
        annotations = get_annotations(factory)
    elif attrs.has(factory):
        # A field's annotation describes the output of its converter, so the input may have any type.
        converted_fields = {field.alias: Any for field in attrs.fields(factory) if field.converter}
        annotations = get_annotations(factory) | converted_fields
    else:
        annotations = get_annotations(factory.__init__)  # type: ignore[misc]
    signature = inspect.signature(factory, annotation_format=annotationlib.Format.FORWARDREF)
    return {
        name: parameter.replace(annotation=annotations.get(name, Any))
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def construct(
    factory: Callable[..., Any], node: Node, options: Mapping[str, tuple[Node, Any]], description: str
) -> Any:
    """Validate `options` against the signature of `factory`, and return the result of calling it with them.

    Each option is the node that defines it and its value; None means unset. An error calls the object `description`,
    and is located at the option that caused it, or else at `node`.
    """
    parameters = get_options(factory)
    arguments = {}
    for name, (source, value) in options.items():
        if name not in parameters:
            raise source.make_error(f"{description} has no key '{name}'; {suggest_name(name, parameters)}")
        if value is not None:
            option_description = f"'{name}' of {description}"
            arguments[name] = validate_type(source, value, parameters[name].annotation, option_description)
            validate_boolean_argument(source, value, parameters[name], option_description)
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is inspect.Parameter.empty:
            raise node.make_error(f"{description} needs '{name}': {describe_type(parameter.annotation)}")
    try:
        return factory(**arguments)
    except SpecError:
        raise
    except Exception as error:
        message = describe_exception(error)
        # By the convention of attrs validators, a message starts with the quoted name of the invalid option.
        sources = (source for name, (source, _) in options.items() if message.startswith(f"'{name}'"))
        raise next(sources, node).make_error(f"{description}: {message}") from error


def _require_match(is_match: bool) -> None:
    if not is_match:
        raise TypeMismatchError


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _is_fixed_length_tuple(origin: Any, arguments: tuple[Any, ...]) -> bool:
    return origin is tuple and bool(arguments) and arguments[-1] is not Ellipsis


def _convert_to_union(value: Any, alternatives: tuple[Any, ...]) -> Any:
    for alternative in alternatives:
        try:
            return convert_to_type(value, alternative)
        except TypeMismatchError:
            continue
    raise TypeMismatchError


def _convert_to_sequence(value: Any, origin: Any, arguments: tuple[Any, ...]) -> Sequence[Any]:
    _require_match(isinstance(value, list | tuple))
    if _is_fixed_length_tuple(origin, arguments):
        _require_match(len(value) == len(arguments))
        return tuple(map(convert_to_type, value, arguments, strict=True))
    item_annotation = arguments[0] if arguments else Any
    items = [convert_to_type(item, item_annotation) for item in value]
    return tuple(items) if origin is tuple else items
