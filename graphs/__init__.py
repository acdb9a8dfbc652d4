"""Builds a graph from a spec and runs it. The public functions are `train`, `resume`, `sweep` and `load_policy`."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphs.errors import RunError, SpecError

if TYPE_CHECKING:
    from graphs.inference.policy import load_policy
    from graphs.sweeps.launcher import sweep
    from graphs.training.resume import resume
    from graphs.training.train import train

__all__ = ["RunError", "SpecError", "load_policy", "resume", "sweep", "train"]

_MODULE_BY_NAME = {
    "sweep": "graphs.sweeps.launcher",
    "resume": "graphs.training.resume",
    "train": "graphs.training.train",
    "load_policy": "graphs.inference.policy",
}


def __getattr__(name: str) -> Any:
    # Imported lazily, so that `--help` and a misspelled key do not wait for torch.
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'graphs' has no attribute {name!r}")
    components_spec = find_spec("components")
    components_path = Path(components_spec.origin) if components_spec and components_spec.origin else None
    if components_path and not (components_path.parent / "serialization" / "initial_state.py").exists():
        raise ImportError(f"{components_path} hides Skillwire's package 'components'; rename it")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
