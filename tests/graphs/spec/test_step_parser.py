"""Parsing steps and flow headers."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from graphs import SpecError
from graphs.errors import SourceLocation
from graphs.spec.nodes import Node
from graphs.spec.step_parser import Literal, Name, Reference, parse_flow, parse_step

LOCATION = SourceLocation("here")
TOKENS = st.sampled_from(["a", "$b", ".", "(", ")", ",", "=", " if ", "return ", "'", "1", "[", "]", "\0"])


def parse_text(text):
    return parse_step(Node(text, LOCATION))


def test_parse_step_extracts_every_part():
    step = parse_text(
        "a, _ = sub.net.call(batch.obs, $size, -1e-3, 'cost in $usd) if x', flag=true, dims=[0, 1]) if due"
    )
    assert step.outputs == ["a", "_"]
    assert step.callee == "sub.net.call"
    assert step.args == [Name("batch.obs"), Reference("size"), Literal(-0.001), Literal("cost in $usd) if x")]
    assert step.kwargs == {"flag": Literal(True), "dims": Literal([0, 1])}
    assert step.condition == Name("due")


def test_parse_flow_extracts_header():
    flow = parse_flow("act(obs, greedy=false)", Node.wrap(["return obs"], LOCATION))
    assert flow.name == "act"
    assert flow.parameters == ["obs", "greedy"]
    assert flow.defaults == {"greedy": Literal(False)}


@pytest.mark.parametrize(
    "text",
    [
        "a = b + 1",
        "a = b",
        "a = f(g(x))",
        "a = f(x * 2)",
        "a = f(x[0])",
        "a.b = f(x)",
        "a = b = f(x)",
        "f(*x)",
        "f(**x)",
        "f(x=1, x=2)",
        "f(x); g(x)",
        "f(x) if a and b",
        "f(x",
        "import os",
        "__import__('os').getcwd()",
        pytest.param("f(" + "[" * 300 + "]" * 300 + ")", id="deep nesting"),
    ],
)
def test_parse_step_rejects_anything_but_one_call(text):
    with pytest.raises(SpecError, match="^here\n"):
        parse_text(text)


@given(st.lists(TOKENS))
@example(["a", "(", "$b", ")"])
def test_parse_step_returns_step_or_raises_located_error(tokens):
    try:
        location = parse_text("".join(tokens)).node.location
    except SpecError as error:
        location = error.where
    assert location == LOCATION
