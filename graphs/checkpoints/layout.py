"""The files of a checkpoint."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

FORMAT_VERSION = 4

RECORD_FILE = "checkpoint.json"
SPEC_FILE = "spec.yaml"
WEIGHTS_FILE = "weights.safetensors"

ACTING_STATE = "own"
"""The stem of the state files that a loaded policy needs besides the weights."""
TRAINING_STATE = "training"
"""The stem of the state files that only `resume` needs."""


def get_state_filenames(stem: str) -> tuple[str, str]:
    """Return the names of the JSON file and of the array file with this `stem`."""
    return f"{stem}.json", f"{stem}.safetensors"


def list_checkpoints(run_directory: Path) -> dict[int, Path]:
    """Return the directories of a run's checkpoints by step, oldest first."""
    directories = {}
    for path in (run_directory / "checkpoints").glob("step-*"):
        step = path.name.removeprefix("step-")
        if step.isdecimal():
            directories[int(step)] = path
    return dict(sorted(directories.items()))


def compute_file_checksum(path: Path) -> str:
    """Return the SHA-256 digest of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_record_checksum(record: Mapping[str, Any], checksum_key: str) -> str:
    """Return the SHA-256 digest of the contents of checkpoint.json, without its entry `checksum_key`."""
    content = {key: value for key, value in record.items() if key != checksum_key}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
