import pytest

from components.networks import BalancedScale, FixedScale
from components.schedules import LinearSchedule


@pytest.mark.parametrize(("scale_class", "option"), [(FixedScale, "std"), (BalancedScale, "length")])
@pytest.mark.parametrize("setting", [0, LinearSchedule(start=1, end=0, steps=9)], ids=["number", "schedule"])
def test_scale_rejects_zero(scale_class, option, setting):
    with pytest.raises(ValueError, match=f"'{option}' must be > 0"):
        scale_class(**{option: setting})
