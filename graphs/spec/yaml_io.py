"""Parsing YAML 1.2, which includes JSON, into nodes, and dumping nodes as YAML."""

import contextlib
import functools
import io
import json
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml import nodes as yaml_nodes
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from graphs.errors import SourceLocation, SpecError
from graphs.spec.nodes import Node
from graphs.spec.scalars import EXTENDED_SCALAR_TAG, ExtendedResolver, is_extended_scalar, parse_extended_scalar

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_DEPTH = 50

_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_NON_STRING_TAGS = tuple(_STANDARD_TAG_PREFIX + name for name in ("null", "bool", "int", "float"))
_COMMENT = re.compile(rb"(?:^|\s)#.*")
_SLASH_COMMENT = re.compile(rb"(?:^|\s)//")
_VALUE_START = re.compile(rb"[,\n\[{] *+[^\s\]}\[{]")
_NO_BREAK_SPACE = "\xa0".encode()


def read_file(path: Path) -> Node:
    """Parse the spec file at `path`. Raises `SpecError` if it is unreadable, malformed, empty or too large."""
    location = SourceLocation(path)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError(f"cannot read the spec: {error.strerror}", location) from None
    if len(data) > MAX_BYTES:
        raise SpecError(f"a spec may be at most {MAX_BYTES:,} bytes", location)
    # Estimated with a regex, because parsing this many values would take many seconds.
    value_count = len(_VALUE_START.findall(_COMMENT.sub(b"", data)))
    if value_count > MAX_VALUES:
        raise SpecError(f"a spec may have at most {MAX_VALUES:,} values", location)
    node = parse_yaml(data, path, strict=is_stored_spec(path))
    if node.value is None:
        message = "the file is empty; a spec needs at least 'env' and 'events', or 'extends'"
        raise SpecError(message, SourceLocation(path, 1))
    return node


def is_stored_spec(source: Path | str) -> bool:
    """Return whether `source` is the spec.yaml of a checkpoint, or a run's unedited copy of one."""
    if not isinstance(source, Path) or source.name != "spec.yaml":
        return False
    if source.with_name("checkpoint.json").exists():
        return True
    for checkpoint_spec_path in source.parent.glob("checkpoints/*/spec.yaml"):
        with contextlib.suppress(OSError):  # A running trainer may delete the checkpoint.
            if checkpoint_spec_path.read_bytes() == source.read_bytes():
                return True
    return False


@functools.lru_cache(64)  # A sub-graph's file is read once per use, and parsing is slow.
def parse_yaml(text: str | bytes, source: Path | str, strict: bool = False) -> Node:
    """Parse the document `text`, which comes from `source`. Locations have line numbers only if that is a path.

    With `strict`, which is for generated YAML, words such as `no` and `Infinity` are strings, as YAML 1.2 defines.
    """
    yaml = YAML(typ="safe", pure=True)
    if not strict:
        yaml.Resolver = ExtendedResolver
    yaml.max_depth = MAX_DEPTH
    try:
        root = yaml.compose(text)
    except YAMLError as error:
        raise _make_syntax_error(error, text, source) from None
    if root is None:
        return Node(None, SourceLocation(source))
    return _NodeConverter(yaml, source).convert(root, _get_location(source, root.start_mark), 0)


def dump_yaml(node: Node) -> str:
    """Serialize `node` as YAML, formatted like the shipped specs."""
    yaml = YAML()
    yaml.width = 1_000_000  # No line wrapping: each step and each component stays on one line.
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = io.StringIO()
    yaml.dump(_to_styled_data(node, ""), stream)
    return stream.getvalue()


def format_inline(value: Any) -> str:
    """Serialize the plain `value` on one line, as JSON does, except that keys keep their types."""
    if isinstance(value, dict):
        entries = (f"{format_inline(key)}: {format_inline(item)}" for key, item in value.items())
        return f"{{{', '.join(entries)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_inline, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _to_styled_data(node: Node, key: str) -> Any:
    """Convert `node`, the value of `key`, to ruamel's containers, each marked with block or flow style."""
    container: Any
    if isinstance(node.value, dict):
        container = CommentedMap()
        for name, child in node.value.items():
            # A flow is a list of steps, so it is styled like the `do` of an event.
            container[_quote_if_ambiguous(name)] = _to_styled_data(child, "do" if key == "flows" else name)
        is_flow_style = "type" in node.value or key == "at"
    elif isinstance(node.value, list):
        container = CommentedSeq([_to_styled_data(child, "") for child in node.value])
        is_flow_style = key != "do"
    else:
        return _quote_if_ambiguous(node.value)
    if is_flow_style:
        container.fa.set_flow_style()
    return container


def _quote_if_ambiguous(value: Any) -> Any:
    """Quote a string that ruamel emits bare, but that would parse as syntax (`?x`, `:x`) or as another type (`no`)."""
    if isinstance(value, str) and (value.startswith(("?", ":")) or is_extended_scalar(value)):
        return DoubleQuotedScalarString(value)
    return value


