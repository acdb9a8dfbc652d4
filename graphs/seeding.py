"""The global random number generators of torch, NumPy and Python."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any, NotRequired, TypedDict

import numpy as np
import torch

TRAINING_STREAM = 0
ENV_STREAM = 1
EVALUATION_STREAM = 2
"""Each follows the run's seed in a key, to give independent random numbers."""

SETUP_SEED_KEY = (0, 7)
"""Seeds imports and dry runs. It is no training graph's key: `SeedSequence` pads with zeros, so `(0,)` is seed 0's."""


class GlobalRngState(TypedDict):
    torch: torch.Tensor
    numpy: Any
    python: Any
    cuda: NotRequired[list[torch.Tensor]]
    """The state of each GPU's generator, if this process uses CUDA."""


def get_global_rng_state() -> GlobalRngState:
    """Return the state of all generators."""
    state: GlobalRngState = {
        "torch": torch.get_rng_state(),
        "numpy": np.random.get_state(legacy=False),
        "python": random.getstate(),
    }
    if generators := _get_cuda_generators():
        state["cuda"] = [generator.get_state() for generator in generators]
    return state


def set_global_rng_state(state: GlobalRngState) -> None:
    """Restore the result of `get_global_rng_state`, except for the GPUs that it or this process lacks."""
    torch.set_rng_state(state["torch"])
    np.random.set_state(state["numpy"])
    random.setstate(state["python"])
    for generator, generator_state in zip(_get_cuda_generators(), state.get("cuda", ()), strict=False):
        generator.set_state(generator_state)


@contextlib.contextmanager
def fork_seeded_rng(*key: int) -> Iterator[None]:
    """Seed all generators from `key`, and restore their previous state on exit."""
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    previous_state = get_global_rng_state()
    for generator in (torch.default_generator, *_get_cuda_generators()):
        generator.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        set_global_rng_state(previous_state)


def _get_cuda_generators() -> tuple[torch.Generator, ...]:
    """Return the default generator of each GPU, or none unless CUDA is initialized in this process."""
    return torch.cuda.default_generators if torch.cuda.is_initialized() else ()
