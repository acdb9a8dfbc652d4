"""Stores a computed value that is broadcast, instead of recomputing it for each element that uses it.

Without this patch, a learning rate schedule, for example, is evaluated again for every element of every parameter.
On Zen 3, a 64-wide SAC update with a constant learning rate takes 170 µs instead of 175 µs.
"""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

_MIN_USERS = 16


def realize_broadcast_values() -> AbstractContextManager[object]:
    """Return a context in which Inductor gives a buffer to each pointwise result with at least `_MIN_USERS` uses."""
    from torch._inductor import ir

    original = ir.StorageBox.should_realize_on_reuse

    def should_realize_on_reuse(box: Any, users: int, **options: bool) -> bool:
        is_computed = isinstance(box.data, ir.Pointwise) and box.num_reads() > 0
        if is_computed and users >= _MIN_USERS:
            return True
        return original(box, users, **options)

    return mock.patch.object(ir.StorageBox, "should_realize_on_reuse", should_realize_on_reuse)
