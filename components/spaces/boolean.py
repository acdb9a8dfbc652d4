"""A scalar boolean space, which Gymnasium lacks."""

from typing import Any

import numpy as np
from gymnasium import Space


class Boolean(Space[np.bool_]):
    """The space of a single boolean. Its shape is `()`."""

    def __init__(self) -> None:
        super().__init__(shape=(), dtype=np.bool_)

    def sample(self, mask: Any = None, probability: Any = None) -> np.bool_:
        """Sample a boolean uniformly. `mask` and `probability` are ignored."""
        return np.bool_(self.np_random.integers(2))

    def contains(self, x: Any) -> bool:
        """Return whether `x` is a scalar with a boolean dtype."""
        return np.shape(x) == () and np.asarray(x).dtype == np.bool_

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Boolean)

    def __repr__(self) -> str:
        return "Boolean()"
