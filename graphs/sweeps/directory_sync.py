"""Synchronizing a run directory between the sweep's driver node and a worker node, without a shared file system."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from graphs.checkpoints.layout import list_checkpoints
from graphs.checkpoints.retention import drop_checkpoint
from graphs.checkpoints.stored_files import link_duplicate_files
from graphs.io import replace_path, sync_to_disk

_CHUNK_BYTES = 2**26
_STAGING_DIRECTORY = ".staging"


class FileServer:
    """A Ray actor on the driver node. An upload is staged in chunks, and then committed by atomic renames."""

    def list_files(self, run_directory: Path) -> list[str]:
        """Return the paths of the run's files, relative to `run_directory`."""
        return _list_files(run_directory)

    def read_chunk(self, path: Path, offset: int) -> bytes:
        """Return the chunk of `path` that starts at byte `offset`, which is empty at the end of the file."""
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(_CHUNK_BYTES)

    def start_upload(self, run_directory: Path) -> None:
        """Discard anything that an interrupted upload to `run_directory` has staged."""
        shutil.rmtree(run_directory / _STAGING_DIRECTORY, ignore_errors=True)

    def append_chunk(self, run_directory: Path, relative_path: str, chunk: bytes) -> None:
        """Append `chunk` to the staged copy of the file `relative_path`."""
        path = run_directory / _STAGING_DIRECTORY / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(chunk)

    def commit_upload(self, run_directory: Path, checkpoint_steps: list[int]) -> None:
        """Move the staged files into `run_directory`, and delete its checkpoints that are not at `checkpoint_steps`.

        The order keeps the run resumable after a crash: metrics, then new checkpoints, then deletions.
        """
        staging_directory = run_directory / _STAGING_DIRECTORY
        checkpoints_directory = run_directory / "checkpoints"
        relative_paths = _list_files(staging_directory)
        for relative_path in relative_paths:
            sync_to_disk(staging_directory / relative_path)
        new_checkpoints = [
            checkpoint
            for checkpoint in list_checkpoints(staging_directory).values()
            if not (checkpoints_directory / checkpoint.name).exists()
        ]
        for relative_path in relative_paths:
            staged_path = staging_directory / relative_path
            if not any(staged_path.is_relative_to(checkpoint) for checkpoint in new_checkpoints):
                target_path = run_directory / relative_path
                target_path.parent.mkdir(parents=True, exist_ok=True)
                replace_path(staged_path, target_path)
        for checkpoint in new_checkpoints:
            link_duplicate_files(checkpoint, run_directory)
            replace_path(checkpoint, checkpoints_directory / checkpoint.name)
        sync_to_disk(checkpoints_directory)
        for step, checkpoint in list_checkpoints(run_directory).items():
            if step not in checkpoint_steps:
                drop_checkpoint(checkpoint)
        shutil.rmtree(staging_directory, ignore_errors=True)


class DirectorySyncClient:
    """A worker's copy, under `scratch_directory`, of the driver's `remote_directory`. Construction downloads it.

    `call_server(method_name, *arguments)` calls a method of the driver's `FileServer`, and returns its result.
    """

    def __init__(self, call_server: Callable[..., Any], remote_directory: Path, scratch_directory: Path) -> None:
        self._call_server = call_server
        self._remote_directory = remote_directory
        self.local_directory = scratch_directory / remote_directory.name
        for relative_path in call_server("list_files", remote_directory):
            self._download_file(relative_path)
        self._synced_versions = self._get_file_versions()

    def upload_changes(self) -> None:
        """Upload the files that changed since the last synchronization, and mirror the deletion of checkpoints."""
        versions = self._get_file_versions()
        self._call_server("start_upload", self._remote_directory)
        for relative_path, version in versions.items():
            if version != self._synced_versions.get(relative_path):
                self._upload_file(relative_path)
        self._call_server("commit_upload", self._remote_directory, list(list_checkpoints(self.local_directory)))
        self._synced_versions = versions

    def _download_file(self, relative_path: str) -> None:
        path = self.local_directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            while chunk := self._call_server("read_chunk", self._remote_directory / relative_path, file.tell()):
                file.write(chunk)

    def _upload_file(self, relative_path: str) -> None:
        with (self.local_directory / relative_path).open("rb") as file:
            # The first chunk is sent even if it is empty, so that an empty file is created.
            self._call_server("append_chunk", self._remote_directory, relative_path, file.read(_CHUNK_BYTES))
            while chunk := file.read(_CHUNK_BYTES):
                self._call_server("append_chunk", self._remote_directory, relative_path, chunk)

    def _get_file_versions(self) -> dict[str, tuple[int, int]]:
        """Return the size and modification time of each local file."""
        versions = {}
        for relative_path in _list_files(self.local_directory):
            status = (self.local_directory / relative_path).stat()
            versions[relative_path] = (status.st_size, status.st_mtime_ns)
        return versions


def _list_files(run_directory: Path) -> list[str]:
    """Return the relative paths of the files in `run_directory`, except hidden ones: locks and partial writes."""
    relative_paths = [path.relative_to(run_directory).as_posix() for path in run_directory.rglob("*") if path.is_file()]
    return [path for path in relative_paths if not path.startswith((".", "checkpoints/."))]
