import pytest

from components.spaces import SPACE_TYPES


@pytest.mark.parametrize(
    ("dtype", "expected_low", "expected_high"), [("bool", False, True), ("uint8", 0, 255), ("int64", -(2**63), 2**62)]
)
def test_box_constructor_clips_default_bounds_to_dtype(dtype, expected_low, expected_high):
    space = SPACE_TYPES["Box"](shape=[], dtype=dtype)
    assert space.low.item() == expected_low
    assert space.high.item() == expected_high