def _get_location(source: Path | str, mark: Any) -> SourceLocation:
    """Convert `mark`, ruamel's zero-based position or None, to a location in `source`."""
    line = mark.line + 1 if mark and isinstance(source, Path) else None
    return SourceLocation(source, line)


def _make_syntax_error(error: YAMLError, text: str | bytes, source: Path | str) -> SpecError:
    """Convert ruamel's `error` for the document `text` to a located error, with a hint for the common causes."""
    marked_error = error if isinstance(error, MarkedYAMLError) else MarkedYAMLError()
    reason = str(marked_error.problem or str(error).splitlines()[0])
    location = _get_location(source, marked_error.problem_mark)
    context_location = _get_location(source, marked_error.context_mark)
    data = text if isinstance(text, bytes) else text.encode()
    if isinstance(error, ReaderError) and isinstance(source, Path) and isinstance(text, bytes):
        # `error.position` counts characters if the bytes could be decoded, and bytes otherwise.
        decoded = text.decode(errors="ignore") if error.encoding == "unicode" else text.decode("latin-1")
        location = SourceLocation(source, decoded[: error.position].count("\n") + 1)
        reason += "; save the file as plain UTF-8 text"
    elif "'\\t'" in reason:
        reason = "there is a tab; YAML is indented with spaces"
    elif _NO_BREAK_SPACE in data:
        line = data.partition(_NO_BREAK_SPACE)[0].count(b"\n") + 1
        reason += f"; line {line} has a no-break space (U+00A0), often pasted from a web page. Use plain spaces"
    elif data.lstrip().startswith(b"```"):
        reason = "the text starts with a Markdown code fence; remove the lines with ```"
    elif _SLASH_COMMENT.search(data):
        reason += "; a comment starts with #, not //"
    elif "depth" in reason:
        reason = f"values may be nested at most {MAX_DEPTH} deep"
    elif context_location.line and context_location != location:
        reason += f" ({marked_error.context} that starts on line {context_location.line})"
    return SpecError(f"invalid YAML: {reason}", location)


class _NodeConverter:
    """Converts the syntax tree of one document to nodes, enforcing the size limits as it expands aliases."""

    def __init__(self, yaml: YAML, source: Path | str) -> None:
        self._yaml = yaml
        self._source = source
        self._value_count = 0

    def convert(self, yaml_node: yaml_nodes.Node, location: SourceLocation, depth: int) -> Node:
        """Convert `yaml_node`, which is nested `depth` levels deep, to a node at `location`."""
        self._value_count += 1
        if self._value_count > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values, nested at most {MAX_DEPTH} deep"
            raise SpecError(f"with its aliases expanded, a spec may have at most {limits}", location)
        tag = str(yaml_node.tag).removeprefix(_STANDARD_TAG_PREFIX)
        if isinstance(yaml_node, yaml_nodes.MappingNode) and tag == "map":
            return Node(self._convert_mapping(yaml_node, depth), location)
        if isinstance(yaml_node, yaml_nodes.SequenceNode) and tag == "seq":
            return Node(self._convert_sequence(yaml_node, depth), location)
        if isinstance(yaml_node, yaml_nodes.ScalarNode) and tag in ("str", "timestamp", "value"):
            return Node(yaml_node.value, location)
        if tag == EXTENDED_SCALAR_TAG and isinstance(yaml_node.value, str) and is_extended_scalar(yaml_node.value):
            return Node(parse_extended_scalar(yaml_node.value), location)
        if isinstance(yaml_node, yaml_nodes.ScalarNode) and str(yaml_node.tag) in _NON_STRING_TAGS:
            try:
                return Node(self._yaml.constructor.construct_object(yaml_node), location)
            except ValueError, KeyError, IndexError:
                raise SpecError(f"'{yaml_node.value[:40]}' is not a valid {tag}", location) from None
        raise SpecError(f"the tag {yaml_node.tag} is not allowed; a spec may contain only plain data", location)

    def _convert_sequence(self, sequence: yaml_nodes.SequenceNode, depth: int) -> list[Node]:
        return [self.convert(item, _get_location(self._source, item.start_mark), depth + 1) for item in sequence.value]

    def _convert_mapping(self, mapping: yaml_nodes.MappingNode, depth: int) -> dict[Any, Node]:
        merged_entries: dict[Any, Node] = {}
        entries: dict[Any, Node] = {}
        for key, value in mapping.value:
            location = _get_location(self._source, key.start_mark)
            if not isinstance(key, yaml_nodes.ScalarNode):
                raise SpecError("a key must be a plain name", location)
            name = self.convert(key, location, depth).value if str(key.tag) in _NON_STRING_TAGS else key.value
            node = self.convert(value, location, depth + 1)
            if key.tag == _STANDARD_TAG_PREFIX + "merge":
                parents = node.value if isinstance(node.value, list) else [node]
                for parent in parents:
                    parent.require_mapping("the value of `<<`")
                    merged_entries = (parent.value or {}) | merged_entries
            elif name in entries:
                first_location = entries[name].location
                raise SpecError(f"duplicate key '{key.value}' (first at {first_location}); remove one", location)
            else:
                entries[name] = node
        return merged_entries | entries
