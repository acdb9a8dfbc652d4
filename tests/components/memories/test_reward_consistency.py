import numpy as np
import pytest

from components.memories.reward_consistency import require_consistent_rewards

NOISE = np.random.default_rng(0).normal(size=1000)
SPARSE = (np.arange(1000) % 100 == 0).astype(float)
DENSE = np.linspace(-1, 1, 1000)


@pytest.mark.parametrize(
    ("stored", "computed"),
    [(SPARSE + 1, SPARSE), (10 * SPARSE, SPARSE), (4 * DENSE, DENSE), (SPARSE + NOISE + 1, SPARSE)],
    ids=["shifted", "sparse_scaled", "zero_mean_scaled", "noisy_shifted"],
)
def test_reward_consistency_rejects_systematic_difference(stored, computed):
    with pytest.raises(ValueError, match="differ from the env's compute_reward"):
        require_consistent_rewards(stored, computed)


@pytest.mark.parametrize(
    ("stored", "computed"),
    [(SPARSE + NOISE, SPARSE), (np.float32(1e6 * DENSE), 1e6 * DENSE), (np.r_[0, SPARSE[1:]], SPARSE)],
    ids=["noisy", "float32", "rounded_at_threshold"],
)
def test_reward_consistency_accepts_noise_and_rounding(stored, computed):
    require_consistent_rewards(stored, computed)
