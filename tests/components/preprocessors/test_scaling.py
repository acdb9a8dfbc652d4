import numpy as np
import torch
from gymnasium import spaces
from torch import tensor

from components.preprocessors import ActionScaling, ObservationNormalizer, RewardScaling, RunningNormalizer


def fit_normalizer():
    """Return a normalizer that was updated with batches of 0, 1 and 2 leading axes, and all 61 of their samples."""
    normalizer = RunningNormalizer(input=spaces.Box(-10, 10, (4,)))
    samples = 1000 + torch.randn(61, 4) * tensor([1.0, 2, 3, 4])
    normalizer.update(samples[0])
    normalizer.update(samples[1:11])
    normalizer.update(samples[11:].reshape(5, 10, 4))
    return normalizer, samples


def test_running_normalizer_matches_full_batch_statistics():
    normalizer, samples = fit_normalizer()
    float64_samples = samples.double().numpy()
    expected = (float64_samples - float64_samples.mean(0)) / float64_samples.std(0)
    np.testing.assert_allclose(normalizer(samples), expected, atol=1e-3)
    assert normalizer.count == 61


def test_running_normalizer_restore_inverts_normalization():
    normalizer, samples = fit_normalizer()
    np.testing.assert_allclose(normalizer.restore(normalizer(samples)), samples, rtol=1e-6)


def test_running_normalizer_clips_output():
    normalizer, samples = fit_normalizer()
    assert normalizer(samples[0] + 1e4).tolist() == [10] * 4


def test_running_normalizer_momentum_limits_weight_of_previous_statistics():
    normalizer = RunningNormalizer(input=spaces.Box(0, 9, (1,)), momentum=0.5)
    for value in (0.0, 0.0, 0.0, 8.0):
        normalizer.update(tensor([[value]]))
    assert normalizer.mean.item() == 4
    assert normalizer.variance.item() == 16


def test_running_normalizer_input_clip_bounds_outliers():
    normalizer = RunningNormalizer(input=spaces.Box(-np.inf, np.inf, (1,)), input_clip=200)
    samples = tensor([[0.0], [1e9]])
    normalizer.update(samples)
    assert normalizer.mean.item() == 100
    assert normalizer(samples).tolist() == [[-1], [1]]


def test_observation_normalizer_leaves_images_unchanged():
    space = spaces.Dict(a=spaces.Box(0, 9, (1,)), camera=spaces.Box(0, 255, (16, 16), np.uint8))
    normalizer = ObservationNormalizer(input=space)
    obs = {"camera": torch.ones(2, 16, 16, dtype=torch.uint8), "a": tensor([[2.0], [6.0]])}
    normalizer.update(obs)
    image, vector = normalizer(obs)
    assert image is obs["camera"]
    assert vector.tolist() == [[-1], [1]]


def test_reward_scaling_scales_and_clips_before_tracking():
    scaling = RewardScaling(scale=2, clip=5, gamma=0.5)
    assert scaling(tensor([1.0, -8.0])).tolist() == [2, -5]


def test_reward_scaling_divides_by_std_of_tracked_returns():
    scaling = RewardScaling(scale=2, clip=5, gamma=0.5)
    discounted_returns = scaling.track(total=tensor([4.0, -4.0]), reward=tensor([2.0, -2.0]))
    assert discounted_returns.tolist() == [4, -4]
    assert scaling(tensor([1.0, -8.0])).tolist() == [0.5, -4]


def test_action_scaling_maps_per_dimension():
    scaling = ActionScaling(action=spaces.Box(np.float32([0, -1]), np.float32([5, 3])))
    unit_actions = tensor([[-1.0, -1], [0, 0], [1, 1]])
    actions = tensor([[0, -1], [2.5, 1], [5, 3]])
    assert scaling(unit_actions).tolist() == actions.tolist()
    assert scaling.to_unit(actions).tolist() == unit_actions.tolist()


def test_running_normalizer_ignores_excluded_samples():
    normalizer = RunningNormalizer(input=spaces.Box(-10, 10, (1,)), momentum=0.5)
    normalizer.update(tensor([[9.0]]), exclude=tensor([True]))
    assert normalizer.mean == 0
    assert normalizer.variance == 1
    values = tensor([[[1.0], [torch.nan]], [[3.0], [8.0]]])
    normalizer.update(values, exclude=tensor([[False, True], [False, False]]))
    normalizer.update(tensor([[9.0]]), exclude=tensor([True]))
    assert normalizer.count == 3
    assert normalizer.mean == 4
    assert normalizer.variance == (9 + 1 + 16) / 3


def test_reward_scaling_ignores_discarded_steps():
    scaling = RewardScaling(gamma=0)
    scaling.track(torch.zeros(3), tensor([2.0, 0.0, 6.0]), discard=tensor([False, True, False]))
    assert scaling(tensor([1.0])) == 1 / 2
