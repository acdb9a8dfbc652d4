"""Elementwise functions of NumPy and torch, for Python numbers.

An env's dynamics take the array library as the argument `xp`. The single env passes this module, because a NumPy call
costs more than its whole step.
"""

import builtins
import math

round = builtins.round  # All three libraries round a half to the even integer.


def clip(value: float, low: float, high: float) -> float:
    """Return the number in [`low`, `high`] that is closest to `value`."""
    return max(low, min(high, value))


def sign(value: float) -> float:
    """Return -1 for a negative `value`, 1 for a positive one, and 0 for 0."""
    return math.copysign(1.0, value) if value else 0.0


def where[T](condition: bool, if_true: T, if_false: T) -> T:
    """Return `if_true` if `condition` holds, and `if_false` otherwise."""
    return if_true if condition else if_false
