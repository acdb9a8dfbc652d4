"""Paths of a run's stored files in saved state, such as an env's `self.model_path`.

They are saved relative to the run, so that a restored object reads the run's copy and not the original.
"""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

_RUN_PLACEHOLDER = "<run directory>"
_PLACEHOLDER_STRING = re.compile(rf'(\\?)"{_RUN_PLACEHOLDER}(/[^"]*?)(?=\1")')
_ABSOLUTE_PATH_STRING = re.compile(r'(\\?)"((?:/|[A-Za-z]:|\\\\)[^"]*?)\1"')
"""A POSIX, drive or UNC path. Its quotes are escaped in the state of a remote env, which is JSON in a JSON string."""


def make_paths_relative(json_text: str, stored_names: Mapping[Path, str]) -> str:
    """Replace each string of `json_text` that is a key of `stored_names`, or one of its stored directories."""
    if not stored_names:
        return json_text
    names = dict(stored_names)
    for path, name in stored_names.items():
        names.update(zip(path.parents, map(str, PurePosixPath(name).parents[:-1]), strict=False))
    replacements = {
        (backslash, _escape(str(path), backslash)): _escape(f"{_RUN_PLACEHOLDER}/{name}", backslash)
        for path, name in names.items()
        for backslash in ("", "\\")
    }

    def replace_path(match: re.Match[str]) -> str:
        backslash, path = match.groups()
        return f'{backslash}"{replacements.get((backslash, path), path)}{backslash}"'

    return _ABSOLUTE_PATH_STRING.sub(replace_path, json_text)


def make_paths_absolute(json_text: str, directory: Path) -> str:
    """Invert `make_paths_relative`, for the stored files under `directory`."""
    if _RUN_PLACEHOLDER not in json_text:
        return json_text
    prefix = str(directory.resolve())

    def replace_placeholder(match: re.Match[str]) -> str:
        backslash, name = match.groups()
        native_name = name.replace("/", _escape(os.sep, backslash))
        return f'{backslash}"{_escape(prefix, backslash)}{native_name}'

    return _PLACEHOLDER_STRING.sub(replace_placeholder, json_text)


def _escape(text: str, backslash: str) -> str:
    """Return `text` as it is written in a JSON string whose quotes are preceded by `backslash`."""
    escaped = json.dumps(text)[1:-1]
    return _escape(escaped, "") if backslash else escaped
