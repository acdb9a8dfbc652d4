"""Locating spec files and resolving `extends`.

Two arguments recur. `include_stack` lists the files being loaded, outermost first, and detects cycles. `layers`
collects each file as it was written, before merging, for the check that every param is referenced.
"""

from pathlib import Path

from graphs.errors import SourceLocation, SpecError, suggest_name
from graphs.io import expand_user_path
from graphs.spec.merging import merge_specs
from graphs.spec.nodes import Node
from graphs.spec.yaml_io import read_file

SPEC_VERSION = 1
MAX_INCLUDE_DEPTH = 20
SHIPPED_SPECS_DIRECTORY = Path(__file__).resolve().parents[2] / "specs"

GRAPH_SECTIONS = ("params", "spaces", "components", "state", "flows")
SUBGRAPH_SECTIONS = ("version", "extends", "imports", *GRAPH_SECTIONS)
SECTIONS = ("version", "extends", "imports", "data_files", "env", "run", *GRAPH_SECTIONS, "events", "phases", "modes")


def find_spec(
    name: str, directory: Path, location: SourceLocation | None = None, excluded_path: Path | str | None = None
) -> Path:
    """Return the absolute path of the spec `name`: a file relative to `directory`, or else a shipped spec.

    A shipped spec may omit its `.yaml`. `excluded_path` is never returned. An error is reported at `location`.
    """
    shipped_path = SHIPPED_SPECS_DIRECTORY / name.removeprefix("specs/")
    for path in (directory / expand_user_path(name), shipped_path, Path(f"{shipped_path}.yaml")):
        try:
            if path.is_file() and path.resolve() != excluded_path:
                return path.resolve()
        except OSError, ValueError:
            break
    shipped_names = [
        path.relative_to(SHIPPED_SPECS_DIRECTORY).as_posix() for path in SHIPPED_SPECS_DIRECTORY.rglob("*.yaml")
    ]
    raise SpecError(f"there is no spec '{name}', as a file or shipped; {suggest_name(name, shipped_names)}", location)


def load_referenced_spec(
    path_node: Node, allowed_sections: tuple[str, ...], include_stack: tuple[Path, ...], layers: list[Node]
) -> tuple[Node, Path]:
    """Load the file that `path_node` names and resolve its `extends`. Returns the merged spec and the file's path."""
    if not isinstance(path_node.value, str):
        raise path_node.make_error(f"expected the path of one spec, not {path_node.to_plain()!r}")
    location = path_node.location
    # A user's dads_ant.yaml may extend the shipped spec of that name, so it must not resolve to itself.
    is_shipped_name = (SHIPPED_SPECS_DIRECTORY / path_node.value).is_file()
    excluded_path = location.source if is_shipped_name else None
    path = find_spec(path_node.value, location.directory, location, excluded_path)
    if path in include_stack:
        cycle = " -> ".join(included.name for included in (*include_stack, path))
        raise path_node.make_error(f"these specs include each other: {cycle}")
    if len(include_stack) >= MAX_INCLUDE_DEPTH:
        raise path_node.make_error(f"specs may extend or use each other at most {MAX_INCLUDE_DEPTH} deep")
    return resolve_extends(read_file(path), allowed_sections, (*include_stack, path), layers), path


def resolve_extends(
    spec: Node, allowed_sections: tuple[str, ...], include_stack: tuple[Path, ...], layers: list[Node]
) -> Node:
    """Return `spec` merged into the specs that it extends, and append it and each of those to `layers`."""
    description = "a spec" if allowed_sections is SECTIONS else "a sub-graph"
    sections = dict(spec.require_mapping(description, allowed_sections))
    version = sections.pop("version", spec.replace(SPEC_VERSION))
    if version.value != SPEC_VERSION:
        raise version.make_error(f"this Skillwire reads specs of version {SPEC_VERSION}, not {version.to_plain()!r}")
    layers.append(spec)
    extends = sections.pop("extends", spec.replace(None))
    if extends.value is None:
        return spec.replace(sections)
    parent, _ = load_referenced_spec(extends, allowed_sections, include_stack, layers)
    return extend_spec(parent, spec.replace(sections))


def extend_spec(base: Node, override: Node) -> Node:
    """Return `merge_specs(base, override)`, without a shipped `env.vectorized` that a user's env options exclude."""
    vectorized = base.get("env").get("vectorized")
    if vectorized.value is not None and is_shipped(vectorized):
        phase_envs = [phase.get("env") for phase in override.get_section("phases").values()]
        options = [env.get(key) for env in (override.get("env"), *phase_envs) for key in ("wrappers", "remote")]
        if any(option.value and not is_shipped(option) for option in options):
            entries = {key: node for key, node in base.get("env").value.items() if key != "vectorized"}
            base = base.add_entries(env=base.get("env").replace(entries))
    return merge_specs(base, override)


def is_shipped(node: Node) -> bool:
    """Return whether `node` was written in one of the shipped specs."""
    source = node.location.source
    return isinstance(source, Path) and source.is_relative_to(SHIPPED_SPECS_DIRECTORY)
