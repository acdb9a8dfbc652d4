"""Parser for the step language, `[names =] callee(arguments) [if name]`. It uses `ast`, and evaluates no code."""

import ast
import re
import warnings
from typing import Any

import attrs

from graphs.spec.nodes import Node

MAX_STEP_LENGTH = 5_000

_DOLLAR_PLACEHOLDER = "ǃ"  # U+01C3 is valid in a Python identifier, so it replaces `$` during parsing.
_STRING_OR_DOLLAR = re.compile(r"""("[^"]*"|'[^']*')|\$(?=[^\W\d])""")
_CONDITION = re.compile(r"(?<=\))\s*if\s+([^()]+)$")
_CONSTANTS = {"true": True, "false": False, "null": None}
_SYNTAX_HINT = "a step is one call: `[names =] callee(arguments) [if name]`"


@attrs.frozen
class Name:
    """An argument that names a variable of the event or of the state, or a dotted field of one."""

    text: str


@attrs.frozen
class Reference:
    """The argument `$text`, which names a param, a space or a component."""

    text: str


@attrs.frozen
class Literal:
    """A constant argument."""

    value: Any


Argument = Name | Reference | Literal


@attrs.frozen
class Step:
    """One parsed call. The callee `return` ends a flow or an event, and its `args` are the results."""

    node: Node
    callee: str
    args: list[Argument]
    kwargs: dict[str, Argument] = attrs.field(factory=dict)
    outputs: list[str] = attrs.field(factory=list)
    condition: Argument | None = None


@attrs.frozen
class Flow:
    """A parsed flow: a named list of `steps` that other steps call like a function."""

    name: str
    parameters: list[str]
    defaults: dict[str, Argument]
    steps: list[Step]
    node: Node


def parse_steps(node: Node, description: str) -> list[Step]:
    """Parse `node`, which is one step or a list of steps. `description` names it in error messages."""
    step_nodes = [node] if isinstance(node.value, str) else node.require_list(description)
    steps = [parse_step(step_node) for step_node in step_nodes]
    for step in steps[:-1]:
        if step.callee == "return":
            raise step.node.make_error("`return` must be the last step")
    return steps


def parse_step(node: Node) -> Step:
    """Parse the string in `node` as one call or one `return`."""
    if not isinstance(node.value, str):
        raise node.make_error(f"{_SYNTAX_HINT}, not {node.to_plain()!r}; if it contains a colon, put it in quotes")
    text, condition = _split_condition(node.value.strip().replace("\n", " "), node)
    statement = _parse_statement(text, node)
    if isinstance(statement, ast.Return) and statement.value and condition is None:
        return Step(node, "return", [_parse_argument(result, node) for result in _unpack_tuple(statement.value)])
    if not isinstance(statement, ast.Assign | ast.Expr) or not isinstance(statement.value, ast.Call):
        raise node.make_error(f"{_SYNTAX_HINT}; put arithmetic in a component")
    call = statement.value
    callee = _parse_argument(call.func, node)
    if isinstance(callee, Literal):
        raise node.make_error(_SYNTAX_HINT)
    outputs = _parse_outputs(statement, node) if isinstance(statement, ast.Assign) else []
    args = [_parse_argument(argument, node) for argument in call.args]
    return Step(node, callee.text, args, _parse_keywords(call, node), outputs, condition)


def parse_flow(header: str, node: Node) -> Flow:
    """Parse a flow from its `header`, such as `act(obs, greedy=false)`, and `node`, its list of steps."""
    statement = _parse_statement(header if "(" in header else f"{header}()", node)
    call = statement.value if isinstance(statement, ast.Expr) else None
    if not isinstance(call, ast.Call) or not all(map(_is_plain_name, [call.func, *call.args])):
        raise node.make_error(f"a flow's header has the form `act(obs, greedy=false)`, not `{header}`")
    name = ast.unparse(call.func)
    defaults = _parse_keywords(call, node)
    parameters = [*map(ast.unparse, call.args), *defaults]
    if len(set(parameters)) < len(parameters):
        raise node.make_error(f"`{header}` names a parameter twice")
    return Flow(name, parameters, defaults, parse_steps(node, f"flow '{name}'"), node)


