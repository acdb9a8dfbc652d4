"""Pure functions from each stored format to the next. No other package knows an old format.

Format 1 has a record and weights. Format 2 adds checksums and state files, which store every attribute of every object
under its Python class and attribute names. Format 3 stores the declared state of built-in components instead. Format 4
stores the statistics of finished episodes as sums, and has batched envs.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from graphs.checkpoints.migrations import format_2, format_3
from graphs.checkpoints.migrations.node_editor import Json
from graphs.metrics import compute_score
from graphs.spec.loader import Spec


def get_checksum_key(record: Mapping[str, Any]) -> str | None:
    """Return the key under which a record holds its own checksum, or None if it is not expected to have one."""
    if record["format_version"] == 2 or "seal" in record:
        return "seal"
    return "record_checksum" if record["format_version"] in (3, 4) or "record_checksum" in record else None


def migrate_record(record: Json) -> Json:
    """Return the contents of checkpoint.json in the current format."""
    if record["format_version"] < 2:
        record = record | {"checksums": {}}
    if record["format_version"] < 3:
        record = {"score": record["evaluation"] and compute_score(record["evaluation"])} | record
    return record


def get_spec_overrides(spec: Spec, version: int) -> Json:
    """Return the overrides with which a stored `spec` keeps the defaults that it was trained with."""
    return format_2.get_spec_overrides(spec) if version < 3 else {}


def migrate_weights(weights: dict[str, Tensor], version: int) -> dict[str, Tensor]:
    """Return `weights` under their current names."""
    return format_2.migrate_weights(weights) if version < 3 else weights


def migrate_state(content: Json, version: int) -> Json:
    """Return the contents of own.json or training.json in the current format."""
    if version < 3:
        content = format_2.migrate_state(content)
    return format_3.migrate_state(content) if version < 4 else content


def migrate_remote_env_state(content: Json, version: int) -> Json:
    """Return the state of one env that ran in another process, in the current format."""
    return format_2.migrate_remote_env_state(content) if version < 3 else content
