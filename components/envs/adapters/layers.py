"""The layers of a wrapped env, and the base class of the wrappers that Skillwire adds around them."""

import copy
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import gymnasium
import numpy as np
from gymnasium.vector import VectorWrapper


@runtime_checkable
class Batchable(Protocol):
    """The class of a wrapper of single envs that also has a batched form."""

    batched: Callable[..., Any]
    """Takes a `BatchedEnv` and the wrapper's options, and returns a `BatchedEnv`."""


class TransparentLayer:
    """A layer around `env` that has no state to save, so `list_layers` omits it."""

    env: Any


class TransparentWrapper(TransparentLayer, gymnasium.Wrapper):
    """A transparent layer that forwards public attributes."""

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.env, name)


def list_layers(env: Any) -> list[Any]:
    """Return the wrappers of `env`, a single or a vector env, outermost first, and then the unwrapped env."""
    layers = [env]
    while isinstance(layers[-1], gymnasium.Wrapper | VectorWrapper | TransparentLayer):
        layers.append(layers[-1].env)
    return [layer for layer in layers if not isinstance(layer, TransparentLayer)]


def seed_spaces(env: Any, seed: int) -> None:
    """Replace every space that is an attribute of a layer of `env` by a copy that is seeded from `seed`.

    `Env.reset` seeds no space, and a space that is a class attribute would share its RNG with the other envs.
    """
    seed_sequence = np.random.SeedSequence(seed)
    for layer in list_layers(env):
        owners = (*reversed(type(layer).__mro__), layer)
        attributes = {name: value for owner in owners for name, value in vars(owner).items()}
        for name in sorted(attributes):
            if isinstance(attributes[name], gymnasium.Space):
                space = copy.deepcopy(attributes[name])
                space.seed(int(seed_sequence.spawn(1)[0].generate_state(1)[0]))
                vars(layer)[name] = space
