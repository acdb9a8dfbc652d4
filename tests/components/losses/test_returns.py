import torch
from torch import tensor

from components.losses import NStepReturns


def test_n_step_returns_repeat_window_reward_per_valid_step():
    window = {"valid": tensor([[True, True, False]]), "terminated": torch.zeros(1, 3, dtype=torch.bool)}
    batch = NStepReturns(gamma=0.5)(window, rewards=tensor([4.0]))
    assert batch["reward"].item() == 4 + 0.5 * 4
    assert batch["discount"].item() == 0.25
