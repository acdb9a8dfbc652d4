"""The on-disk cache of one machine's kernels and measurements. Concurrent runs can use it safely.

An entry is a directory named after the hash of its key. It includes a checksum of its files, and is created again if
they no longer match.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import os
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import platformdirs
import torch

_BUILD_SOURCE_PATTERNS = (
    "inductor.py",
    "noise_layout.py",
    "inductor_patches/*.py",
    "cpu/kernel_builder.py",
    "cpu/matmul_*.py",
    "cpu/pointwise_decompositions.py",
)
_CHECKSUM_FILE = "checksum"
_MEASUREMENT_FILE = "measured.json"


def list_build_sources() -> list[Path]:
    """Return the source files that determine which code is generated for a traced graph."""
    package_directory = Path(__file__).parent
    return sorted(path for pattern in _BUILD_SOURCE_PATTERNS for path in package_directory.glob(pattern))


@functools.cache
def get_cache_directory() -> Path:
    """Create and return the cache directory for this CPU, this torch installation and the current build sources.

    If it is not writable, return a temporary directory that starts with links to its entries.
    """
    machine = f"{platform.machine()} {torch.cpu.get_capabilities()} {torch.__version__} {torch.__file__}"
    sources = b"".join(path.read_bytes() for path in list_build_sources())
    root = os.environ.get("SKILLWIRE_CACHE") or platformdirs.user_cache_dir("skillwire")
    directory = Path(root).absolute() / hashlib.sha256(machine.encode() + sources).hexdigest()[:16]
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=directory, suffix=".probe", buffering=0) as probe_file:
            probe_file.write(b"0")  # An empty file can be created on a full disk.
    except OSError:
        return _create_temporary_cache(directory)
    return directory


def _create_temporary_cache(read_only_directory: Path) -> Path:
    root = tempfile.mkdtemp(prefix="skillwire-")
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    directory = Path(root) / read_only_directory.name
    directory.mkdir()
    for entry_path in _list_entries(read_only_directory):
        if is_entry_valid(entry_path):
            with contextlib.suppress(OSError):  # On Windows, it needs a privilege.
                (directory / entry_path.name).symlink_to(entry_path)
    return directory


def get_entry_path(key: str) -> Path:
    """Return the directory of the entry for `key`, which may not exist yet."""
    return get_cache_directory() / hashlib.sha256(key.encode()).hexdigest()[:32]


def _list_entries(directory: Path) -> list[Path]:
    """Return the entries in `directory`. Lock files and temporary directories have a suffix, and are omitted."""
    return [path for path in directory.glob("*") if not path.suffix]


def is_entry_valid(entry_path: Path) -> bool:
    """Return whether the entry `entry_path` exists, with exactly the files that it was created with."""
    try:
        return (entry_path / _CHECKSUM_FILE).read_bytes() == _compute_checksum(entry_path)
    except OSError:
        return False


def _compute_checksum(directory: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(directory.iterdir()):
        if path.is_file() and path.name != _CHECKSUM_FILE and not path.name.startswith("."):  # Such as .DS_Store.
            digest.update(path.name.encode())
            digest.update(path.read_bytes())  # In one call: a thread that reads in chunks waits for the GIL after each.
    return digest.hexdigest().encode()


@contextlib.contextmanager
def stage_entry(entry_path: Path, wait: bool = True) -> Iterator[Path | None]:
    """Yield an empty directory, which atomically becomes the entry `entry_path` on an exit without an exception.

    If another process is creating the same entry, wait for it if `wait` is set. Yield None if the entry is valid, or is
    still being created.
    """
    entry_path.parent.mkdir(parents=True, exist_ok=True)  # The cache may have been deleted during the run.
    with contextlib.ExitStack() as stack:
        lock = filelock.FileLock(f"{entry_path}.lock", blocking=wait)
        with contextlib.suppress(filelock.Timeout):
            stack.enter_context(lock)
        if not lock.is_locked or is_entry_valid(entry_path):
            yield None
            return
        for stale_directory in [entry_path, *entry_path.parent.glob(f"{entry_path.name}*.part")]:
            shutil.rmtree(stale_directory, ignore_errors=True)
        temporary_directory = stack.enter_context(
            tempfile.TemporaryDirectory(".part", entry_path.name, entry_path.parent, ignore_cleanup_errors=True)
        )
        staging_directory = Path(temporary_directory) / "entry"
        staging_directory.mkdir()
        yield staging_directory
        (staging_directory / _CHECKSUM_FILE).write_bytes(_compute_checksum(staging_directory))
        staging_directory.rename(entry_path)


def get_or_compute[T](key: str, compute: Callable[[], T]) -> T:
    """Return the value cached under `key`. On a miss, store the result of `compute`, which must be JSON data."""
    entry_path = get_entry_path(key)
    try:
        if not is_entry_valid(entry_path):
            with stage_entry(entry_path) as directory:
                if directory is not None:
                    (directory / _MEASUREMENT_FILE).write_text(json.dumps(compute()))
        return json.loads((entry_path / _MEASUREMENT_FILE).read_text())
    except OSError:  # The cache has become unwritable. The run records the value in its checkpoints.
        return compute()
