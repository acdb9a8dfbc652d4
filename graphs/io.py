"""Paths, and writing files atomically."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_REPLACE_RETRY_COUNT = 8
_REPLACE_RETRY_SECONDS = 0.25


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with `~` expanded. Unlike `Path.expanduser`, this does not raise for a name such as `~draft`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def sync_to_disk(path: Path) -> None:
    """Block until the operating system has written a file, or a directory's entries, to the disk.

    Windows cannot open a directory, so one is skipped there, and it flushes only a file that is open for writing.
    """
    can_open_directories = hasattr(os, "O_DIRECTORY")
    if not can_open_directories and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if can_open_directories else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_path(source: Path, target: Path) -> None:
    """Rename the file or directory `source` to `target` atomically, replacing any file there.

    Windows denies this while another process, such as a virus scanner, has either open, so it is retried for 2 s.
    """
    for retries_left in range(_REPLACE_RETRY_COUNT, -1, -1):
        try:
            source.replace(target)
            return
        except PermissionError:
            if not retries_left:
                raise
            time.sleep(_REPLACE_RETRY_SECONDS)


def write_file(path: Path, content: bytes) -> None:
    """Replace the file at `path` atomically."""
    partial_path = path.with_name(f".{path.name}.partial")
    try:
        partial_path.write_bytes(content)
        sync_to_disk(partial_path)
        replace_path(partial_path, path)
    finally:
        partial_path.unlink(missing_ok=True)


def write_files(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write each of `files`, by its path relative to `directory`, creating directories as needed."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(path, content)


def write_json(path: Path, data: Any, indent: int | None = None) -> None:
    """Replace the file at `path` atomically with `data` as JSON."""
    write_file(path, json.dumps(data, indent=indent).encode() + b"\n")
