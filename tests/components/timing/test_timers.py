from torch import tensor

from components.timing import Timer


def test_timer_tracks_period_per_env():
    age, is_due = Timer(period=3)(tensor([0, 1, 3, 5]))
    assert age.tolist() == [1, 2, 4, 6]
    assert is_due.tolist() == [True, False, True, False]


def test_timer_without_period_triggers_only_at_age_zero():
    _, is_due = Timer()(tensor([0, 3]))
    assert is_due.tolist() == [True, False]
