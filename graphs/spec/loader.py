"""Loading a spec file and its overrides into one resolved, self-contained `Spec`."""

import functools
import math
import os
import re
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import attrs

from graphs.errors import SourceLocation
from graphs.spec import settings
from graphs.spec.env_files import resolve_env_files
from graphs.spec.inheritance import SECTIONS, SPEC_VERSION, extend_spec, find_spec, resolve_extends
from graphs.spec.nodes import Node
from graphs.spec.overrides import Overrides, read_overrides
from graphs.spec.params import remove_unused_params, require_params_used, resolve_constant
from graphs.spec.subgraphs import SubgraphInliner
from graphs.spec.yaml_io import read_file

SpecSource = str | os.PathLike[str] | Mapping[str, Any]

_OVERRIDABLE_SECTIONS = tuple(section for section in SECTIONS if section not in ("version", "extends"))
_PERCENTAGE = re.compile(r"(\d{1,6}(?:\.\d*)?) ?%")


@attrs.frozen
class Spec:
    """A resolved spec. `tree` is the whole document; the fields after it are its validated fixed-schema sections."""

    name: str
    tree: Node
    env: settings.EnvSettings
    run: settings.RunSettings
    events: dict[str, settings.EventSettings]
    phases: list[settings.PhaseSettings]
    modes: dict[str, settings.ModeSettings]
    relocation: tuple[Path, Path] | None = None
    """The directory of the spec's file, and another from which the files under it are read instead."""

    def relocate_path(self, path: Path) -> Path:
        """Return the path from which to read the file at the absolute `path`."""
        return _relocate_path(path, self.relocation)


def load_spec(source: SpecSource, overrides: Overrides = (), files_directory: Path | None = None) -> Spec:
    """Load `source`, which is a path, the name of a shipped spec or a mapping, and apply `overrides` to it.

    If `files_directory` has copies of the code and env files beside `source`, they are used in place of those.
    """
    relocation = None
    if isinstance(source, Mapping):
        name = "spec"
        tree = _resolve_tree(Node.wrap(source, SourceLocation("the spec")), overrides, ())
    else:
        path = find_spec(os.fspath(source), Path.cwd())
        name = path.stem
        tree = _resolve_tree(read_file(path), overrides, (path,))
        if files_directory is not None:
            relocation = (path.parent, files_directory.resolve())
            tree = tree.map_scalars(functools.partial(_relocate_node, relocation))
    events = {key: settings.read_event(key, node, tree) for key, node in tree.get_section("events").items()}
    phases = settings.read_phases(tree, events)
    phase_names = [phase.name for phase in phases]
    env = settings.read_settings(settings.EnvSettings, tree.get("env"), tree, "'env'")
    run = settings.read_settings(settings.RunSettings, tree.get("run"), tree, "'run'")
    modes = {key: settings.read_mode(key, node, events, phase_names) for key, node in tree.get_section("modes").items()}
    return Spec(name, tree, env, run, events, phases, modes, relocation)


def _relocate_path(path: Path, relocation: tuple[Path, Path] | None) -> Path:
    if relocation is None or not path.is_relative_to(relocation[0]):
        return path
    source_directory, target_directory = relocation
    return target_directory / path.relative_to(source_directory)


def _relocate_node(relocation: tuple[Path, Path], node: Node) -> Node:
    if isinstance(node.value, str) and Path(node.value).is_relative_to(relocation[0]):
        return node.replace(str(_relocate_path(Path(node.value), relocation)))
    return node


def _resolve_tree(document: Node, overrides: Overrides, include_stack: tuple[Path, ...]) -> Node:
    """Return `document` with its parents, `overrides` and sub-graphs merged in, and its sections in canonical order."""
    override_tree = read_overrides(overrides)
    override_tree.require_mapping("a spec", _OVERRIDABLE_SECTIONS)
    layers = [override_tree]
    tree = extend_spec(resolve_extends(document, SECTIONS, include_stack, layers), override_tree)
    require_params_used(layers)
    for section in ("env", "events"):
        if not tree.get(section).value:
            raise document.make_error(
                f"a spec that is run needs the section '{section}'; this one can only be extended or used"
            )
    inliner = SubgraphInliner()
    tree = inliner.inline((tree,), include_stack, layers)
    tree = remove_unused_params(tree)
    tree = _convert_percentages_to_steps(tree)
    tree = resolve_env_files(tree)
    tree = tree.add_entries(version=tree.replace(SPEC_VERSION), imports=tree.replace(inliner.imports))
    return tree.replace({section: tree.get(section) for section in SECTIONS if tree.get(section).value})


def _convert_percentages_to_steps(tree: Node) -> Node:
    """Replace each percentage of `run.steps`, such as `50%`, by a step count, except under `env`.

    The resolved spec stores the counts, so extending a run does not move its schedules.
    """
    steps_entry = _get_steps_entry(tree)
    run = tree.get("run")
    total_steps = settings.read_settings(settings.RunSettings, run.replace(steps_entry), tree, "'run'").steps

    def convert_percentage(node: Node) -> Node:
        match = _PERCENTAGE.fullmatch(node.value) if isinstance(node.value, str) else None
        if match is None:
            return node
        return node.replace(math.ceil(Fraction(match[1]) / 100 * total_steps))

    sections = tree.add_entries(run=run.add_entries(**steps_entry)).value
    return tree.replace(
        {name: node if name == "env" else node.map_scalars(convert_percentage) for name, node in sections.items()}
    )


def _get_steps_entry(tree: Node) -> dict[str, Node]:
    """Return `{"steps": node}` for the `run` section, by default the sum of the phases' steps, or `{}` if unknown."""
    run = tree.get("run")
    run_entries = run.require_mapping("'run'")
    if "steps" in run_entries:
        return {"steps": run_entries["steps"]}
    budgets = [resolve_constant(phase.get("steps"), tree)[1] for phase in tree.get_section("phases").values()]
    if budgets and all(isinstance(budget, int | float) for budget in budgets):
        return {"steps": run.replace(sum(budgets))}
    return {}