def _split_condition(text: str, node: Node) -> tuple[str, Argument | None]:
    """Split `text` into the call and its parsed `if name` suffix, if it has one."""
    match = _CONDITION.search(text)
    if match is None:
        return text, None
    statement = _parse_statement(match[1], node)
    if not isinstance(statement, ast.Expr):
        raise node.make_error("`if` takes one name")
    return text[: match.start()], _parse_argument(statement.value, node)


def _parse_statement(text: str, node: Node) -> ast.stmt:
    if len(text) > MAX_STEP_LENGTH:
        raise node.make_error(f"a step may be at most {MAX_STEP_LENGTH:,} characters")
    python_source = _STRING_OR_DOLLAR.sub(lambda match: match[1] or _DOLLAR_PLACEHOLDER, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            (statement,) = ast.parse(python_source).body
    except SyntaxError, ValueError, RecursionError, MemoryError:
        hint = _SYNTAX_HINT
        if text.count("(") != text.count(")"):
            hint = "its parentheses do not match; inside [...] a comma ends the step, so write one step per line"
        raise node.make_error(f"cannot parse `{text[:200]}`: {hint}") from None
    return statement


def _unpack_tuple(expression: ast.expr) -> list[ast.expr]:
    return expression.elts if isinstance(expression, ast.Tuple) else [expression]


def _is_plain_name(expression: ast.expr) -> bool:
    if not isinstance(expression, ast.Name):
        return False
    return _DOLLAR_PLACEHOLDER not in expression.id and expression.id not in _CONSTANTS


def _parse_outputs(statement: ast.Assign, node: Node) -> list[str]:
    targets = _unpack_tuple(statement.targets[0])
    if len(statement.targets) > 1 or not all(map(_is_plain_name, targets)):
        raise node.make_error("only plain names, separated by commas, may precede `=`")
    return [ast.unparse(target) for target in targets]


def _parse_keywords(call: ast.Call, node: Node) -> dict[str, Argument]:
    keywords: dict[str, Argument] = {}
    for keyword in call.keywords:
        if keyword.arg is None:  # `**mapping`
            raise node.make_error(_SYNTAX_HINT)
        if keyword.arg in keywords:
            raise node.make_error(f"the argument '{keyword.arg}' is passed twice; remove one")
        keywords[keyword.arg] = _parse_argument(keyword.value, node)
    return keywords


def _parse_argument(expression: ast.expr, node: Node) -> Argument:
    dotted_name = _get_dotted_name(expression)
    if dotted_name is None:
        return _parse_literal(expression, node)
    if dotted_name in _CONSTANTS:
        return Literal(_CONSTANTS[dotted_name])
    if dotted_name.startswith(_DOLLAR_PLACEHOLDER):
        return Reference(dotted_name.removeprefix(_DOLLAR_PLACEHOLDER))
    return Name(dotted_name)


def _get_dotted_name(expression: ast.expr) -> str | None:
    """Return `a.b.c` for a name or a chain of attributes on one, and None for any other `expression`."""
    attributes = []
    while isinstance(expression, ast.Attribute):
        attributes.append(expression.attr)
        expression = expression.value
    if not isinstance(expression, ast.Name):
        return None
    return ".".join([expression.id, *reversed(attributes)])


def _parse_literal(expression: ast.expr, node: Node) -> Literal:
    try:
        # The round trip through `Node` converts tuples to lists, and rejects types that a spec cannot contain.
        return Literal(Node.wrap(ast.literal_eval(expression), node.location).to_plain())
    except ValueError, TypeError, RecursionError:
        raise node.make_error(
            "an argument is a name, a dotted field, a $reference or a literal; "
            "move a nested call to a separate step, and put arithmetic in a component"
        ) from None
