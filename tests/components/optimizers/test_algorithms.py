import copy

import pytest
import torch
from torch import nn

from components.optimizers import SGD, Adam, AdamW, RMSprop


@pytest.mark.parametrize("max_grad_norm", [None, 0.1])
@pytest.mark.parametrize(
    ("optimizer_class", "reference_class", "options"),
    [
        (Adam, torch.optim.Adam, {}),
        (Adam, torch.optim.Adam, {"weight_decay": 0.1, "betas": (0.5, 0.9), "eps": 1e-3}),
        (AdamW, torch.optim.AdamW, {}),
        (AdamW, torch.optim.AdamW, {"weight_decay": 0.5}),
        (RMSprop, torch.optim.RMSprop, {"weight_decay": 0.1}),
        (SGD, torch.optim.SGD, {}),
        (SGD, torch.optim.SGD, {"momentum": 0.9, "weight_decay": 0.1}),
    ],
)
def test_optimizer_matches_torch_optim(optimizer_class, reference_class, options, max_grad_norm):
    network = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    reference_network = copy.deepcopy(network)
    optimizer = optimizer_class(of=network, lr=0.01, max_grad_norm=max_grad_norm, **options)
    reference_optimizer = reference_class(reference_network.parameters(), lr=0.01, **options)
    for inputs in torch.randn(20, 8, 3):
        optimizer.minimize(network(inputs).square().mean())
        reference_optimizer.zero_grad()
        reference_network(inputs).square().mean().backward()
        nn.utils.clip_grad_norm_(reference_network.parameters(), max_grad_norm or float("inf"))
        reference_optimizer.step()
    torch.testing.assert_close(network.state_dict(), reference_network.state_dict())
