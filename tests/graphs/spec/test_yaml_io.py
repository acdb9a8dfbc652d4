"""Parsing and dumping YAML."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphs import SpecError
from graphs.errors import SourceLocation
from graphs.spec.loader import load_spec
from graphs.spec.nodes import Node
from graphs.spec.yaml_io import dump_yaml, parse_yaml, read_file
from tests.helpers import ROOT

PENDULUM_PATH = ROOT / "specs" / "sac_pendulum.yaml"
ALIAS_BOMB = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(30))
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**40), 2**40)
    | st.floats(allow_nan=False)
    | st.text("ab1e.-:#$%, '\"é", max_size=6)
    | st.sampled_from(["no", "On", "None", ".5e3", "Infinity", "nan"])
)
KEYS = st.sampled_from(["type", "on", "do", "1", 0, 2.5])
DOCUMENTS = st.recursive(
    SCALARS, lambda items: st.lists(items, max_size=3) | st.dictionaries(KEYS, items), max_leaves=8
)


def dump_and_parse(data):
    return parse_yaml(dump_yaml(Node.wrap(data, SourceLocation("data"))), "text").to_plain()


def test_read_file_parses_yaml_1_2_with_line_numbers(write):
    node = read_file(write("a.yaml", "lr: 1e-4\non: no\nbig: 1_000\n\nlist:\n  - 1\n  - 2020-01-01\n"))
    assert node.to_plain() == {"lr": 0.0001, "on": False, "big": 1000, "list": [1, "2020-01-01"]}
    assert [scalar.location.line for scalar in node.iterate_scalars()] == [1, 2, 3, 6, 7]


def test_parse_yaml_expands_anchors_and_merge_keys():
    node = parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "text")
    assert node.get("b").to_plain() == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    "encode",
    [
        pytest.param(lambda text: b"\xef\xbb\xbf" + text.encode(), id="byte order mark"),
        pytest.param(lambda text: text.replace("\n", "  \r\n").encode(), id="CRLF and trailing spaces"),
        pytest.param(lambda text: text.encode("utf-16"), id="UTF-16"),
        pytest.param(lambda text: json.dumps(parse_yaml(text, "text").to_plain(), indent="\t").encode(), id="JSON"),
    ],
)
def test_read_file_accepts_common_encodings(tmp_path, encode):
    path = tmp_path / "my spéc.YML"
    path.write_bytes(encode(PENDULUM_PATH.read_text()))
    assert load_spec(path).tree.to_plain() == load_spec(PENDULUM_PATH).tree.to_plain()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            "params:\n  gamma: 0.9\n  gamma: 0.8\n",
            r"a.yaml:3\n  duplicate key 'gamma' \(first at a.yaml:2\)",
            id="duplicate key",
        ),
        pytest.param("env:\n\tid: x\n", r"a.yaml:2\n.*tab", id="tab"),
        pytest.param("env:\n  id:\xa0x\n  count: 1\n", "line 2 has a no-break space", id="no-break space"),
        pytest.param("a: [1, 2\nb: 3\n", r"a.yaml:2\n.*starts on line 1", id="unclosed bracket"),
        pytest.param("```yaml\na: 1\n```\n", "Markdown code fence", id="code fence"),
        pytest.param('// note\n{"a": 1,\n "b": 2}', "starts with #, not //", id="JSON comment"),
        pytest.param("", r"a.yaml:1\n.*empty", id="empty"),
        pytest.param("a: !!python/object/apply:os.getcwd []", r"a.yaml:1\n.*not allowed", id="tag"),
        pytest.param("a: &a [*a]", "at most", id="recursive alias"),
        pytest.param("a: " + "[" * 500 + "]" * 500, "at most 50 deep", id="too deep"),
        pytest.param(ALIAS_BOMB, "100,000 values", id="alias bomb"),
        pytest.param("#" * 1_000_001, "at most 1,000,000 bytes", id="too large"),
    ],
)
def test_read_file_rejects_malformed_file(write, text, expected):
    with pytest.raises(SpecError, match=expected):
        read_file(write("a.yaml", text))


@pytest.mark.parametrize("data", [b"a: \xc3\xa9\xc3\xa9\xc3\xa9\nb: \0\nc: 1", b"a: 1\nb: caf\xe9 x\nc: 1"])
def test_read_file_locates_invalid_byte(data):
    Path("a.yaml").write_bytes(data)
    with pytest.raises(SpecError, match=r"a.yaml:2\n.*plain UTF-8"):
        read_file(Path("a.yaml"))


def test_read_file_rejects_too_many_values_before_parsing(write, monkeypatch):
    monkeypatch.setattr("graphs.spec.yaml_io.parse_yaml", lambda *_, **__: pytest.fail("the file was parsed"))
    with pytest.raises(SpecError, match="at most 100,000 values"):
        read_file(write("a.yaml", f"a: [{'1,' * 200_000}]"))


def test_dump_yaml_quotes_strings_that_start_with_indicator():
    data = {"a": ["?x = y", ":x"], "b": {"type": "?", "?k": 1}}
    assert dump_and_parse(data) == data


@given(DOCUMENTS)
def test_dump_yaml_round_trips(data):
    assert dump_and_parse({"a": data}) == {"a": data}
