import numpy as np
import pytest
import torch
from torch import tensor

from components.networks import BalancedScale, FixedScale, LinearDynamics, MixtureDynamics, RunningScale
from components.optimizers import Adam
from components.spaces import sample
from tests.components.skill_models import CONTINUOUS_SKILLS, PLANE, make_linear_dynamics


@pytest.mark.parametrize(
    ("scale", "expected_variances"),
    [(RunningScale(), [1, 1]), (FixedScale(std=0.5), [0.25, 0.25]), (BalancedScale(length=0.5), [0.5 * 3, 0.5 * 0.3])],
    ids=["running", "fixed", "balanced"],
)
def test_dynamics_scale_sets_covariance(scale, expected_variances):
    # A uniform skill has variance 1/3, so the predictions have standard deviations of 3 and 0.3.
    model = make_linear_dynamics(np.diag([3, 0.3]).astype(np.float32) * 3**0.5, scale=scale)
    model.rescale(torch.zeros(1, 2))
    log_probs = model.log_prob(torch.zeros(3, 2), torch.zeros(3, 2), tensor([[0.0, 0], [1, 0], [0, 1]]))
    # At distance 1 from the mean, a Gaussian's log-density is lower by 0.5 / variance.
    variances = 0.5 / (log_probs[0] - log_probs[1:])
    np.testing.assert_allclose(variances, expected_variances, rtol=0.06)


@pytest.mark.parametrize("predicts", ["move", "next_state"])
@pytest.mark.parametrize(
    ("model_class", "options"), [(LinearDynamics, {}), (MixtureDynamics, {"hidden": [32], "experts": 2})]
)
def test_dynamics_learn_change_from_state_and_skill(model_class, options, predicts):
    model = model_class(state=PLANE, skill=CONTINUOUS_SKILLS, predicts=predicts, steps=5, **options)
    optimizer = Adam(of=model, lr=0.01)
    for _ in range(400):
        state = 3 + torch.randn(128, 2)
        skill = sample(CONTINUOUS_SKILLS, 128)
        state_change = 0.3 * skill - 0.1 * state.flip(1)
        model.observe(state, state_change)
        model.rescale(state)
        optimizer.minimize(-model.log_prob(state, skill, state_change).mean())
    assert (model.mean_move(state, skill) - state_change).abs().mean() < 0.02


def test_dynamics_ignore_hidden_dimensions():
    model = MixtureDynamics(state=PLANE, skill=CONTINUOUS_SKILLS, hide=[0], hidden=[8])
    baseline, hidden_changed, visible_changed = model.mean_move(tensor([[0.0, 0], [5, 0], [0, 5]]), torch.zeros(3, 2))
    assert torch.equal(baseline, hidden_changed)
    assert not torch.equal(baseline, visible_changed)
