"""Gymnasium-Robotics: which env ids it registers, how to install it, and a patch for current MuJoCo versions."""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace

_PACKAGE = "gymnasium_robotics"
_UTILS_MODULE = f"{_PACKAGE}.utils.mujoco_utils"
_ENV_ID_PREFIXES = ("Fetch", "Hand", "PointMaze_", "AntMaze_", "Adroit", "FrankaKitchen")

TRUSTED_MODULES = (_PACKAGE,)
"""The modules that a run may import without `--trust`."""


def find_registering_module(env_id: str) -> str | None:
    """Return the name of the module that registers `env_id` on import, or None if it is not a robotics env."""
    return _PACKAGE if env_id.startswith(_ENV_ID_PREFIXES) else None


def describe_missing_extra(module_name: str, env_id: str) -> str | None:
    """Return an error message if `module_name` is Gymnasium-Robotics and is not installed, and None otherwise."""
    if module_name != _PACKAGE or importlib.util.find_spec(_PACKAGE):
        return None
    return (
        f"'{env_id}' needs the extra 'robotics'; in a clone run pip install \".[robotics]\", "
        "or anywhere pip install gymnasium-robotics==1.4.2"
    )


def install_joint_type_patch() -> None:
    """Patch Gymnasium-Robotics' `mujoco_utils` now if it has been imported, and otherwise when it is.

    Version 1.4.2 asserts that a NumPy integer is in a tuple of `mjtJoint` members, which is false since MuJoCo 3.12.
    An import hook also covers the envs that a user's module or script creates, and does not import MuJoCo.
    """
    if _UTILS_MODULE in sys.modules:
        _patch_joint_types(sys.modules[_UTILS_MODULE])
    else:
        sys.meta_path.insert(0, _PatchingFinder())


def _patch_joint_types(utils_module: ModuleType) -> None:
    """Replace the global `mujoco` of `utils_module` with a copy whose `mjtJoint` members are integers."""
    import mujoco

    joint_types = {name: int(member) for name, member in mujoco.mjtJoint.__members__.items()}
    replacements = {"mjtJoint": SimpleNamespace(**joint_types)}
    vars(utils_module)["mujoco"] = SimpleNamespace(vars(mujoco) | replacements)


class _PatchingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patch_joint_types(module)


class _PatchingFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != _UTILS_MODULE:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is not None and spec.origin is not None:
            spec.loader = _PatchingLoader(name, spec.origin)
        return spec
