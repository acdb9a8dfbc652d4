import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

from components.exploration import SkillPrior
from tests.components.skill_models import CONTINUOUS_SKILLS


def test_skill_prior_relabels_fraction_with_uniform_samples():
    skills = SkillPrior(space=CONTINUOUS_SKILLS).relabel(torch.zeros(10_000, 2), 0.3)
    assert skills.any(1).float().mean().item() == pytest.approx(0.3, abs=0.015)
    assert stats.kstest(skills[skills != 0], stats.uniform(-1, 2).cdf).pvalue > 0.01


def test_unit_skill_prior_is_uniform_on_circle():
    x, y = SkillPrior(space=CONTINUOUS_SKILLS, unit=True).relabel(torch.zeros(4000, 2), 1).numpy().T
    np.testing.assert_allclose(np.hypot(x, y), 1, atol=1e-6)
    assert stats.kstest(np.arctan2(y, x), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.05


def test_unit_skill_prior_projects_to_unit_length():
    (skill,) = SkillPrior(space=CONTINUOUS_SKILLS, unit=True).project(torch.tensor([[0.3, 0.4]]))
    assert skill.tolist() == pytest.approx([0.6, 0.8])


def test_unit_skill_prior_rejects_space_that_excludes_sphere():
    with pytest.raises(ValueError, match="from -1 to 1"):
        SkillPrior(space=spaces.Box(0, 1, (2,)), unit=True)
