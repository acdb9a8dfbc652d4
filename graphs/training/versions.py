"""The package versions in summary.json: `versions` from the start of the run, and `later_versions` that differ.

An entry of `later_versions` has the `command`, resume or eval, the `step` of its checkpoint, and its `versions`.
"""

import contextlib
import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any, Literal

_RECORDED_PACKAGES = ("skillwire", "torch", "numpy", "gymnasium", "gymnasium-robotics", "mujoco")


def get_package_versions() -> dict[str, str]:
    """Return the versions of Python and of the installed packages that can affect a result."""
    versions = {"python": platform.python_version()}
    for name in _RECORDED_PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # A checkout need not be installed.
            versions[name] = importlib.metadata.version(name)
    return versions


def add_current_versions(
    summary: Mapping[str, Any], command: Literal["resume", "eval"], step: int
) -> tuple[dict[str, Any], str | None]:
    """Return the two version keys of `summary` after `command` at `step`, and a warning if the versions differ.

    The current versions are compared with those that trained up to `step`.
    """
    current_versions = get_package_versions()
    original_versions = summary.get("versions", current_versions)
    entries = list(summary.get("later_versions", []))
    training_versions = original_versions
    for entry in entries:
        if entry["command"] == "resume" and entry["step"] < step:
            training_versions = entry["versions"]
    differences = [
        f"{name} {current_versions[name]} instead of {version}"
        for name, version in training_versions.items()
        if current_versions.get(name, version) != version
    ]
    if command == "resume":  # It replaces any earlier training after `step`.
        entries = [entry for entry in entries if entry["command"] != "resume" or entry["step"] < step]
    warning = None
    if differences:
        warning = (
            f"`{command}` at step {step:,} used other versions than the training before it: {', '.join(differences)}"
        )
        new_entry = {"command": command, "step": step, "versions": current_versions}
        if new_entry not in entries:
            entries.append(new_entry)
    return {"versions": original_versions, "later_versions": entries}, warning
