"""The OpenGL backend, renderer and camera of Gymnasium's MuJoCo envs. Other envs need none of this."""

import ctypes.util
import os
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from components.envs.adapters.info_keys import get_position

_BACKEND_VARIABLE = "MUJOCO_GL"
_SHADOW_AND_REFLECTION_FLAGS = [0, 2]
"""`mjRND_SHADOW` and `mjRND_REFLECTION`, which take most of the time of rendering without a GPU."""


def has_display() -> bool:
    """Return whether a window can be opened."""
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def select_renderer() -> None:
    """Default to OSMesa if it is installed and there is no display. MuJoCo reads this setting once, on import."""
    if not has_display() and ctypes.util.find_library("OSMesa"):
        os.environ.setdefault(_BACKEND_VARIABLE, "osmesa")


def describe_missing_backend(env: gymnasium.Env) -> str | None:
    """Return an error message if `env` renders with OpenGL and has no usable backend, and None otherwise."""
    if _get_renderer(env) is None or has_display() or _BACKEND_VARIABLE in os.environ:
        return None
    return (
        "MuJoCo cannot render without a display; "
        f"install OSMesa (on Debian or Ubuntu: apt install libosmesa6), or with a GPU set {_BACKEND_VARIABLE}=egl"
    )


def limit_render_width(env: gymnasium.Env, max_width: int) -> None:
    """Scale the frames of `env` down to `max_width` pixels, unless it has already rendered one."""
    renderer = _get_renderer(env)
    if renderer is not None and renderer.viewer is None and renderer.width > max_width:
        renderer.height = renderer.height * max_width // renderer.width
        renderer.width = max_width


def center_camera(env: gymnasium.Env, info: Mapping[str, Any]) -> None:
    """Aim the camera of `env` at the position in `info`. With a fixed camera, a body would walk out of view."""
    viewer = _get_viewer(env)
    position = get_position(info)
    if viewer is not None and position is not None:
        viewer.cam.lookat[:2] = position


def render_frame(env: gymnasium.Env) -> np.ndarray:
    """Return the current frame of `env`, whose render mode is `rgb_array`, as uint8 `[height, width, 3]`."""
    viewer = _get_viewer(env)
    if viewer is not None:
        viewer.scn.flags[_SHADOW_AND_REFLECTION_FLAGS] = viewer.backend != "osmesa"
        viewer.make_context_current()  # Every env has its own OpenGL context, but Gymnasium assumes a single env.
    return np.asarray(env.render(), np.uint8)


def _get_renderer(env: gymnasium.Env) -> Any:
    """Return the `MujocoRenderer` of `env`, or None if it has none."""
    return getattr(env.unwrapped, "mujoco_renderer", None)


def _get_viewer(env: gymnasium.Env) -> Any:
    """Return the viewer that the first `render` call of a MuJoCo env creates, or None."""
    return getattr(_get_renderer(env), "viewer", None)
