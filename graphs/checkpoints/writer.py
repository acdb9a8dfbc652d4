"""Writing a checkpoint atomically, so that a kill or a full disk at any moment leaves the previous one intact."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.numpy
import safetensors.torch
import torch

from components.serialization import SerializedState
from graphs.assembly.graph import Graph
from graphs.checkpoints import layout, migrations, trust
from graphs.checkpoints.stored_files import link_duplicate_files, list_stored_files
from graphs.checkpoints.stored_paths import make_paths_relative
from graphs.io import replace_path, sync_to_disk, write_file, write_files
from graphs.metrics import compute_score

StateFiles = Mapping[str, Mapping[str, SerializedState]]
"""For the stem of each pair of state files, its sections by name."""


def save_checkpoint(
    run_directory: Path,
    graph: Graph,
    spec_files: Mapping[str, bytes],
    state_files: StateFiles,
    *,
    step: int,
    phase: str,
    evaluation: Mapping[str, Any] | None,
) -> Path:
    """Write the checkpoint of `step` under a temporary name, flush it to the disk, rename it and return its directory.

    If it exists, as when a resumed run reaches its first step again, only `evaluation` is added to it.
    """
    directory = run_directory / "checkpoints" / f"step-{step:09d}"
    score = compute_score(evaluation, graph.spec.run.best_metric) if evaluation else None
    if directory.exists():
        if evaluation:
            record = json.loads((directory / layout.RECORD_FILE).read_text(encoding="utf-8"))
            _write_record(directory, record | {"evaluation": evaluation, "score": score})
        return directory
    partial_directory = directory.with_name(".partial")
    shutil.rmtree(partial_directory, ignore_errors=True)
    try:
        partial_directory.mkdir(parents=True)
        write_files(partial_directory, spec_files)
        if earlier_directories := layout.list_checkpoints(run_directory):
            link_duplicate_files(partial_directory, earlier_directories[max(earlier_directories)])
        _write_weights(partial_directory, graph)
        for stem, sections in state_files.items():
            _write_state(partial_directory, stem, sections, graph.code.get_data_names())
        names = [*sorted(path.name for path in partial_directory.glob("*.*")), *list_stored_files(partial_directory)]
        record = {
            "format_version": layout.FORMAT_VERSION,
            "step": step,
            "phase": phase,
            "evaluation": evaluation,
            "score": score,
            "envs": {name: metadata.to_dict() for name, metadata in graph.envs.items()},
            "checksums": {name: layout.compute_file_checksum(partial_directory / name) for name in names},
        }
        _write_record(partial_directory, record)
        for path in [*partial_directory.rglob("*"), partial_directory]:
            sync_to_disk(path)
        if graph.code.entries:
            trust.mark_as_trusted(partial_directory)
        replace_path(partial_directory, directory)
    finally:
        shutil.rmtree(partial_directory, ignore_errors=True)
    sync_to_disk(directory.parent)
    link_duplicate_files(run_directory, directory)
    return directory


def _write_weights(directory: Path, graph: Graph) -> None:
    # safetensors rejects tensors that share memory.
    weights = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in graph.tensors.items()
    }
    (directory / layout.WEIGHTS_FILE).write_bytes(safetensors.torch.save(weights))


def _write_state(
    directory: Path, stem: str, sections: Mapping[str, SerializedState], data_names: Mapping[Path, str]
) -> None:
    json_path, array_path = (directory / name for name in layout.get_state_filenames(stem))
    content = {name: {"chunk_prefix": f"{name}/", "state": state.to_json()} for name, state in sections.items()}
    json_text = json.dumps(content, separators=(",", ":"))
    json_path.write_text(make_paths_relative(json_text, data_names), encoding="utf-8")
    chunks = {f"{name}/{key}": chunk for name, state in sections.items() for key, chunk in state.chunks.items()}
    try:
        safetensors.numpy.save_file(chunks, array_path)
    except safetensors.SafetensorError as error:
        raise OSError(str(error)) from error
    shutil.copymode(json_path, array_path)  # safetensors creates a temporary file, which only its owner can read.


def _write_record(directory: Path, record: dict[str, Any]) -> None:
    checksum_key = migrations.get_checksum_key(record)
    assert checksum_key is not None
    record = record | {checksum_key: layout.compute_record_checksum(record, checksum_key)}
    write_file(directory / layout.RECORD_FILE, json.dumps(record, indent=1).encode())
