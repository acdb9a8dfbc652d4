"""Checking that a spec works from the files that its run would store."""

import tempfile
import warnings
from pathlib import Path

import gymnasium

from graphs.assembly.data_files import MAX_UNDECLARED_BYTES
from graphs.assembly.spec_files import collect_spec_files
from graphs.assembly.user_code import UserCode
from graphs.errors import SpecError
from graphs.io import write_files
from graphs.spec.loader import Spec, load_spec
from graphs.validation.validate import validate_spec


def require_working_copy(spec: Spec, code: UserCode) -> None:
    """Raise `SpecError` if `code` reads a file relative to its `__file__` that a run of `spec` would not store."""
    if not code.reads_own_directory:
        return
    registry = dict(gymnasium.registry)
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        directory = Path(name).resolve()
        write_files(directory, collect_spec_files(spec, code))
        try:
            validate_spec(load_spec(directory / "spec.yaml"))
        except SpecError as error:
            reason = error.message.replace(str(directory), "RUN")
            raise spec.tree.get("imports").make_error(
                f"a run of this spec could not be resumed or evaluated, because its copy of the code fails: {reason}. "
                "List the files or directories that the code reads under 'data_files', as in data_files: [levels]. "
                f"Only files that the code names, up to {MAX_UNDECLARED_BYTES // 2**20} MiB, are stored without that"
            ) from None
        finally:
            gymnasium.registry.update(registry)  # The copy has registered its own env classes.
