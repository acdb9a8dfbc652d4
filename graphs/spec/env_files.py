"""Resolving the paths of an env's input files relative to the spec that names them."""

import os
from collections.abc import Iterator

from graphs.spec.nodes import Node
from graphs.spec.params import find_param_definition, resolve_constant

_FILE_ARGUMENT_SUFFIX = "_file"


def resolve_env_files(spec: Node) -> Node:
    """Return `spec` with an absolute path for each env or wrapper argument `*_file` that names a readable file.

    A path is relative to the directory of the file in which it is written. Any other value is unchanged: the env may
    look it up elsewhere, or create it. If the argument references a param, the param receives the absolute path.
    """
    env_sections = [spec.get("env"), *(phase.get("env") for phase in spec.get_section("phases").values())]
    absolute_paths: dict[int, str] = {}  # By node identity: an equal value on the same line may not be an argument.
    for env_section in env_sections:
        resolve_constant(env_section, spec)  # Rejects a param that contains itself, before the traversal below.
        for node in _iterate_file_arguments(env_section, spec):
            path = node.location.directory / node.value
            if path.is_file() and os.access(path, os.R_OK):
                absolute_paths[id(node)] = str(path)
    if not absolute_paths:
        return spec
    return spec.map_scalars(lambda node: node.replace(absolute_paths.get(id(node), node.value)))


def _iterate_file_arguments(node: Node, spec: Node, key: str = "") -> Iterator[Node]:
    """Yield the definition of each string under `node` whose key ends in `_file`. `key` is that of `node` itself."""
    definition = find_param_definition(node, (spec,))
    if isinstance(definition.value, dict):
        for child_key, child in definition.value.items():
            yield from _iterate_file_arguments(child, spec, str(child_key))
    elif isinstance(definition.value, list):
        for child in definition.value:
            yield from _iterate_file_arguments(child, spec)
    elif isinstance(definition.value, str) and key.endswith(_FILE_ARGUMENT_SUFFIX):
        yield definition
