"""A snapshot of the files that a spec passes to its envs and wrappers as `*_file` arguments."""

import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import attrs

from components.envs.adapters import model_files
from graphs.assembly import data_files
from graphs.errors import SpecError
from graphs.io import expand_user_path, write_files
from graphs.spec.loader import Spec
from graphs.spec.nodes import Node
from graphs.spec.settings import EnvSettings

ENV_FILES_DIRECTORY = "env_files"
"""The subdirectory of a run directory or a checkpoint that contains the copies."""

_ARGUMENT_FIELDS = ("kwargs", "eval_kwargs", "wrappers")


class EnvFiles:
    """The input files of the envs of `spec`, read once.

    A model is stored with the files that it names, and any other file with the `declared_files` under its directory.
    """

    def __init__(self, spec: Spec, declared_files: Mapping[Path, bytes]) -> None:
        self.files: dict[str, bytes] = {}
        """The contents, by path relative to a run directory."""
        self.declared_names: dict[Path, str] = {}
        """The key in `files` for each of `declared_files` that is stored here."""
        self._stored_names: dict[str, str] = {}
        """The key in `files` for each argument's value."""
        for settings in (spec.env, *(phase.env for phase in spec.phases)):
            for key, value in _iterate_file_arguments([getattr(settings, field) for field in _ARGUMENT_FIELDS]):
                try:
                    self._add_argument(key, value, declared_files)
                except OSError as error:
                    raise SpecError(f"cannot read this file of '{key}': {error.strerror}", error.filename) from None
        self._directory: Path | None = None
        if self.files:
            self._directory = Path(tempfile.mkdtemp(prefix="skillwire-"))
            weakref.finalize(self, shutil.rmtree, self._directory, ignore_errors=True)
            write_files(self._directory, self.files)

    def _add_argument(self, key: str, value: str, declared_files: Mapping[Path, bytes]) -> None:
        path = Path(os.path.normpath(expand_user_path(value).absolute()))
        if value in self._stored_names or model_files.is_bundled_model(value) or not path.is_file():
            return
        is_model = model_files.is_model(path)
        is_too_large = not is_model and path.stat().st_size > data_files.MAX_UNDECLARED_BYTES
        if (is_too_large or data_files.is_output_name(key)) and path not in declared_files:
            return
        neighbors = [] if is_model else [other for other in declared_files if other.is_relative_to(path.parent)]
        contents = {other: declared_files[other] for other in neighbors} | data_files.read_with_dependencies(path)
        base = data_files.find_common_directory(contents)
        # The files of another argument may have the same names.
        for number in itertools.count(1):
            prefix = PurePosixPath(ENV_FILES_DIRECTORY, str(number) if number > 1 else "")
            names = {file_path: str(prefix / file_path.relative_to(base)) for file_path in contents}
            files = {names[file_path]: content for file_path, content in contents.items()}
            if all(self.files.get(name, content) == content for name, content in files.items()):
                break
        self.files |= files
        self.declared_names |= {other: names[other] for other in neighbors}
        self._stored_names[value] = names[path]

    def rewrite_spec(self, tree: Node) -> Node:
        """Return the resolved spec `tree` with each argument naming its key in `files`."""
        sections = {
            name: tree.get(name).map_scalars(lambda node: node.replace(self._stored_names.get(node.value, node.value)))
            for name in ("env", "phases", "params")
            if tree.get(name).value
        }
        return tree.add_entries(**sections)

    def get_copy_names(self) -> dict[Path, str]:
        """Return the keys of `files`, by the path of the temporary copy."""
        return {self._directory / name: name for name in self.files} if self._directory else {}

    def redirect_arguments(self, settings: EnvSettings) -> EnvSettings:
        """Return `settings` with each argument naming a private, temporary copy, which no later edit can change."""
        directory = self._directory
        if directory is None:
            return settings
        paths = {value: str(directory / name) for value, name in self._stored_names.items()}
        fields = {field: _replace_strings(getattr(settings, field), paths) for field in _ARGUMENT_FIELDS}
        return attrs.evolve(settings, **fields)


def _iterate_file_arguments(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield the key and the value of each string nested in `value` whose key ends in `_file`."""
    if isinstance(value, Mapping):
        for child_key, child in value.items():
            yield from _iterate_file_arguments(child, str(child_key))
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _iterate_file_arguments(child)
    elif isinstance(value, str) and key.endswith("_file"):
        yield key, value


def _replace_strings(value: Any, replacements: Mapping[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_strings(child, replacements) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_replace_strings(child, replacements) for child in value)
    return replacements.get(value, value) if isinstance(value, str) else value
