"""The user's code and env files, of which a run directory and each of its checkpoints has a copy."""

import contextlib
import filecmp
import importlib.machinery
import shutil
from collections.abc import Iterator
from pathlib import Path

from graphs.assembly.env_files import ENV_FILES_DIRECTORY
from graphs.assembly.user_code import CODE_DIRECTORY
from graphs.checkpoints import layout
from graphs.checkpoints.reader import Checkpoint
from graphs.errors import SpecError
from graphs.io import write_files

FINDER_METADATA_FILE = ".DS_Store"
"""macOS adds this file to a directory when it is browsed."""

_MIN_LINKED_BYTES = 2**16
_NEVER_LINKED_SUFFIXES = (".py", ".xml")
"""An editor may write to such a file in place, which would change every link to it."""


def list_stored_files(directory: Path) -> list[str]:
    """Return the relative paths of the code and env files in a run directory or a checkpoint."""
    paths = [path for name in (CODE_DIRECTORY, ENV_FILES_DIRECTORY) for path in (directory / name).rglob("*")]
    stored_paths = [path for path in paths if path.is_file() and path.parent.name != "__pycache__"]
    return sorted(path.relative_to(directory).as_posix() for path in stored_paths if path.name != FINDER_METADATA_FILE)


def link_duplicate_files(directory: Path, source_directory: Path) -> None:
    """Replace each large stored file in `directory` with a hard link to an equal one in `source_directory`."""
    for name in list_stored_files(directory):
        path = directory / name
        source_path = source_directory / name
        # The copy remains if there is no such source, or if the file system has no hard links.
        with contextlib.suppress(OSError):
            is_linkable = path.stat().st_size >= _MIN_LINKED_BYTES and path.suffix not in _NEVER_LINKED_SUFFIXES
            if is_linkable and not path.samefile(source_path) and filecmp.cmp(path, source_path, shallow=False):
                link_path = path.with_name(f".{path.name}.partial")
                link_path.hardlink_to(source_path)
                link_path.replace(path)


def verify_env_files(checkpoint: Checkpoint, hint: str, *, allow_missing: bool) -> None:
    """Raise `CorruptCheckpointError`, with `hint` appended, if an env file of `checkpoint` is not as it was written."""
    for name in checkpoint.checksums:
        is_skipped = allow_missing and not (checkpoint.directory / name).exists()
        if name.startswith(f"{ENV_FILES_DIRECTORY}/") and not is_skipped:
            checkpoint.verify_file(name, hint)


@contextlib.contextmanager
def restore_run_files(run_directory: Path, checkpoint: Checkpoint, is_trusted: bool) -> Iterator[None]:
    """Make the stored files of `run_directory` equal to those of `checkpoint`. Raise `SpecError` if one was edited.

    A file that was edited in the checkpoint instead replaces the run's copy if `is_trusted`, unless the context raises.
    """
    names = list_stored_files(checkpoint.directory)
    module_suffixes = tuple(importlib.machinery.all_suffixes())
    for name in list_stored_files(run_directory):
        if name not in names and name.startswith(f"{CODE_DIRECTORY}/") and name.endswith(module_suffixes):
            raise SpecError(
                "this module was added after training, and a run cannot change midway. To resume, move it elsewhere",
                run_directory / name,
            )

    outdated_names = []
    replaced_files = {}
    for name in names:
        path = run_directory / name
        if not path.exists():
            outdated_names.append(name)
        elif path.read_bytes() != (checkpoint.directory / name).read_bytes():
            if layout.compute_file_checksum(path) != checkpoint.checksums.get(name):
                raise SpecError(
                    "this differs from the file that was trained with, and a run cannot change midway. "
                    "To resume, undo the edit or move the file elsewhere; to use it, train the run's spec.yaml "
                    "as a new run",
                    path,
                )
            if is_trusted:
                outdated_names.append(name)
                replaced_files[name] = path.read_bytes()
    try:
        write_files(run_directory, {name: (checkpoint.directory / name).read_bytes() for name in outdated_names})
        # Cached bytecode would be imported in place of the source that was compared.
        for cache_directory in list((run_directory / CODE_DIRECTORY).rglob("__pycache__")):
            shutil.rmtree(cache_directory)
    except OSError as error:
        raise SpecError(f"cannot write to the run directory: {error.strerror}", run_directory) from None
    try:
        yield
    except BaseException:
        write_files(run_directory, replaced_files)
        raise
