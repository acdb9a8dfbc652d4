"""Static analysis of params: their constant values, and whether anything references them."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from graphs.errors import suggest_name
from graphs.spec.nodes import Node

_MAX_NESTING_DEPTH = 50
_REFERENCE = re.compile(r"(?<!\$)\$([^\W\d][\w.]*)")
_RESERVED_NAMES = frozenset({"env", "parent", "run", "phases"})


def find_param_definition(node: Node, scopes: tuple[Node, ...]) -> Node:
    """Follow `$param` references from `node`, and return the first node that is not a reference.

    `scopes` lists the enclosing specs, outermost first; the last one contains `node`.
    """
    visited: list[Node] = []
    while (path := node.reference) is not None:
        if node in visited:
            cycle = " -> ".join(reference.value for reference in [*visited, node])
            raise node.make_error(f"these params refer to each other: {cycle}")
        visited.append(node)
        while path.startswith("parent.") and len(scopes) > 1:
            path = path.removeprefix("parent.")
            scopes = scopes[:-1]
        params = scopes[-1].get_section("params")
        if path not in params:
            hint = suggest_name(path, params)
            raise node.make_error(f"there is no param '{path}', and only a param can be referenced here; {hint}")
        node = params[path]
    return node


def resolve_constant(node: Node, spec: Node, depth: int = 0) -> tuple[Node, Any]:
    """Return the node that defines `node`, and its plain value. It may reference only the params of `spec`."""
    definition = find_param_definition(node, (spec,))
    if depth > _MAX_NESTING_DEPTH:
        raise node.make_error("this param contains itself")
    if isinstance(definition.value, dict):
        return definition, {key: resolve_constant(child, spec, depth + 1)[1] for key, child in definition.value.items()}
    if isinstance(definition.value, list):
        return definition, [resolve_constant(child, spec, depth + 1)[1] for child in definition.value]
    return definition, unescape(definition.value)


def unescape(value: Any) -> Any:
    """Return `value` with a leading `$$` replaced by `$`, if it is such a string."""
    return value[1:] if isinstance(value, str) and value.startswith("$$") else value


def collect_subgraph_references(subgraph_name: str, *layers: Node) -> set[str]:
    """Return each `name` that `layers` reference as `$subgraph_name.name`."""
    return {path.split(".")[1] for path in _collect_reference_paths(layers) if path.startswith(f"{subgraph_name}.")}


def require_params_used(layers: list[Node], external_references: Collection[str] = ()) -> None:
    """Reject a param that neither `layers` nor `external_references` reference: it is probably misspelled."""
    referenced = _collect_referenced_names(layers).union(external_references)
    param_names = _collect_declared_names(layers, "params")
    other_names = _collect_declared_names(layers, "spaces") | _collect_declared_names(layers, "components")
    candidates = (referenced - other_names - _RESERVED_NAMES) | (param_names & referenced)
    for layer in layers:
        for name, node in layer.get_section("params").items():
            if name not in referenced:
                raise node.make_error(
                    f"nothing reads the param '{name}'; {suggest_name(name, candidates)}\n"
                    f"  A sub-graph's param is set in its entry, as components.learner.{name}"
                )


def remove_unused_params(spec: Node, external_references: Collection[str] = ()) -> Node:
    """Return `spec` and its sub-graphs without the params whose references were all overridden.

    `external_references` are the names that the enclosing spec references in `spec`.
    """
    sections = dict(spec.value)
    if components := spec.get_section("components"):
        entries = {name: _remove_unused_subgraph_params(name, entry, spec) for name, entry in components.items()}
        sections["components"] = spec.get("components").replace(entries)
    params = spec.get_section("params")
    used = _collect_referenced_names(node for section, node in sections.items() if section != "params")
    used.update(external_references)
    # A param that a used param references is used too.
    while newly_used := _collect_referenced_names(params[name] for name in used & params.keys()) - used:
        used |= newly_used
    if params:
        sections["params"] = spec.get("params").replace({name: node for name, node in params.items() if name in used})
    return spec.replace(sections)


def _remove_unused_subgraph_params(name: str, entry: Node, spec: Node) -> Node:
    subgraph = entry.get("use")
    if not subgraph.value:
        return entry
    return entry.add_entries(use=remove_unused_params(subgraph, collect_subgraph_references(name, spec)))


def _collect_declared_names(layers: Iterable[Node], section: str) -> set[str]:
    return {name for layer in layers for name in layer.get_section(section)}


def _collect_referenced_names(nodes: Iterable[Node]) -> set[str]:
    return {path.partition(".")[0] for path in _collect_reference_paths(nodes)}


def _collect_reference_paths(nodes: Iterable[Node]) -> set[str]:
    """Return every `$path` under `nodes`, relative to their spec. In an inlined sub-graph only `$parent.` counts."""
    paths: set[str] = set()
    for node in nodes:
        if isinstance(node.value, str):
            paths.update(_REFERENCE.findall(node.value))
        elif isinstance(node.value, list):
            paths |= _collect_reference_paths(node.value)
        elif isinstance(node.value, dict):
            # The header of a flow is a key, and its defaults may be references.
            paths.update(_REFERENCE.findall(" ".join(map(str, node.value))))
            for key, child in node.value.items():
                child_paths = _collect_reference_paths([child])
                is_inlined_subgraph = key == "use" and isinstance(child.value, dict) and "run" not in child.value
                if is_inlined_subgraph:
                    child_paths = {path.removeprefix("parent.") for path in child_paths if path.startswith("parent.")}
                paths |= child_paths
    return paths
