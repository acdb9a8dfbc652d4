import numpy as np
import pytest
import torch
from scipy import stats
from torch import tensor

from components.distributions import Beta

ALPHA = tensor([2.0, 0.7])
BETA = tensor([3.0, 1.5])
LOW = tensor([0.0, -1.0])
HIGH = tensor([5.0, 3.0])
REFERENCE = stats.beta(ALPHA, BETA, loc=LOW, scale=HIGH - LOW)
SAMPLE_COUNT = 20_000


def test_beta_log_prob_entropy_and_mean_match_scipy():
    distribution = Beta(ALPHA, BETA, LOW, HIGH)
    assert distribution.log_prob(tensor([1.0, 2.0])).item() == pytest.approx(REFERENCE.logpdf([1, 2]).sum(), abs=1e-5)
    assert distribution.entropy().item() == pytest.approx(REFERENCE.entropy().sum(), abs=1e-5)
    assert distribution.deterministic().tolist() == pytest.approx(REFERENCE.mean())


def test_beta_log_prob_is_finite_at_bounds():
    distribution = Beta(ALPHA, BETA, LOW, HIGH)
    assert distribution.log_prob(LOW).isfinite()
    assert distribution.log_prob(HIGH).isfinite()


def test_beta_samples_match_scipy():
    samples = Beta(ALPHA.expand(SAMPLE_COUNT, -1), BETA.expand(SAMPLE_COUNT, -1), LOW, HIGH).sample()
    assert stats.kstest(samples[:, 0], stats.beta(2, 3, scale=5).cdf).pvalue > 0.01


def test_beta_kl_from_uniform_is_log_volume_minus_entropy():
    uniform = Beta(torch.ones(2), torch.ones(2), LOW, HIGH)
    expected = np.log(20) - REFERENCE.entropy().sum()
    assert Beta(ALPHA, BETA, LOW, HIGH).kl(uniform).item() == pytest.approx(expected, abs=1e-5)
