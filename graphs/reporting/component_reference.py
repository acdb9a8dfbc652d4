"""The output of the `components` command, generated from the built-in classes and their docstrings."""

import ast
import functools
import inspect
import itertools
import textwrap
from collections.abc import Callable
from typing import Any, get_protocol_members

import attrs

from components import BUILT_IN
from components.base import get_signature
from components.protocols import Stageable, Stateful
from graphs.errors import SpecError, suggest_name
from graphs.spec.type_validation import describe_type, get_options


@attrs.frozen
class _OptionDoc:
    name: str
    type_description: str
    default: str | None
    """As YAML, or None if the option is required."""
    docstring: str


@attrs.frozen
class _MethodDoc:
    signature: str
    """As a step calls it, such as `name.sample(obs)`."""
    docstring: str


def list_components() -> str:
    """Return the name and summary of every built-in component, grouped by package."""
    lines = []
    for package, names in _group_by_package().items():
        lines.append(package)
        lines += [f"  {name:24}{get_summary(BUILT_IN[name])}" for name in names]
    return "\n".join(lines)


def describe_component(name: str) -> str:
    """Return the docstring, options and methods of the built-in component `name`, as plain text."""
    if name not in BUILT_IN:
        raise SpecError(f"there is no component '{name}'; {suggest_name(name, BUILT_IN)}")
    cls = BUILT_IN[name]
    lines = [f"{name}, from components.{_get_package(cls)}", textwrap.indent(inspect.getdoc(cls) or "", "  ")]
    lines += ["", "options"]
    for option in _list_options(cls):
        default = "required" if option.default is None else f"default {option.default}"
        lines.append(f"  {option.name}: {option.type_description} ({default})")
        if option.docstring:
            lines.append(f"      {option.docstring}")
    lines += ["", "methods"]
    for method in _list_methods(cls):
        lines.append(f"  {method.signature}")
        if method.docstring:
            lines.append(f"      {method.docstring}")
    return "\n".join(lines)


def render_reference() -> str:
    """Return the reference of all built-in components as Markdown: the content of docs/reference.md."""
    lines = [
        "# Component reference",
        "",
        "Generated from the classes by `skillwire components --markdown`. "
        "Import each class from the package that it is listed under.",
    ]
    for package, names in _group_by_package().items():
        lines += ["", f"## components.{package}"]
        for name in names:
            cls = BUILT_IN[name]
            lines += ["", f"### {name}", "", inspect.getdoc(cls) or "", ""]
            lines += _render_option_table(_list_options(cls))
            lines += [f"- `{method.signature}` {method.docstring}".rstrip() for method in _list_methods(cls)]
    return "\n".join(lines)


def get_summary(cls: type) -> str:
    """Return the first paragraph of the docstring of `cls`, on one line."""
    first_paragraph, _, _ = (inspect.getdoc(cls) or "").partition("\n\n")
    return _collapse_whitespace(first_paragraph)


@functools.cache
def get_option_docs(cls: type) -> dict[str, str]:
    """Return the docstring of each attrs field of `cls` by name, parsed from source since Python discards them."""
    docstrings = {}
    for base in filter(attrs.has, reversed(cls.__mro__)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for statement, next_statement in itertools.pairwise(definition.body):
            if isinstance(statement, ast.AnnAssign) and isinstance(next_statement, ast.Expr):
                docstring = ast.literal_eval(next_statement.value)
                docstrings[ast.unparse(statement.target)] = _collapse_whitespace(docstring)
    return docstrings


def _get_package(cls: type) -> str:
    """Return the subpackage of `components` that exports `cls`, such as `losses`."""
    return cls.__module__.split(".")[1]


def _group_by_package() -> dict[str, list[str]]:
    names_by_package: dict[str, list[str]] = {}
    for name, cls in BUILT_IN.items():
        names_by_package.setdefault(_get_package(cls), []).append(name)
    return names_by_package


def _render_option_table(options: list[_OptionDoc]) -> list[str]:
    if not options:
        return []
    lines = ["| Option | Type | Default | Description |", "|---|---|---|---|"]
    for option in options:
        default = "required" if option.default is None else f"`{option.default}`"
        description = option.docstring.replace("|", "\\|")
        lines.append(f"| `{option.name}` | {option.type_description} | {default} | {description} |")
    return [*lines, ""]


def _list_options(cls: type) -> list[_OptionDoc]:
    parameters = get_options(cls)
    docstrings = get_option_docs(cls)
    return [
        _OptionDoc(
            name=field.name,
            type_description=describe_type(parameters[field.name].annotation),
            default=_format_default(field.default),
            docstring=docstrings.get(field.name, ""),
        )
        for field in attrs.fields(cls)
    ]


def _list_methods(cls: type) -> list[_MethodDoc]:
    """Document the public methods that `cls` defines or inherits within `components`."""
    methods: dict[str, Callable[..., Any]] = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("components."):
            methods |= {name: member for name, member in vars(base).items() if inspect.isfunction(member)}
    return [
        _MethodDoc(_format_signature(name, method), _collapse_whitespace(method.__doc__ or ""))
        for name, method in methods.items()
        if not name.startswith("_") and name not in get_protocol_members(Stateful) | get_protocol_members(Stageable)
    ]


def _format_signature(name: str, method: Callable[..., Any]) -> str:
    """Format the call of `method` without `self`, annotations, or the keyword-only parameters that are injected."""
    _, *parameters = get_signature(method).parameters.values()
    arguments = [
        str(parameter.replace(annotation=parameter.empty))
        for parameter in parameters
        if parameter.kind is not parameter.KEYWORD_ONLY
    ]
    callee = "name" if name == "forward" else f"name.{name}"
    return f"{callee}({', '.join(arguments)})"


def _format_default(default: Any) -> str | None:
    """Format the `default` of an attrs field as YAML. Returns None if the field has none."""
    if default is attrs.NOTHING:
        return None
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]
        default = default.factory()
    if attrs.has(type(default)):
        return f"{{type: {type(default).__name__}}}"
    if isinstance(default, bool | None):
        return {True: "true", False: "false", None: "null"}[default]
    if isinstance(default, tuple):
        return str(list(default))
    return str(default) or "''"


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
