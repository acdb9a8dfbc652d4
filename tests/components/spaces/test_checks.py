import numpy as np
import pytest
from gymnasium import spaces

from components.spaces import UnboundedSpaceError, get_bounds


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max])
def test_get_bounds_rejects_infinite_or_huge_bound(bound):
    with pytest.raises(UnboundedSpaceError):
        get_bounds(spaces.Box(-bound, bound, (2,)))
