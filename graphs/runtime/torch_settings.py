"""Global torch settings under which a graph runs."""

import contextlib
from collections.abc import Iterator

from torch.distributions import Distribution


@contextlib.contextmanager
def disable_distribution_validation() -> Iterator[None]:
    """Disable argument validation in `torch.distributions`, which reads tensor values and so prevents compilation."""
    was_enabled = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(was_enabled)
