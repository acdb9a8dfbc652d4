import pytest
from torch import nn, tensor

from components.networks import TargetNetwork
from components.optimizers import Adam
from components.schedules import ConstantSchedule, ExponentialSchedule, LinearSchedule, PolynomialSchedule, Schedule


@pytest.mark.parametrize(
    ("schedule", "steps", "expected"),
    [
        (ConstantSchedule(value=3.0), [0, 10, 15, 99], [3, 3, 3, 3]),
        (LinearSchedule(start=9.0, end=1.0, steps=10, after=10), [0, 10, 15, 99], [9, 9, 5, 1]),
        (LinearSchedule(start=1.0, end=0.2, steps=100, after=50), [0, 100, 150, 999], [1, 0.6, 0.2, 0.2]),
        (PolynomialSchedule(start=9.0, end=1.0, steps=10, after=10), [0, 10, 15, 99], [9, 9, 3, 1]),
        (ExponentialSchedule(start=16.0, end=1.0, steps=10, after=10), [0, 10, 15, 99], [16, 16, 4, 1]),
    ],
)
def test_schedule_returns_value_at_step(schedule, steps, expected):
    assert [schedule(tensor(step)).item() for step in steps] == pytest.approx(expected)


def test_exponential_schedule_rejects_zero_endpoint():
    with pytest.raises(ValueError, match="must be nonzero and have the same sign"):
        ExponentialSchedule(start=1.0, end=0.0, steps=10)


@pytest.mark.parametrize("lr", [-1.0, ConstantSchedule(value=-1.0), LinearSchedule(start=1.0, end=-1.0, steps=10)])
def test_non_negative_setting_rejects_negative_extreme(lr):
    with pytest.raises(ValueError, match="'lr' must be >= 0"):
        Adam(of=nn.Linear(1, 1), lr=lr)


def test_fraction_setting_rejects_extreme_above_one():
    with pytest.raises(ValueError, match="'tau' must be <= 1"):
        TargetNetwork(of=nn.Linear(1, 1), tau=LinearSchedule(start=2.0, end=0.5, steps=10))


def test_fraction_setting_accepts_schedule_without_declared_extremes():
    class InverseSchedule(Schedule):
        def forward(self, step):
            return 1 / (1 + step)

    schedule = InverseSchedule()
    assert TargetNetwork(of=nn.Linear(1, 1), tau=schedule).tau is schedule
