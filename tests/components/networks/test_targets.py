import pytest
import torch
from torch import nn

from components.introspection import collect_named_tensors
from components.networks import TargetNetwork


@pytest.mark.parametrize(
    ("tau", "every", "expected"),
    [pytest.param(0.25, 1, [2, 3.5], id="polyak"), pytest.param(1.0, 2, [0, 8], id="periodic_hard")],
)
def test_target_network_update_follows_online_network(tau, every, expected):
    network = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(network.weight)
    target = TargetNetwork(of=network, tau=tau, every=every)
    nn.init.constant_(network.weight, 8)
    for expected_output in expected:
        target.update()
        assert target(torch.ones(1)).item() == expected_output


def test_target_network_output_has_no_gradient():
    target = TargetNetwork(of=nn.Linear(1, 1))
    target.update()
    assert not target(torch.ones(1)).requires_grad


def test_target_network_does_not_duplicate_online_checkpoint_keys():
    network = nn.Linear(1, 1, bias=False)
    named_tensors = collect_named_tensors({"net": network, "target": TargetNetwork(of=network)})
    assert sorted(named_tensors) == ["net.weight", "target.calls", "target.copy.weight"]


def test_target_network_copy_stays_in_eval_mode():
    target = TargetNetwork(of=nn.Dropout())
    assert not target.copy.training
    target.train()
    assert target.of.training
    assert not target.copy.training
