"""Finding the data files of a spec: those listed under `data_files`, and those that imported code names."""

import ast
import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from components.envs.adapters import model_files
from graphs.io import expand_user_path
from graphs.spec.loader import Spec

MAX_UNDECLARED_BYTES = 100 * 2**20
"""The size above which data other than a model is stored only if `data_files` lists it."""

_OUTPUT_NAME = re.compile(r"(?<![a-z])(log|out|output|result|save|video)s?(?![a-z])")
_PATH_SEPARATOR = re.compile(r"[/\\]")
_FORMAT_FIELD = re.compile(r"\{[^{}]*\}|%\d*[ds]")
_GLOB_WITH_SUFFIX = re.compile(r".*\*.*\.[A-Za-z]\w*")
_ANCESTOR_REFERENCE = re.compile(rb"""\.parent\.parent|\.parents\[|["'/]\.\.["'/]|dirname\([\w.]*dirname\(""")
_MAX_ANCESTOR_COUNT = 2
_MAX_DIRECTORY_DEPTH = 6


def is_output_name(name: str) -> bool:
    """Return whether the name of a file or of an argument, such as `log_file`, implies that it is written."""
    return _OUTPUT_NAME.search(name.lower()) is not None


def read_with_dependencies(path: Path) -> dict[Path, bytes]:
    """Return the content of `path` and, if it is a model, of the files that it names."""
    return model_files.read_model_files(path) if model_files.is_model(path) else {path: path.read_bytes()}


def find_common_directory(paths: Iterable[Path]) -> Path:
    """Return the deepest directory that contains the files at all of `paths`."""
    return Path(os.path.commonpath([path.parent for path in paths]))


def read_declared_files(spec: Spec, trusted: bool) -> dict[Path, bytes]:
    """Return the contents of the files and directories under `data_files`, by absolute path.

    Unless `trusted`, they must be in the spec's directory.
    """
    files: dict[Path, bytes] = {}
    for node in spec.tree.get("data_files").require_list("'data_files'"):
        if not isinstance(node.value, str):
            raise node.make_error(f"a data file is the path of a file or a directory, not {node.to_plain()!r}")
        path = (node.location.directory / expand_user_path(node.value)).resolve()
        if not trusted and not path.is_relative_to(node.location.directory):
            raise node.make_error(f"this run would read '{node.value}', which is outside it; to allow it, pass --trust")
        path = spec.relocate_path(path)
        if not path.exists():
            raise node.make_error(f"there is no file or directory '{node.value}' in {node.location.directory}")
        try:
            for file_path in _list_visible_files(path):
                files |= read_with_dependencies(file_path)
        except OSError as error:
            raise node.make_error(f"cannot read {error.filename}: {error.strerror}") from None
    return files


def _list_visible_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    children = [child for child in sorted(path.glob("[!.]*")) if child.name != "__pycache__"]
    return [file_path for child in children for file_path in _list_visible_files(child)]


def read_named_files(sources: Mapping[Path, bytes], spec_strings: Collection[str]) -> dict[Path, bytes]:
    """Return the contents of the files that `sources` may read by a path relative to their `__file__`.

    Such a file has a path whose every part occurs in a string of `sources`, or in `spec_strings`. Unlike tracing,
    this finds files that native code reads, and files that are first read late in a run.
    """
    directories = [directory for path, source in sources.items() for directory in _list_base_directories(path, source)]
    if not directories:
        return {}
    python_sources = [source for path, source in sources.items() if path.suffix == ".py"]
    source_strings = [string for source in python_sources for string in _iterate_strings(source)]
    names = {part for string in (*source_strings, *spec_strings) for part in _PATH_SEPARATOR.split(string)}
    names = {name for name in names if not name.startswith(".") and not is_output_name(name)}
    paths = {path for directory in directories for path in _iterate_matching_files(directory, names)}

    files: dict[Path, bytes] = {}
    total_size = 0
    for size, path in sorted((path.stat().st_size, path) for path in paths):
        total_size += size
        if total_size <= MAX_UNDECLARED_BYTES:
            files |= read_with_dependencies(path)
    return files


def _list_base_directories(path: Path, source: bytes) -> list[Path]:
    """Return the directories that `source` may derive from `__file__`. Stored code never reaches its run's files."""
    if b"__file__" not in source:
        return []
    directories = [path.parent]
    if _ANCESTOR_REFERENCE.search(source):
        for ancestor in path.parents[1 : 1 + _MAX_ANCESTOR_COUNT]:
            if directories[-1].name == "code" and (ancestor / "spec.yaml").exists():
                break
            directories.append(ancestor)
    return directories


def _iterate_strings(source: bytes) -> Iterator[str]:
    """Yield the string literals of `source`, with `*` for each field of an f-string or a format string."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield _FORMAT_FIELD.sub("*", node.value)
        elif isinstance(node, ast.JoinedStr):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)


def _iterate_matching_files(directory: Path, names: set[str], depth: int = 0) -> Iterator[Path]:
    """Yield the data files under `directory` whose path consists of `names`. Its last part may match a glob."""
    patterns = [name for name in names if _GLOB_WITH_SUFFIX.fullmatch(name)]
    for path in directory.glob("[!.]*"):
        is_named = path.name in names
        if not is_named and not any(fnmatch.fnmatchcase(path.name, pattern) for pattern in patterns):
            continue
        if is_named and path.is_dir() and depth < _MAX_DIRECTORY_DEPTH:
            yield from _iterate_matching_files(path, names, depth + 1)
        elif path.is_file() and path.suffix != ".py" and os.access(path, os.R_OK):
            yield path
