import pytest
from torch import nn, tensor

from components.optimizers import SGD, Adam
from components.schedules import LinearSchedule


def test_minimize_sums_losses_and_updates_only_registered_parameters():
    trained = nn.Parameter(tensor(1.0))
    untrained = nn.Parameter(tensor(3.0))
    optimizer = SGD(of=trained, lr=LinearSchedule(start=1.0, end=0.0, steps=10))
    # The gradient is 3 + 1 + 0, and the learning rate at step 5 is 0.5.
    optimizer.minimize(trained * untrained, trained, 0, step=tensor(5))
    assert trained.item() == -1
    assert untrained.item() == 3
    assert untrained.grad is None


def test_minimize_rejects_loss_independent_of_parameters():
    optimizer = Adam(of=nn.Linear(1, 1))
    unrelated_loss = nn.Linear(1, 1).weight.sum()
    with pytest.raises(ValueError, match="does not depend on any parameter"):
        optimizer.minimize(unrelated_loss)


def test_minimize_rejects_non_scalar_loss():
    network = nn.Linear(1, 1)
    with pytest.raises(ValueError, match=r"must be a scalar tensor, got Tensor of shape \[1, 1\]"):
        Adam(of=network).minimize(network.weight)


def test_optimizer_rejects_component_without_parameters():
    with pytest.raises(ValueError, match="'of' has no trainable parameters"):
        Adam(of=nn.ReLU())
