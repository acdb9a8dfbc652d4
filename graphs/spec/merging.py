"""Merging one spec into another: the rule behind `extends`, `use` and `--set`."""

from graphs.errors import suggest_name
from graphs.spec.nodes import Node

_NAMED_SECTIONS = ("components", "state", "flows", "events", "phases", "modes", "spaces")
_ENV_INDEPENDENT_KEYS = ("count", "remote", "workers")


def merge_nodes(base: Node, override: Node) -> Node:
    """Return `override` merged into `base`.

    Mappings merge by key, null deletes a key, a changed `type` drops the old options, and any other value is replaced.
    """
    if not isinstance(base.value, dict) or not isinstance(override.value, dict) or _has_type_changed(base, override):
        return override
    merged = dict(base.value)
    keys_by_spelling = {str(key): key for key in base.value}  # A dotted path cannot distinguish 0 from "0".
    for override_key, node in override.value.items():
        key = override_key if override_key in merged else keys_by_spelling.get(str(override_key), override_key)
        if key not in merged:
            # A null is kept too: it may delete a key of a sub-graph that this mapping is merged into later.
            merged[key] = node
        elif node.value is None and "use" not in base.value:
            del merged[key]
        else:
            merged[key] = merge_nodes(merged[key], node)
    return base.replace(merged)


def merge_env(base: Node, override: Node) -> Node:
    """Merge two `env` sections. A changed `id` drops every key but `count`, `remote` and `workers`."""
    if override.get("id").value not in (None, base.get("id").value):
        entries = base.require_mapping("'env'")
        base = base.replace({key: node for key, node in entries.items() if key in _ENV_INDEPENDENT_KEYS})
    return merge_nodes(base, override)


def merge_specs(base: Node, override: Node) -> Node:
    """Return the spec `override` merged into the spec `base`, applying the rule of each section."""
    merged = dict(base.value)
    for section, node in override.value.items():
        if node.value is None:
            merged.pop(section, None)
        else:
            merged[section] = _merge_section(section, base.get(section), node)
    return base.replace(merged)


def _merge_section(section: str, base: Node, override: Node) -> Node:
    if section == "env":
        return merge_env(base, override)
    if section == "imports":
        return override.replace(base.require_list("'imports'") + override.require_list("'imports'"))
    if section == "params":
        # A null param leaves the options that reference it at their defaults, so it must not be deleted.
        null_params = {name: node for name, node in override.require_mapping("'params'").items() if node.value is None}
        return merge_nodes(base, override).add_entries(**null_params)
    if section in _NAMED_SECTIONS:
        return _merge_named_section(section, base, override)
    return merge_nodes(base, override)


def _merge_named_section(section: str, base: Node, override: Node) -> Node:
    """Merge a section of named entries, and reject an override that modifies or deletes an unknown name."""
    base_entries = base.require_mapping(f"'{section}'")
    override_entries = override.require_mapping(f"'{section}'")
    if section == "flows":
        # Flows are matched by name, so an override may change a flow's parameters.
        new_headers = {_get_flow_name(header): header for header in override_entries}
        base_entries = {new_headers.get(_get_flow_name(header), header): node for header, node in base_entries.items()}
    for name, node in override_entries.items():
        needs_base_entry = node.value is None or (section == "components" and _is_partial_component(node))
        if needs_base_entry and name not in base_entries:
            hint = suggest_name(name, base_entries)
            raise node.make_error(f"there is nothing named '{name}' in '{section}' to change; {hint}")
    location = base.location if base_entries else override.location
    return merge_nodes(Node(base_entries, location), override)


def _has_type_changed(base: Node, override: Node) -> bool:
    """Return whether `override` names another `type` than `base`, or switches between `type` and `use`."""
    if "type" in override.value:
        return "use" in base.value or base.get("type").value not in (None, override.get("type").value)
    return "use" in override.value and "type" in base.value


def _get_flow_name(header: str) -> str:
    return header.partition("(")[0].strip()


def _is_partial_component(entry: Node) -> bool:
    return isinstance(entry.value, dict) and "type" not in entry.value and "use" not in entry.value
