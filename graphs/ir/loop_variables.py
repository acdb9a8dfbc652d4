"""The variables that the training loop defines for events."""

from graphs.spec.settings import ClockSettings

NUM_ENVS = "slots"
"""The variable that holds the number of parallel envs."""

_ALWAYS_VISIBLE = ("step", NUM_ENVS, "training", "explore")
_BEFORE_ENV_STEP = ("obs", "info", "first")
_AFTER_ENV_STEP = (*_BEFORE_ENV_STEP, "action", "reward", "next_obs", "terminated", "truncated", "done", "discard")

PER_ENV = frozenset(_AFTER_ENV_STEP)
"""The variables whose leaves are `[num_envs, ...]`."""

ALL = frozenset((*_ALWAYS_VISIBLE, *_AFTER_ENV_STEP))

INJECTED = frozenset((*_ALWAYS_VISIBLE, "first", "terminated", "truncated", "discard"))
"""The variables that are passed to a keyword-only parameter of the same name, unless the step passes one."""

IMPLIED_MASKS = {"episode_start": "first", "episode_end": "done"}
"""Maps a trigger to the mask of the envs for which its events run."""


def get_visible_variables(trigger: str | ClockSettings) -> tuple[str, ...]:
    """Return the loop variables that an event with this `trigger` may read."""
    if trigger in ("episode_start", "act"):
        return (*_ALWAYS_VISIBLE, *_BEFORE_ENV_STEP)
    if trigger in ("step", "episode_end"):
        return (*_ALWAYS_VISIBLE, *_AFTER_ENV_STEP)
    return _ALWAYS_VISIBLE
