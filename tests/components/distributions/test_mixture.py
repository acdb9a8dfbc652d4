import numpy as np
import pytest
from scipy import special, stats
from torch import tensor

from components.distributions import Mixture, Normal

WEIGHTS = np.array([0.25, 0.75])
LOGITS = tensor(WEIGHTS).log().float()
MEANS = tensor([[0.0, 0.0], [4.0, -4.0]])
STD = tensor([0.5, 1.5])
SAMPLE_COUNT = 20_000


def test_mixture_log_prob_matches_scipy():
    value = np.array([1.0, -2.0])
    expert_log_probs = [stats.multivariate_normal(mean, np.diag(STD**2)).logpdf(value) for mean in MEANS]
    log_prob = Mixture(LOGITS, Normal(MEANS, STD)).log_prob(tensor(value).float())
    assert log_prob.item() == pytest.approx(special.logsumexp(expert_log_probs, b=WEIGHTS))


def test_mixture_deterministic_value_is_weighted_mean():
    assert Mixture(LOGITS, Normal(MEANS, STD)).deterministic().tolist() == pytest.approx([3, -3])


def test_mixture_samples_experts_by_weight():
    experts = Normal(MEANS.expand(SAMPLE_COUNT, -1, -1), STD)
    samples = Mixture(LOGITS.expand(SAMPLE_COUNT, -1), experts).sample()
    is_from_second_expert = samples[:, 0] > 2
    assert is_from_second_expert.float().mean().item() == pytest.approx(0.75, abs=0.015)


def test_mixture_kl_raises_without_closed_form():
    mixture = Mixture(LOGITS, Normal(MEANS, STD))
    with pytest.raises(ValueError, match="Mixture has no closed-form KL divergence"):
        mixture.kl(mixture)
