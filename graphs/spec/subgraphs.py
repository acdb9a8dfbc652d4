"""Resolving `use`: inlining each sub-graph into the spec that uses it.

Afterward every such entry is `{use: {params: ..., components: ...}}`, with the entry's other keys merged in.
References in those keys become `$parent.name`, so that they still resolve in the scope where they were written.
"""

from pathlib import Path

from graphs.errors import suggest_name
from graphs.spec.inheritance import GRAPH_SECTIONS, SUBGRAPH_SECTIONS, load_referenced_spec, resolve_extends
from graphs.spec.merging import merge_specs
from graphs.spec.nodes import Node
from graphs.spec.params import (
    collect_subgraph_references,
    find_param_definition,
    remove_unused_params,
    require_params_used,
)
from graphs.spec.run_references import load_run_as_subgraph, resolve_load

MAX_SUBGRAPHS = 500
ENTRY_KEYS = ("load", "frozen")
"""The keys of a `components` entry that the framework reads, and does not pass to the component."""

_BINDABLE_SECTIONS = ("params", "spaces", "components")


class SubgraphInliner:
    """Inlines the sub-graphs of one spec recursively, and collects the `imports` of all of them."""

    def __init__(self) -> None:
        self.imports: list[Node] = []
        self._subgraph_count = 0

    def inline(self, scopes: tuple[Node, ...], include_stack: tuple[Path, ...], layers: list[Node]) -> Node:
        """Return the spec `scopes[-1]` with its sub-graphs inlined and its `imports` moved to `self.imports`.

        The other `scopes` enclose that spec, outermost first. It was merged from `layers`.
        """
        spec = scopes[-1]
        self.imports += spec.get("imports").require_list("'imports'")
        entries = {}
        for name, entry in spec.get_section("components").items():
            if entry.get("use").value is not None:
                entry = self._inline_entry(name, entry, scopes, include_stack, layers)
            entries[name] = _resolve_entry_load(entry, scopes)
        if entries:
            spec = spec.add_entries(components=spec.get("components").replace(entries))
        return spec.remove_entry("imports")

    def _inline_entry(
        self,
        name: str,
        entry: Node,
        scopes: tuple[Node, ...],
        include_stack: tuple[Path, ...],
        parent_layers: list[Node],
    ) -> Node:
        self._subgraph_count += 1
        if self._subgraph_count > MAX_SUBGRAPHS:
            raise entry.make_error(f"a spec may have at most {MAX_SUBGRAPHS} sub-graphs")
        use = find_param_definition(entry.get("use"), scopes)
        framework_entries = {key: node for key, node in entry.value.items() if key in ENTRY_KEYS}
        layers: list[Node] = []
        is_run = use.get("run").value is not None
        if is_run:
            subgraph, load = load_run_as_subgraph(use, scopes)
            framework_entries["load"] = load
        elif isinstance(use.value, dict):
            subgraph = resolve_extends(use, SUBGRAPH_SECTIONS, include_stack, layers)
        else:
            subgraph, path = load_referenced_spec(use, SUBGRAPH_SECTIONS, include_stack, layers)
            include_stack = (*include_stack, path)
        subgraph = merge_specs(subgraph, _convert_entry_to_overrides(name, entry, subgraph))
        if is_run:
            # The run's spec also has params for its events and settings, which the sub-graph omits.
            subgraph = remove_unused_params(subgraph, collect_subgraph_references(name, scopes[-1]))
        layers.append(subgraph)
        require_params_used(layers, collect_subgraph_references(name, *parent_layers))
        return entry.replace({"use": self.inline((*scopes, subgraph), include_stack, layers), **framework_entries})


def _resolve_entry_load(entry: Node, scopes: tuple[Node, ...]) -> Node:
    """Return `entry` with its `load` normalized, or removed if that references a null param."""
    if entry.get("load").value is None:
        return entry
    load = find_param_definition(entry.get("load"), scopes)
    if load.value is None:
        return entry.remove_entry("load")
    return entry.add_entries(load=resolve_load(load, scopes))


def _convert_entry_to_overrides(name: str, entry: Node, subgraph: Node) -> Node:
    """Return the keys of `entry` as a partial spec, each in the section of `subgraph` that declares it."""
    section_by_key = {key: section for section in _BINDABLE_SECTIONS for key in subgraph.get_section(section)}
    sections: dict[str, dict[str, Node]] = {}
    for key, node in entry.value.items():
        if key in section_by_key:
            # Null cancels a binding from an extended spec, which leaves the sub-graph's default.
            if node.value is not None:
                sections.setdefault(section_by_key[key], {})[key] = node.map_scalars(_prefix_parent_reference)
        elif key in GRAPH_SECTIONS:
            # References in a whole section resolve in the sub-graph's scope, as if written in its file.
            sections.setdefault(key, {}).update(node.require_mapping(f"'{key}'"))
        elif key not in ("use", *ENTRY_KEYS) and node.value is not None:
            hint = suggest_name(key, section_by_key)
            raise node.make_error(f"'{name}' has no param, space or component '{key}'; {hint}")
    return entry.replace({section: entry.replace(entries) for section, entries in sections.items()})


def _prefix_parent_reference(node: Node) -> Node:
    return node if node.reference is None else node.replace(f"$parent.{node.reference}")
