"""Reading a checkpoint: a directory of JSON and safetensors files from which its graph can be rebuilt."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import safetensors.torch
from torch import Tensor

from components.serialization import SerializedState
from graphs.assembly.env_metadata import EnvMetadata
from graphs.checkpoints import layout, migrations
from graphs.checkpoints.stored_paths import make_paths_absolute
from graphs.errors import SpecError, describe_exception
from graphs.io import expand_user_path
from graphs.metrics import flatten_metrics
from graphs.spec.loader import Spec, load_spec


class CorruptCheckpointError(SpecError):
    """A file of a checkpoint is missing, or is not as it was written."""

    def __init__(self, reason: object, path: Path) -> None:
        super().__init__(f"this checkpoint is damaged ({reason}); choose another with --checkpoint", path)
        self.reason = f"{path} is damaged ({reason})"


@attrs.frozen
class Checkpoint:
    """The record of one checkpoint. Whatever its stored format, all data is returned in the current one."""

    directory: Path
    format_version: int
    step: int
    phase: str
    evaluation: dict[str, Any] | None
    score: list[float] | None
    """The rank of `evaluation`, from `compute_score`."""
    envs: dict[str, EnvMetadata]
    checksums: dict[str, str]
    """The SHA-256 digest of each file, by name."""

    @classmethod
    def read(cls, directory: Path) -> Checkpoint:
        """Read and verify the record of the checkpoint in `directory`."""
        path = directory / layout.RECORD_FILE
        try:
            record = json.loads(path.read_text(encoding="utf-8"))
            version = record["format_version"]
            checksum_key = migrations.get_checksum_key(record)
            if checksum_key and record[checksum_key] != layout.compute_record_checksum(record, checksum_key):
                raise ValueError("its checksum differs")
            if version > layout.FORMAT_VERSION:
                raise SpecError(
                    f"this checkpoint has format {version}, and this Skillwire reads up to {layout.FORMAT_VERSION}; "
                    "upgrade Skillwire",
                    path,
                )
            record = migrations.migrate_record(record)
            return cls(
                directory=directory,
                format_version=version,
                step=record["step"],
                phase=record["phase"],
                evaluation=record["evaluation"],
                score=record["score"],
                envs={name: EnvMetadata.from_dict(data) for name, data in record["envs"].items()},
                checksums=record["checksums"],
            )
        except SpecError:
            raise
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise CorruptCheckpointError(describe_exception(error), path) from None

    @classmethod
    def find(cls, run: str | os.PathLike[str], selector: str | int = "latest") -> Checkpoint:
        """Read the checkpoint `latest`, `best` or at a step. `run` may also be the directory of one checkpoint."""
        run = expand_user_path(run)
        if (run / layout.RECORD_FILE).is_file():
            return cls.read(run)
        directories = layout.list_checkpoints(run)
        if not directories:
            raise SpecError("there is no checkpoint here; give the directory of a run, such as runs/dads_ant-1", run)
        if selector == "latest":
            return cls.read(directories[max(directories)])
        if selector == "best":
            evaluated = [checkpoint for checkpoint in map(cls.read, directories.values()) if checkpoint.evaluation]
            if not evaluated:
                raise SpecError("no checkpoint of this run was evaluated, so none is best; use 'latest' or a step", run)
            candidates = [checkpoint for checkpoint in evaluated if checkpoint.phase == evaluated[-1].phase]
            best = max(candidates, key=cls.get_ranking_key)
            if not best.score:
                names = ", ".join(flatten_metrics(best.evaluation or {}))
                raise SpecError(f"no evaluation has a value for 'run.best_metric'; the metrics are {names}", run)
            return best
        step = str(selector).replace("_", "").replace(",", "")
        if not step.isdecimal() or int(step) not in directories:
            raise SpecError(f"there is no checkpoint '{selector}'; choose latest, best or one of {[*directories]}", run)
        return cls.read(directories[int(step)])

    def get_ranking_key(self) -> tuple[list[float], int]:
        """Return the key by which checkpoints are ranked, highest first. The later of two equal ones wins."""
        return self.score or [], self.step

    def verify_file(self, name: str, hint: str = "") -> Path:
        """Return the path of one of the checkpoint's files, or raise `CorruptCheckpointError` with `hint` appended."""
        path = self.directory / name
        try:
            if name in self.checksums and layout.compute_file_checksum(path) != self.checksums[name]:
                raise CorruptCheckpointError(f"its checksum differs{hint}", path)
        except OSError as error:
            raise CorruptCheckpointError(error.strerror, path) from None
        return path

    def load_spec(
        self, path: Path, overrides: Mapping[str, Any] | None = None, files_directory: Path | None = None
    ) -> Spec:
        """Load the checkpoint's spec, or the run's copy of it, from `path`, with the defaults of its format."""
        overrides = dict(overrides or {})
        spec = load_spec(path, overrides, files_directory)
        if format_overrides := migrations.get_spec_overrides(spec, self.format_version):
            return load_spec(path, overrides | format_overrides, files_directory)
        return spec

    def read_weights(self) -> dict[str, Tensor]:
        """Return every component's tensors, by path."""
        path = self.verify_file(layout.WEIGHTS_FILE)
        try:
            weights = safetensors.torch.load(path.read_bytes())
        except (OSError, safetensors.SafetensorError) as error:
            raise CorruptCheckpointError(error, path) from None
        return migrations.migrate_weights(weights, self.format_version)

    def has_state(self, stem: str) -> bool:
        """Return whether the checkpoint was written with the state files `stem`."""
        return layout.get_state_filenames(stem)[0] in self.checksums

    @contextlib.contextmanager
    def open_state(self, stem: str, files_directory: Path | None = None) -> Iterator[dict[str, SerializedState]]:
        """Verify and open the state files `stem`, and yield their sections by name; none if there are no such files.

        Saved paths of the run's stored files refer to the copies in `files_directory`, by default the checkpoint's.
        """
        if not self.has_state(stem):
            yield {}
            return
        json_path, array_path = map(self.verify_file, layout.get_state_filenames(stem))
        json_text = make_paths_absolute(json_path.read_text(encoding="utf-8"), files_directory or self.directory)
        sections = migrations.migrate_state(json.loads(json_text), self.format_version)
        with safetensors.safe_open(array_path, "numpy", backend="pread") as file:
            yield {
                name: SerializedState(**section["state"], chunks=_LazyChunks(file, section["chunk_prefix"]))
                for name, section in sections.items()
            }


class _LazyChunks(Mapping[str, np.ndarray]):
    """The arrays of a safetensors file under `prefix`. Each is read on demand, so a replay is never in memory twice."""

    def __init__(self, file: Any, prefix: str) -> None:
        self._file = file
        self._prefix = prefix

    def __getitem__(self, key: str) -> np.ndarray:
        return self._file.get_tensor(self._prefix + key)

    def __iter__(self) -> Iterator[str]:
        keys = self._file.keys()
        return (key.removeprefix(self._prefix) for key in keys if key.startswith(self._prefix))

    def __len__(self) -> int:
        return sum(1 for _ in self)
