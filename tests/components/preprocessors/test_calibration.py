import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.introspection import collect_named_tensors
from components.preprocessors import ObservationScaler, RewardScaler
from components.preprocessors.calibration import get_identity_statistics
from components.serialization.restoration import load_weights

VECTOR = spaces.Box(-np.inf, np.inf, (2,))
UNIT_BATCH = tensor([[-1.0, 1.0], [0.5, 0.0], [1.0, -1.0]])


def test_observation_scaler_keeps_ordinary_elements_exactly():
    scaler = ObservationScaler(input=VECTOR)
    obs = UNIT_BATCH * tensor([99.9, 1e-7])
    scaler.calibrate(obs)
    assert torch.equal(scaler(obs), obs)


@pytest.mark.parametrize(("factor", "offset"), [(1e4, 0), (1e-5, 0), (1, 1e4), (tensor([1, 1e6]), 0)])
def test_observation_scaler_maps_extreme_elements_to_unit_range(factor, offset):
    scaler = ObservationScaler(input=VECTOR)
    obs = UNIT_BATCH * factor + offset
    scaler.calibrate(obs)
    torch.testing.assert_close(scaler(obs), UNIT_BATCH)


def test_observation_scaler_skips_images_and_discrete_leaves():
    space = spaces.Tuple([spaces.Box(0, 255, (16, 16, 1), np.uint8), spaces.Discrete(999), VECTOR])
    obs = (torch.full((3, 16, 16, 1), 255, dtype=torch.uint8), tensor([0, 5, 998]), 1e4 * UNIT_BATCH)
    scaler = ObservationScaler(input=space)
    scaler.calibrate(obs)
    torch.testing.assert_close(scaler(obs), (*obs[:2], UNIT_BATCH))


def test_observation_scaler_ignores_outlier_after_calibration():
    scaler = ObservationScaler(input=VECTOR)
    for _ in range(100):
        scaler.calibrate(UNIT_BATCH)
    scaler.calibrate(1e6 * UNIT_BATCH)
    assert torch.equal(scaler(UNIT_BATCH), UNIT_BATCH)


def test_identity_statistics_end_calibration():
    scaler = ObservationScaler(input=VECTOR)
    roots = {"scaler": scaler}
    load_weights(get_identity_statistics(roots), collect_named_tensors(roots))
    scaler.calibrate(500 * UNIT_BATCH)
    assert torch.equal(scaler(UNIT_BATCH), UNIT_BATCH)


def test_reward_scaler_waits_for_sparse_reward():
    scaler = RewardScaler()
    for _ in range(150):
        scaler.calibrate(torch.zeros(20))
    rewards = tensor([1e6] + [0.0] * 19)
    scaler.calibrate(rewards)
    assert scaler(rewards).max().item() == pytest.approx(10)
    torch.testing.assert_close(scaler.restore(scaler(rewards)), rewards)


def test_reward_scaler_revokes_amplification_when_rewards_grow():
    scaler = RewardScaler()
    for _ in range(150):
        scaler.calibrate(tensor([-1e-6]))
    assert scaler(tensor(-1e-6)).item() == pytest.approx(-1)
    scaler.calibrate(tensor([-1e-6, 2.0]))
    assert scaler(tensor(2.0)) == 2


def test_reward_scaler_keeps_units_of_bounded_critic():
    scaler = RewardScaler(bound=1e7)
    scaler.calibrate(tensor([-1e6]))
    assert scaler(tensor(-1e6)) == -1e6
