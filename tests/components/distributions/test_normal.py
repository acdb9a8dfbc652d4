import numpy as np
import pytest
import torch
from scipy import integrate, stats
from torch import tensor

from components.distributions import MultivariateNormal, Normal, SquashedNormal

MEAN = tensor([0.3, -1.0])
STD = tensor([0.5, 1.5])
LOW = tensor([0.0, -1.0])
HIGH = tensor([5.0, 3.0])
SCALE_TRIL = tensor([[1.0, 0.0], [0.8, 0.5]])
SAMPLE_COUNT = 20_000


def test_normal_log_prob_and_entropy_match_scipy():
    normal = Normal(MEAN, STD)
    reference = stats.norm(MEAN, STD)
    assert normal.log_prob(tensor([1.0, 2.0])).item() == pytest.approx(reference.logpdf([1, 2]).sum())
    assert normal.entropy().item() == pytest.approx(reference.entropy().sum())


def test_normal_samples_match_scipy():
    samples, log_prob = Normal(MEAN.expand(SAMPLE_COUNT, -1), STD).sample_with_log_prob()
    np.testing.assert_allclose(log_prob, stats.norm(MEAN, STD).logpdf(samples).sum(1), atol=1e-4)
    assert stats.kstest(samples[:, 1], stats.norm(-1, 1.5).cdf).pvalue > 0.01


def test_normal_kl_matches_closed_form():
    standard_normal = Normal(torch.zeros(2), torch.ones(2))
    other = Normal(torch.ones(2), 2 * torch.ones(2))
    # Each of the two dimensions contributes log(2 / 1) + (1 + 1) / (2 * 4) - 1 / 2.
    assert standard_normal.kl(other).item() == pytest.approx(2 * (np.log(2) - 0.25))


def test_squashed_normal_kl_equals_unsquashed_kl():
    normal = Normal(torch.zeros(2), torch.ones(2))
    other = Normal(torch.ones(2), 2 * torch.ones(2))
    assert SquashedNormal(normal, LOW, HIGH).kl(SquashedNormal(other, LOW, HIGH)) == normal.kl(other)


def test_squashed_normal_log_prob_includes_tanh_and_range_jacobians():
    pre_tanh = np.array([0.2, -0.7])
    center = np.array([2.5, 1.0])
    half_range = np.array([2.5, 2.0])
    log_jacobian = np.log(1 - np.tanh(pre_tanh) ** 2) + np.log(half_range)
    expected = (stats.norm(MEAN, STD).logpdf(pre_tanh) - log_jacobian).sum()
    action = tensor(center + half_range * np.tanh(pre_tanh), dtype=torch.float32)
    assert SquashedNormal(Normal(MEAN, STD), LOW, HIGH).log_prob(action).item() == pytest.approx(expected, abs=1e-5)


def test_squashed_normal_density_integrates_to_one():
    squashed = SquashedNormal(Normal(MEAN[:1], STD[:1]), 0.0, 5.0)
    integral, _ = integrate.quad(lambda value: squashed.log_prob(tensor([value])).exp().item(), 0, 5)
    assert integral == pytest.approx(1, abs=1e-4)


def test_squashed_normal_samples_are_in_range_and_match_log_prob():
    squashed = SquashedNormal(Normal(MEAN.expand(100, -1), STD / 2), LOW, HIGH)
    samples, log_prob = squashed.sample_with_log_prob()
    assert (samples > LOW).all()
    assert (samples < HIGH).all()
    torch.testing.assert_close(log_prob, squashed.log_prob(samples), atol=1e-3, rtol=0)


def test_squashed_normal_log_prob_and_gradient_are_finite_when_saturated():
    mean = tensor([50.0], requires_grad=True)
    _, log_prob = SquashedNormal(Normal(mean, tensor([1e-9]))).sample_with_log_prob()
    assert log_prob.isfinite()
    (gradient,) = torch.autograd.grad(log_prob, mean)
    assert gradient.item() == pytest.approx(2)


def test_squashed_normal_log_prob_is_finite_at_bounds():
    assert SquashedNormal(Normal(MEAN, STD)).log_prob(tensor([1.0, -1.0])).isfinite()


def test_squashed_normal_entropy_raises_without_closed_form():
    with pytest.raises(ValueError, match="SquashedNormal has no closed-form entropy"):
        SquashedNormal(Normal(MEAN, STD)).entropy()


def test_multivariate_normal_log_prob_and_entropy_match_scipy():
    normal = MultivariateNormal(MEAN, SCALE_TRIL)
    reference = stats.multivariate_normal(MEAN, SCALE_TRIL @ SCALE_TRIL.T)
    assert normal.log_prob(tensor([1.0, 0.0])).item() == pytest.approx(reference.logpdf([1, 0]))
    assert normal.entropy().item() == pytest.approx(reference.entropy())


def test_multivariate_normal_samples_have_expected_covariance():
    samples = MultivariateNormal(MEAN.expand(SAMPLE_COUNT, -1), SCALE_TRIL).sample()
    np.testing.assert_allclose(np.cov(samples.T), SCALE_TRIL @ SCALE_TRIL.T, atol=0.04)


def test_multivariate_normal_kl_matches_closed_form():
    standard_normal = MultivariateNormal(torch.zeros(2), torch.eye(2))
    # (trace + |mean|² - dimension count - log determinant) / 2
    expected = (1.89 + 1.09 - 2 - np.log(0.25)) / 2
    assert MultivariateNormal(MEAN, SCALE_TRIL).kl(standard_normal).item() == pytest.approx(expected)
