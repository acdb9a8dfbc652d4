"""The merge rule of `extends`, `use` and `--set`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphs.errors import SourceLocation
from graphs.spec.loader import load_spec
from graphs.spec.merging import merge_nodes
from graphs.spec.nodes import Node

KEYS = st.sampled_from("abc")
LEAVES = st.integers(0, 3) | st.lists(st.booleans(), max_size=2)
TREES = st.dictionaries(KEYS, st.recursive(LEAVES, lambda children: st.dictionaries(KEYS, children)))


def merge_layers(*layers):
    node = Node({}, SourceLocation("data"))
    for layer in layers:
        node = merge_nodes(node, Node.wrap(layer, SourceLocation("data")))
    return node.to_plain()


def get_leaves_by_path(tree, path=()):
    if not isinstance(tree, dict):
        return {path: tree}
    leaves = {}
    for key, child in tree.items():
        leaves |= get_leaves_by_path(child, (*path, key))
    return leaves


@pytest.mark.parametrize(
    ("base", "override", "expected"),
    [
        pytest.param({"a": {"x": 1, "y": 2}}, {"a": {"y": 3}}, {"a": {"x": 1, "y": 3}}, id="mapping merges"),
        pytest.param({"a": [1, 2]}, {"a": [3]}, {"a": [3]}, id="list is replaced"),
        pytest.param({"a": 1, "b": 2}, {"a": None}, {"b": 2}, id="null deletes"),
        pytest.param({"type": "A", "x": 1}, {"type": "A", "y": 2}, {"type": "A", "x": 1, "y": 2}, id="same type"),
        pytest.param({"type": "A", "x": 1}, {"type": "B", "y": 2}, {"type": "B", "y": 2}, id="changed type"),
        pytest.param({"use": "a", "x": 1}, {"use": "b"}, {"use": "b", "x": 1}, id="changed use"),
        pytest.param({"use": "a", "x": 1}, {"type": "B"}, {"type": "B"}, id="type replaces use"),
    ],
)
def test_merge_nodes_applies_rule(base, override, expected):
    assert merge_layers(base, override) == expected


@given(TREES, TREES)
def test_merge_nodes_is_idempotent(base, override):
    assert merge_layers(base, override, override) == merge_layers(base, override)


@given(TREES, TREES)
def test_merge_nodes_keeps_overrides_and_unmentioned_keys(base, override):
    merged = merge_layers(base, override)
    for path, leaf in get_leaves_by_path(override).items():
        assert get_leaves_by_path(merged)[path] == leaf
    for key in base.keys() - override.keys():
        assert merged[key] == base[key]


@given(TREES.filter(bool), TREES)
def test_merge_nodes_null_deletes_only_its_key(base, override):
    merged = merge_layers(base, override)
    for deleted_key in merged:
        expected = {key: value for key, value in merged.items() if key != deleted_key}
        assert merge_layers(base, override, {deleted_key: None}) == expected


def test_merge_env_drops_env_specific_keys_when_id_changes():
    original = load_spec("dads_ant").env
    env = load_spec("dads_ant", ["env.kwargs.side=5", "env.id=skillwire/Point-v0"]).env
    assert original.kwargs
    assert env.kwargs == {"side": 5}
    assert env.count == 10
    assert env.max_episode_steps is None


def test_merge_specs_replaces_flow_by_name():
    spec = load_spec("sac_pendulum", {"components.learner.flows": {"mode(renamed)": ["return renamed"]}})
    flows = spec.tree.to_plain()["components"]["learner"]["use"]["flows"]
    assert [header for header in flows if header.startswith("mode")] == ["mode(renamed)"]
