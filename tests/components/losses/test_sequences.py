import pytest
import torch
from torch import tensor

from components.losses import SequenceReturns


def make_window(terminated=False):
    """Return a window of three valid steps and one step of padding."""
    return {
        "valid": tensor([[True, True, True, False]]),
        "reward": tensor([[1.0, 2.0, 4.0, 4.0]]),
        "terminated": tensor([[False, False, terminated, terminated]]),
        "action": torch.zeros(1, 4),
        "weight": tensor([0.75]),
    }


@pytest.mark.parametrize(("terminated", "expected_discounts"), [(False, [0.25, 0.25, 0.5]), (True, [0.25, 0, 0])])
def test_sequence_returns_compute_n_step_transition_per_step(terminated, expected_discounts):
    features = torch.arange(5.0).reshape(1, 5, 1)
    batch = SequenceReturns(gamma=0.5, n_step=2)(make_window(terminated), features)
    assert batch["reward"][:3].tolist() == [2, 4, 4]
    assert batch["discount"][:3].tolist() == expected_discounts
    assert batch["obs"].ravel().tolist() == [0, 1, 2, 0]
    assert batch["next_obs"][:3].ravel().tolist() == [2, 3, 3]
    assert batch["weight"].tolist() == [1, 1, 1, 0]


def test_sequence_priority_mixes_maximum_and_mean_of_valid_errors():
    priority = SequenceReturns().priority(make_window(), td_error=tensor([1.0, 1.0, 4.0, 99.0]))
    assert priority.item() == pytest.approx(0.9 * 4 + 0.1 * 2)
