"""Scalars and keys keep the types that their authors meant, from any source and through a stored spec."""

import json
import math
from pathlib import Path

import pytest

from graphs import SpecError
from graphs.errors import SourceLocation
from graphs.spec.loader import load_spec
from graphs.spec.nodes import Node
from graphs.spec.type_validation import construct
from graphs.spec.yaml_io import dump_yaml, format_inline, parse_yaml

SPEC_TEMPLATE = "extends: sac_pendulum.yaml\nenv:\n  kwargs:\n    option: {}\n"
CASES = [
    ("no", False),
    ("OFF", False),
    ("Yes", True),
    ("on", True),
    ("'no'", "no"),
    ("!!str no", "no"),
    ("[x, y, n, none, None]", ["x", "y", "n", "none", None]),
    (".5e3", 500.0),
    ("-.5E3", -500.0),
    ("-Infinity", -math.inf),
    ("inf", math.inf),
    ("NaN", math.nan),
    ("'NaN'", "NaN"),
    ("{0: 1.5, '1': 2, 2.5: 3, on: 4}", {0: 1.5, "1": 2, 2.5: 3, "on": 4}),
    ("{<<: {0: 1}, 1: 2}", {0: 1, 1: 2}),
]


def get_option_repr(spec):
    """The repr distinguishes False from 0, and is equal for NaN."""
    return repr(spec.env.kwargs["option"])


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_load_spec_keeps_intended_type_from_every_source(write, text, expected):
    from_file = load_spec(write("a.yaml", SPEC_TEMPLATE.format(text)))
    from_override = load_spec("sac_pendulum", [f"env.kwargs.option={text}"])
    from_dict = load_spec({"extends": "sac_pendulum.yaml", "env": {"kwargs": {"option": expected}}})
    from_dump = load_spec(write("dumped.yaml", dump_yaml(from_file.tree)))
    assert get_option_repr(from_file) == repr(expected)
    assert get_option_repr(from_override) == repr(expected)
    assert get_option_repr(from_dict) == repr(expected)
    assert get_option_repr(from_dump) == repr(expected)
    assert repr(parse_yaml(format_inline(expected), "text").to_plain()) == repr(expected)


def test_load_spec_reads_non_finite_json_numbers(write):
    document = {"extends": "sac_pendulum.yaml", "env": {"kwargs": {"option": [math.inf, -math.inf, math.nan, "NaN"]}}}
    assert get_option_repr(load_spec(write("a.json", json.dumps(document)))) == "[inf, -inf, nan, 'NaN']"


@pytest.mark.parametrize(("text", "expected"), [("{0: 1}", {0: 2, 1: 3}), ("{'0': 1}", {"0": 2, 1: 3})])
def test_dotted_override_matches_numeric_key(write, text, expected):
    spec = load_spec(write("a.yaml", SPEC_TEMPLATE.format(text)), ["env.kwargs.option.0=2", "env.kwargs.option.1=3"])
    assert spec.env.kwargs["option"] == expected


def test_load_spec_keeps_numeric_phase_names_as_strings(write):
    spec = load_spec(
        write("a.yaml", "extends: sac_pendulum.yaml\nphases: {1: {steps: 5}, 2: {}}"), ["phases.1.steps=7"]
    )
    assert [(phase.name, phase.steps) for phase in spec.phases] == [("1", 7), ("2", None)]


def test_load_spec_rejects_tuple_key():
    with pytest.raises(SpecError, match=r"a key in a spec must be .* not \(0, 1\)"):
        load_spec("sac_pendulum", {"env.kwargs.option": {(0, 1): 2}})


def test_stored_spec_keeps_unquoted_strings_until_edited(write):
    text = SPEC_TEMPLATE.format("[no, .5e3, Infinity, None]")
    write("run/checkpoints/step-000000001/checkpoint.json", "{}")
    expected = ["no", ".5e3", "Infinity", "None"]
    assert load_spec(write("run/checkpoints/step-000000001/spec.yaml", text)).env.kwargs["option"] == expected
    assert load_spec(write("run/spec.yaml", text)).env.kwargs["option"] == expected
    assert load_spec(write("run/spec.yaml", SPEC_TEMPLATE.format("off"))).env.kwargs["option"] is False


def construct_with_flag(value, source):
    node = Node(value, SourceLocation(source))
    return construct(lambda flag=True: flag, node, {"flag": (node, value)}, "the component")


@pytest.mark.parametrize("value", ["no", "False"])
def test_construct_rejects_boolean_word_for_boolean_default(value):
    with pytest.raises(SpecError, match="'flag' of the component must be a boolean, not the string"):
        construct_with_flag(value, "the spec")


def test_construct_keeps_boolean_word_of_stored_spec(write):
    write("checkpoint.json", "{}")
    assert construct_with_flag("no", Path("spec.yaml")) == "no"
