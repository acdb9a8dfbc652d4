"""Recording which checkpoints this user trained. Only those may execute the code that they name without `--trust`."""

import hashlib
from pathlib import Path

import platformdirs

from graphs.checkpoints import layout
from graphs.checkpoints.reader import Checkpoint
from graphs.checkpoints.stored_files import FINDER_METADATA_FILE, verify_env_files

_DATA_FILES = (
    layout.WEIGHTS_FILE,
    layout.RECORD_FILE,
    f".{layout.RECORD_FILE}.partial",
    *layout.get_state_filenames(layout.ACTING_STATE),
    *layout.get_state_filenames(layout.TRAINING_STATE),
)


def _get_trust_marker_path(checkpoint_directory: Path) -> Path:
    """The marker is named by a digest of the spec and the code, and is outside the run, which cannot forge it."""
    digest = hashlib.sha256()
    for path in sorted(checkpoint_directory.rglob("*")):
        name = path.relative_to(checkpoint_directory).as_posix()
        if path.is_symlink() or (path.is_file() and name not in _DATA_FILES and path.name != FINDER_METADATA_FILE):
            content = path.read_bytes() if path.is_file() else b""
            digest.update(hashlib.sha256(name.encode()).digest())
            digest.update(hashlib.sha256(content).digest())
    return platformdirs.user_state_path("skillwire") / "trusted" / digest.hexdigest()


def mark_as_trusted(checkpoint_directory: Path) -> None:
    """Record that this user trained the spec and code in `checkpoint_directory`."""
    marker_path = _get_trust_marker_path(checkpoint_directory)
    marker_path.parent.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def is_trusted(checkpoint_directory: Path) -> bool:
    """Return whether this user trained exactly the spec and code in `checkpoint_directory`."""
    return _get_trust_marker_path(checkpoint_directory).exists()


def get_spec_path(checkpoint: Checkpoint, trust: bool) -> Path:
    """Return the path of the checkpoint's spec. Unless `trust` is set, it and the env files must be unedited."""
    if not trust:
        hint = "; if it was edited on purpose, pass --trust"
        checkpoint.verify_file(layout.SPEC_FILE, hint)
        verify_env_files(checkpoint, hint, allow_missing=True)  # A loaded policy needs none.
    return (checkpoint.directory / layout.SPEC_FILE).resolve()
