import numpy as np
import pytest
import torch
from scipy import special, stats
from torch import tensor

from components.distributions import Bernoulli, Categorical, GumbelSoftmax

CLASS_PROBABILITIES = np.array([0.2, 0.5, 0.3])
CLASS_LOGITS = tensor(CLASS_PROBABILITIES).float().log()
BERNOULLI_PROBABILITIES = np.array([0.2, 0.9])
BERNOULLI_LOGITS = tensor(special.logit(BERNOULLI_PROBABILITIES)).float()
TEMPERATURE = 0.5
SAMPLE_COUNT = 20_000


def test_categorical_normalizes_logits():
    categorical = Categorical(CLASS_LOGITS + 7)
    assert categorical.log_prob(tensor(2)).item() == pytest.approx(np.log(0.3), abs=1e-5)
    assert categorical.entropy().item() == pytest.approx(stats.entropy(CLASS_PROBABILITIES), abs=1e-5)
    assert categorical.deterministic() == 1


def test_categorical_sample_frequencies_match_probabilities():
    samples = Categorical((CLASS_LOGITS + 7).expand(SAMPLE_COUNT, -1)).sample()
    np.testing.assert_allclose(np.bincount(samples) / SAMPLE_COUNT, CLASS_PROBABILITIES, atol=0.015)


def test_categorical_kl_handles_zero_probability():
    probabilities = [0.2, 0.8, 0.0]
    other_probabilities = [0.5, 0.25, 0.25]
    divergence = Categorical(tensor(probabilities).log()).kl(Categorical(tensor(other_probabilities).log()))
    assert divergence.item() == pytest.approx(stats.entropy(probabilities, other_probabilities))


def test_bernoulli_log_prob_entropy_and_mode_match_closed_form():
    bernoulli = Bernoulli(BERNOULLI_LOGITS)
    assert bernoulli.log_prob(tensor([True, False])).item() == pytest.approx(np.log(0.2 * 0.1))
    assert bernoulli.entropy().item() == pytest.approx(stats.bernoulli(BERNOULLI_PROBABILITIES).entropy().sum())
    assert bernoulli.deterministic().tolist() == [False, True]


def test_bernoulli_kl_from_uniform_is_entropy_deficit():
    bernoulli = Bernoulli(BERNOULLI_LOGITS)
    uniform = Bernoulli(torch.zeros(2))
    assert bernoulli.kl(uniform).item() == pytest.approx(2 * np.log(2) - bernoulli.entropy().item())


def test_bernoulli_sample_frequencies_match_probabilities():
    samples = Bernoulli(BERNOULLI_LOGITS.expand(SAMPLE_COUNT, -1)).sample()
    np.testing.assert_allclose(samples.float().mean(0), BERNOULLI_PROBABILITIES, atol=0.01)


def test_gumbel_softmax_log_prob_matches_concrete_density():
    value = np.array([0.1, 0.6, 0.3])
    numerator = 2 * TEMPERATURE**2 * np.prod(CLASS_PROBABILITIES * value ** (-TEMPERATURE - 1))
    denominator = (CLASS_PROBABILITIES * value**-TEMPERATURE).sum() ** 3
    log_prob = GumbelSoftmax(CLASS_LOGITS, TEMPERATURE).log_prob(tensor(value).float())
    assert log_prob.item() == pytest.approx(np.log(numerator / denominator), abs=1e-5)


def test_gumbel_softmax_deterministic_value_is_one_hot():
    assert GumbelSoftmax(CLASS_LOGITS, TEMPERATURE).deterministic().tolist() == [0, 1, 0]


def test_gumbel_softmax_samples_match_probabilities_and_are_differentiable():
    logits = CLASS_LOGITS.clone().requires_grad_()
    samples = GumbelSoftmax(logits.expand(SAMPLE_COUNT, -1), TEMPERATURE).sample()
    np.testing.assert_allclose(np.bincount(samples.argmax(1)) / SAMPLE_COUNT, CLASS_PROBABILITIES, atol=0.015)
    (gradient,) = torch.autograd.grad(samples[:, 0].mean(), logits)
    assert gradient[0] > 0.1
