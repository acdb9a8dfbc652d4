"""Parsing `--set KEY=VALUE`, the `overrides` of `graphs.train`, and the values of `--skill` and `--goal`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from graphs.errors import SourceLocation, SpecError
from graphs.spec.nodes import Node
from graphs.spec.yaml_io import MAX_DEPTH, parse_yaml

Overrides = Mapping[str, Any] | Sequence[str]
"""Values by dotted key, or strings of the form `KEY=VALUE` whose values are YAML."""

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def read_overrides(overrides: Overrides) -> Node:
    """Combine `overrides` into one partial spec. Setting a key twice is an error, so their order does not matter."""
    if isinstance(overrides, Mapping):
        pairs = [(key, Node.wrap(value, SourceLocation(f"overrides[{key!r}]"))) for key, value in overrides.items()]
    else:
        pairs = [_parse_override(text) for text in overrides]
    spec = Node({}, SourceLocation("overrides"))
    for dotted_key, node in pairs:
        spec = _merge_disjoint(spec, _expand_dotted_key(dotted_key, node), ())
    return spec


def parse_input_option(name: str, text: str) -> Any:
    """Parse `text`, the value of the option `--name`, as YAML in which a list may omit its brackets."""
    is_bare_list = "," in text and text.strip()[0] not in "[{"
    document = f"[{text}]" if is_bare_list else text
    return parse_yaml(document, f"--{name} {text}").to_plain()


def _parse_override(text: str) -> tuple[str, Node]:
    key, separator, value = text.partition("=")
    source = f"--set {text}"
    if not separator or not value.strip():
        raise SpecError("an override is KEY=VALUE, such as params.gamma=0.9", SourceLocation(source))
    return key, parse_yaml(value, source)


def _expand_dotted_key(dotted_key: str, node: Node) -> Node:
    """Return `{a: {b: node}}` for the `dotted_key` `a.b`."""
    keys = dotted_key.strip().split(".")
    if "" in keys or len(keys) > MAX_DEPTH:
        raise node.make_error(f"'{dotted_key}' is not a dotted path into the spec, such as params.gamma")
    for key in reversed(keys):
        node = node.replace({int(key) if _INTEGER.fullmatch(key) else key: node})
    return node


def _merge_disjoint(first: Node, second: Node, path: tuple[str, ...]) -> Node:
    """Merge two mappings at `path`, and reject a value that both of them set."""
    if not isinstance(first.value, dict) or not isinstance(second.value, dict):
        raise second.make_error(f"'{'.'.join(path)}' is set twice (first by {first.location}); remove one")
    merged = dict(first.value)
    for key, node in second.value.items():
        merged[key] = _merge_disjoint(merged[key], node, (*path, str(key))) if key in merged else node
    return first.replace(merged)
