"""Selects which of torch's interfaces the compiler may use.

The portable tier uses only documented interfaces. The tuned tier also uses private ones, and so runs only on the
platform and the torch versions on which it was tested.
"""

import contextlib
import os
import sys
from collections.abc import Collection, Iterator
from typing import Literal

import torch

from graphs.errors import RunError

type Tier = Literal["tuned", "portable"]

TIER_VARIABLE = "SKILLWIRE_TIER"
TUNED_TORCH_VERSIONS = ("2.11", "2.16")


def get_torch_version() -> str:
    """Return the major and minor version of the installed torch, such as "2.16"."""
    return ".".join(torch.__version__.split(".")[:2])


def is_tuned_tier_supported() -> bool:
    """Return whether the tuned tier was tested on this platform and torch version."""
    return sys.platform == "linux" and get_torch_version() in TUNED_TORCH_VERSIONS


def get_tier() -> Tier:
    """Return the tier in use: the tuned one where it is supported, unless `$SKILLWIRE_TIER` is "portable"."""
    requested_tier = os.environ.get(TIER_VARIABLE) or "tuned"
    if requested_tier not in ("tuned", "portable"):
        raise RunError(f"{TIER_VARIABLE} is {requested_tier!r}; set it to 'tuned' or 'portable', or unset it")
    return "tuned" if requested_tier == "tuned" and is_tuned_tier_supported() else "portable"


def is_tuned_on(torch_versions: Collection[str]) -> bool:
    """Return whether the tuned tier is in use, and the installed torch has one of `torch_versions`."""
    return get_tier() == "tuned" and get_torch_version() in torch_versions


@contextlib.contextmanager
def use_tier(tier: Tier) -> Iterator[None]:
    """Request `tier` until exit, in this process and in the subprocesses that it starts."""
    previous_value = os.environ.get(TIER_VARIABLE)
    os.environ[TIER_VARIABLE] = tier
    try:
        yield
    finally:
        if previous_value is None:
            del os.environ[TIER_VARIABLE]
        else:
            os.environ[TIER_VARIABLE] = previous_value
