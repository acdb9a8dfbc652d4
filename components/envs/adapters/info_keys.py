"""The keys of `info` under which envs conventionally report position and success."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

POSITION_KEYS = ("x_position", "y_position")
"""The position of the body, as Gymnasium's MuJoCo envs report it. A planar body reports only the first."""

ANY_STEP_SUCCESS_KEY = "success_at_any_step"


def get_position(info: Mapping[str, Any]) -> tuple[float, float] | None:
    """Return the x and y that `info` reports, with 0 for a missing y, or None if it has no x."""
    x_key, y_key = POSITION_KEYS
    if x_key not in info:
        return None
    return info[x_key], info.get(y_key, 0.0)


def get_success(info: Mapping[str, Any]) -> float | None:
    """Return 1.0 if the final `info` of an episode reports success, 0.0 if failure, and None if neither.

    Raise a `ValueError` if the value is not a boolean, 0 or 1.
    """
    if ANY_STEP_SUCCESS_KEY in info:
        return info[ANY_STEP_SUCCESS_KEY]
    key = _get_success_key(info)
    value = info.get(key)
    if value is None:
        return None
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf" or array.item() not in (0, 1):
        raise ValueError(f"info['{key}'] is {value!r}, but it must be a boolean, 0 or 1")
    return float(array.item())


def get_batched_success(info: Mapping[str, Any]) -> tuple[Any, Any]:
    """Return the successes in a vector env's `info`, and the mask of the envs that report one. Either may be None."""
    key = _get_success_key(info)
    return info.get(key), info.get(f"_{key}")


def _get_success_key(info: Mapping[str, Any]) -> str:
    return "is_success" if "is_success" in info else "success"


class SuccessAtAnyStep(gymnasium.Wrapper):
    """Adds to `info` whether any step of the episode so far has reported success. `get_success` reads that entry."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self.episode_success: float | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.episode_success = None
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        success = get_success(info)
        if success is not None:
            self.episode_success = max(success, self.episode_success or 0.0)
        return obs, reward, terminated, truncated, {**info, ANY_STEP_SUCCESS_KEY: self.episode_success}
