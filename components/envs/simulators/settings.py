"""The `simulator` argument of the batched MuJoCo envs."""

from collections.abc import Mapping
from typing import Any

import attrs

BACKENDS = ("mujoco", "warp")


def _validate_backend(_instance: object, _attribute: object, backend: Any) -> None:
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"'backend' of 'simulator' must be one of {', '.join(BACKENDS)}, not {backend!r}")


def _validate_count(_instance: object, attribute: attrs.Attribute, count: object) -> None:
    if count is not None and not (type(count) is int and count > 0):
        raise ValueError(f"'{attribute.name}' of 'simulator' must be a positive integer, not {count!r}")


def _validate_flag(_instance: object, attribute: attrs.Attribute, flag: object) -> None:
    if flag is not None and not isinstance(flag, bool):
        raise ValueError(f"'{attribute.name}' of 'simulator' must be true or false, not {flag!r}")


@attrs.frozen(kw_only=True)
class SimulatorSettings:
    """How a batch is simulated. None selects a default, and each backend ignores the options of the other."""

    backend: str | None = attrs.field(default=None, validator=_validate_backend)
    """By default `warp` on a GPU, and `mujoco` otherwise."""
    threads: int | None = attrs.field(default=None, validator=_validate_count)
    """The number of physics threads of `mujoco`; by default `torch.get_num_threads()`."""
    background: bool | None = attrs.field(default=None, validator=_validate_flag)
    """Whether `mujoco` steps between `step_async` and `step_wait`; by default, if the caller computes there."""
    nconmax: int | None = attrs.field(default=None, validator=_validate_count)
    """The number of contacts that `warp` allocates per env. All envs share them."""
    njmax: int | None = attrs.field(default=None, validator=_validate_count)
    """The number of constraint rows that `warp` allocates for each env."""


def parse_simulator_settings(options: Mapping[str, Any] | None) -> SimulatorSettings:
    """Return the settings of the env argument `simulator`, or raise a `ValueError` that names the invalid entry."""
    if options is None:
        return SimulatorSettings()
    names = attrs.fields_dict(SimulatorSettings)
    if not isinstance(options, Mapping):
        raise ValueError(f"'simulator' must be a mapping with any of {', '.join(names)}, not {options!r}")
    for name in options:
        if name not in names:
            raise ValueError(f"'simulator' has no option {name!r}; the options are {', '.join(names)}")
    return SimulatorSettings(**options)
