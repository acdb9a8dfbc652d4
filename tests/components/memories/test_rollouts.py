import numpy as np
import pytest

from components.memories import Rollout
from tests.components.memories.helpers import array_library  # noqa: F401


@pytest.fixture
def rollout():
    """Four steps of two envs. Env 0 is truncated at step 0; step 2 of env 1 is truncated and discarded."""
    rollout = Rollout(capacity=8, batch_size=7, epochs=3)
    for step in range(4):
        truncated = np.array([step == 0, step == 2])
        discard = np.array([False, step == 2])
        rollout.add(x=np.array([step, 10 + step]), truncated=truncated, discard=discard)
    return rollout


def test_rollout_marks_steps_without_successor_as_last(rollout):
    assert rollout.steps()["last"].int().tolist() == [[1, 0, 0, 1], [0, 1, 1, 1]]


def test_rollout_marks_discarded_steps(rollout):
    assert rollout.steps()["discard"].int().tolist() == [[0, 0, 0, 0], [0, 0, 1, 0]]


def test_rollout_samples_each_valid_step_once_per_epoch(rollout):
    rollout.deal(y={"nested": 2 * rollout.steps()["x"]})
    first_epoch = rollout.draw()["y"]["nested"].tolist()
    second_epoch = rollout.draw()["y"]["nested"].tolist()
    assert sorted(first_epoch) == [0, 2, 4, 6, 20, 22, 26]
    assert sorted(second_epoch) == sorted(first_epoch)
    assert second_epoch != first_epoch


def test_rollout_counts_updates_for_all_epochs(rollout):
    assert rollout.updates == 6


def test_rollout_rejects_draw_before_deal(rollout):
    with pytest.raises(ValueError, match="must call `deal`"):
        rollout.draw()
