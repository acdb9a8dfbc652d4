"""The running statistics of Gymnasium's `NormalizeObservation` and `NormalizeReward`, and of wrappers like them."""

from typing import Any, Protocol, runtime_checkable

import gymnasium
from gymnasium.wrappers.utils import RunningMeanStd

from components.envs.adapters.layers import list_layers


@runtime_checkable
class Freezable(Protocol):
    """A wrapper with Gymnasium's switch for updating its statistics."""

    update_running_mean: bool


class _FrozenMeanStd(RunningMeanStd):
    def update_from_moments(self, *_moments: Any, **_named_moments: Any) -> None:
        """Leave the statistics unchanged."""


def get_running_statistics(layer: gymnasium.Env) -> dict[str, RunningMeanStd]:
    """Return the attributes of `layer` that are a `RunningMeanStd`, by name."""
    return {name: value for name, value in vars(layer).items() if isinstance(value, RunningMeanStd)}


def freeze_statistics(env: gymnasium.Env) -> None:
    """Stop the wrappers of `env` from updating their statistics."""
    for wrapper in list_layers(env)[:-1]:
        if isinstance(wrapper, Freezable):
            wrapper.update_running_mean = False
            continue
        for statistics in get_running_statistics(wrapper).values():
            if type(statistics) is RunningMeanStd:
                statistics.__class__ = _FrozenMeanStd
