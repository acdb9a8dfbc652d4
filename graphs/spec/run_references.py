"""References to an earlier run: `load` for its weights, and `use: {run: DIRECTORY}` for all of its components."""

import contextlib
import functools
import json
from pathlib import Path

from graphs.io import expand_user_path
from graphs.spec.inheritance import GRAPH_SECTIONS, SHIPPED_SPECS_DIRECTORY
from graphs.spec.nodes import Node
from graphs.spec.params import find_param_definition
from graphs.spec.yaml_io import read_file

WHOLE_RUN = "."
"""The `component` of a `load` that selects every component of the run."""


def resolve_load(load: Node, scopes: tuple[Node, ...]) -> Node:
    """Normalize `load` to a mapping whose `run` is an absolute path. It may reference the params of `scopes`."""
    if isinstance(load.value, dict):
        entries = load.require_mapping("'load'", ("run", "checkpoint", "component"))
    else:
        entries = {"run": load}
    options = {key: find_param_definition(node, scopes) for key, node in entries.items()}
    run = options.get("run", load)
    if not isinstance(run.value, str):
        raise run.make_error("'load' takes a run directory, or {run: DIRECTORY, checkpoint: STEP, component: PATH}")
    # A shipped spec refers to the user's runs, which are not stored beside it.
    is_shipped = run.location.directory.is_relative_to(SHIPPED_SPECS_DIRECTORY)
    base_directory = Path.cwd() if is_shipped else run.location.directory
    run_directory = base_directory / expand_user_path(run.value)
    return load.replace(options | {"run": run.replace(str(run_directory))})


def load_run_as_subgraph(use: Node, scopes: tuple[Node, ...]) -> tuple[Node, Node]:
    """Return the sub-graph that `use`, of the form `{run: DIRECTORY}`, refers to, and the `load` that restores it.

    The run's `imports` are dropped, so that using another person's run executes none of their code.
    """
    use.require_mapping("'use' of a run", ("run", "checkpoint"))
    load = resolve_load(use.add_entries(component=use.replace(WHOLE_RUN)), scopes)
    run = load.get("run")
    run_directory = Path(run.value)
    spec_path = run_directory / "spec.yaml"
    if not spec_path.is_file():
        raise run.make_error(f"there is no run in {run.value}; train one first, or specify another run directory")
    stored_spec = read_file(spec_path).map_scalars(functools.partial(_inline_env_position, run_directory))
    sections = {name: stored_spec.get(name) for name in GRAPH_SECTIONS if stored_spec.get(name).value}
    return _remove_loads(stored_spec.replace(sections)), load


def _inline_env_position(run_directory: Path, node: Node) -> Node:
    """Replace `$env.position` by its value in the run, since the current env may not declare a position."""
    if node.reference != "env.position":
        return node
    for record_path in run_directory.rglob("checkpoint.json"):
        # A corrupt checkpoint is reported later, when it is loaded.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(record_path.read_text(encoding="utf-8"))
            return Node.wrap(record["envs"][""]["position"], node.location)
    return node


def _remove_loads(spec: Node) -> Node:
    """Return a run's `spec` without its `load` keys: the run's checkpoints already contain what it loaded."""
    entries = {}
    for name, entry in spec.get_section("components").items():
        if isinstance(entry.value, dict):
            entry = entry.remove_entry("load")
        subgraph = entry.get("use")
        if isinstance(subgraph.value, dict):
            entry = entry.add_entries(use=_remove_loads(subgraph))
        entries[name] = entry
    return spec.add_entries(components=spec.get("components").replace(entries))
