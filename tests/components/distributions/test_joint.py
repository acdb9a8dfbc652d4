import pytest
import torch
from torch import tensor

from components.distributions import Bernoulli, Categorical, Joint, Normal

NORMAL = Normal(tensor([0.3, -1.0]), tensor([0.5, 1.5]))
CATEGORICAL = Categorical(tensor([0.0, 1.0]))
BERNOULLI = Bernoulli(tensor([2.0]))
JOINT = Joint({"force": NORMAL, "switches": (CATEGORICAL, BERNOULLI)})


def test_joint_log_prob_sums_over_parts():
    sample, log_prob = JOINT.sample_with_log_prob()
    class_index, bits = sample["switches"]
    expected = NORMAL.log_prob(sample["force"]) + CATEGORICAL.log_prob(class_index) + BERNOULLI.log_prob(bits)
    assert log_prob.item() == pytest.approx(expected.item())
    assert JOINT.log_prob(sample).item() == pytest.approx(expected.item())


def test_joint_entropy_sums_over_parts():
    expected = NORMAL.entropy() + CATEGORICAL.entropy() + BERNOULLI.entropy()
    assert JOINT.entropy().item() == pytest.approx(expected.item())


def test_joint_kl_sums_over_parts():
    uniform = Categorical(torch.zeros(2))
    assert JOINT.kl(Joint({"force": NORMAL, "switches": (uniform, BERNOULLI)})) == CATEGORICAL.kl(uniform)
    shifted = Normal(NORMAL.mean + 1, NORMAL.std)
    divergence = JOINT.kl(Joint({"force": shifted, "switches": (uniform, BERNOULLI)}))
    assert divergence.item() == pytest.approx((NORMAL.kl(shifted) + CATEGORICAL.kl(uniform)).item())


def test_joint_deterministic_value_has_structure_of_parts():
    value = JOINT.deterministic()
    assert torch.equal(value["force"], NORMAL.mean)
    assert value["switches"][0] == 1
    assert value["switches"][1].tolist() == [True]


def test_joint_samples_repeated_part_independently():
    joint = Joint((NORMAL, NORMAL))
    sample, log_prob = joint.sample_with_log_prob()
    assert not torch.equal(sample[0], sample[1])
    torch.testing.assert_close(log_prob, joint.log_prob(sample))
