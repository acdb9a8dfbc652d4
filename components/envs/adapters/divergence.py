"""Detecting that a MuJoCo simulation diverges, at the first step that shows it.

MuJoCo resets a simulation only once a value exceeds 1e10, which can take many env steps.
"""

import copy
from typing import Any

import gymnasium

from components.envs.adapters.layers import TransparentWrapper, list_layers
from components.envs.adapters.mujoco import get_instability_counters, get_warning_counters
from components.envs.adapters.normalization import get_running_statistics

LOOKAHEAD_SQUARED_SPEED = 100.0**2
"""The squared norm of `qvel` above which a copy of the simulation is stepped ahead."""
_EXTREME_SQUARED_SPEED = 10_000.0**2
"""The squared norm of `qvel` above which the lookahead continues even if the speed does not grow."""
_MIN_SQUARED_SPEED_GROWTH = 1.2
_SUBSTEPS_PER_CHECK = 10
_MAX_CHECK_COUNT = 200


def guard_against_divergence(env: gymnasium.Env) -> gymnasium.Env:
    """Return `env`, wrapped in a `DivergenceGuard` if it is a MuJoCo env."""
    return env if get_instability_counters(env) is None else DivergenceGuard(env)


class DivergenceGuard(TransparentWrapper):
    """Increments the instability counters in a step from which the simulation would diverge under constant controls.

    The wrappers' running statistics are rolled back to before a diverged step. Any other step is unchanged.
    """

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        *wrappers, self._unwrapped_env = list_layers(env)
        self._normalizers = [wrapper for wrapper in wrappers if get_running_statistics(wrapper)]

    def step(self, action: Any) -> Any:
        snapshot = self._copy_normalizer_attributes() if self._normalizers else ()
        result = self.env.step(action)
        data = self._unwrapped_env.data
        velocity = data.qvel
        if velocity.dot(velocity) > LOOKAHEAD_SQUARED_SPEED and predict_divergence(data):
            get_warning_counters(data)[:] += 1
        if snapshot and get_warning_counters(data).any():
            for owner, attributes in snapshot:
                vars(owner).update(attributes)
        return result

    def _copy_normalizer_attributes(self) -> list[tuple[object, dict[str, Any]]]:
        """Shallow copies suffice, because Gymnasium rebinds these attributes and never modifies them in place."""
        statistics = [value for wrapper in self._normalizers for value in get_running_statistics(wrapper).values()]
        return [(owner, vars(owner).copy()) for owner in (*self._normalizers, *statistics)]


def predict_divergence(data: Any) -> bool:
    """Step a copy of the `MjData` while its speed grows exponentially, and return whether MuJoCo resets that copy."""
    import mujoco

    lookahead = copy.copy(data)
    counters = get_warning_counters(lookahead)
    squared_speed = lookahead.qvel.dot(lookahead.qvel)
    for _ in range(_MAX_CHECK_COUNT):
        mujoco.mj_step(data.model, lookahead, _SUBSTEPS_PER_CHECK)
        if counters.any():
            return True
        threshold = min(squared_speed * _MIN_SQUARED_SPEED_GROWTH, _EXTREME_SQUARED_SPEED)
        squared_speed = lookahead.qvel.dot(lookahead.qvel)
        if squared_speed < threshold:
            break
    return False
