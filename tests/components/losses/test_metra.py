import pytest
import torch
from torch import tensor

from components.losses import DirectionLoss, StepConstraint
from tests.components.skill_models import make_linear_embedding

# Mean squares of 2.5 and 0.125 give margins of -1.5 and 0.875. `slack` limits the second to 0.001.
VIOLATING_STEPS = tensor([[1.0, 2.0], [0.5, 0.0]])
MEAN_MARGIN = (-1.5 + 0.001) / 2


def test_direction_loss_divides_projection_by_full_window_length():
    loss_function = DirectionLoss(model=make_linear_embedding([[2, 0], [0, 1]]))
    loss = loss_function(move=tensor([[6.0, 1.0]]), skill=tensor([[0.6, 0.8]]), valid=tensor([[True, True, False]]))
    assert loss.item() == pytest.approx(-4.4 / 3)


def test_step_constraint_penalizes_mean_square_with_detached_dual():
    penalty, _, dual_variable = StepConstraint(initial=30, slack=0.001)(VIOLATING_STEPS)
    assert penalty.item() == pytest.approx(-30 * MEAN_MARGIN)
    assert dual_variable.item() == pytest.approx(30)
    assert not penalty.requires_grad


@pytest.mark.parametrize(
    ("steps", "expected_gradient"),
    [(VIOLATING_STEPS, MEAN_MARGIN), (torch.zeros(1, 2), 0.001)],
    ids=["violated", "satisfied"],
)
def test_step_constraint_dual_gradient_is_mean_margin(steps, expected_gradient):
    constraint = StepConstraint(initial=30, slack=0.001)
    _, dual_loss, _ = constraint(steps)
    (gradient,) = torch.autograd.grad(dual_loss, constraint.log_value)
    assert gradient.item() == pytest.approx(expected_gradient)
