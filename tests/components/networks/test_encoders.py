import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from components.networks import ConvEncoder, Encoder
from components.spaces import sample


def make_image_space(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


DICT_SPACE = spaces.Dict(camera=make_image_space(16, 16), gear=spaces.Discrete(3), joints=spaces.Box(-1, 1, (4,)))


@pytest.fixture
def joint_encoder():
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout())


@pytest.mark.parametrize(
    ("shape", "channel_count"),
    [((32, 32), 1), ((40, 24, 3), 3), ((3, 17, 17), 3), ((4, 84, 84), 4), ((2, 32, 32, 3), 6)],
)
def test_encoder_convolves_images_of_any_layout(shape, channel_count):
    space = make_image_space(*shape)
    encoder = Encoder(input=space)
    assert encoder.whole.layers[0].in_channels == channel_count
    assert encoder(sample(space, 2, 3)).shape == (2, 3, 128)


def test_conv_encoder_scales_pixels_by_space_bounds():
    uint8_space = make_image_space(16, 16)
    uint8_encoder = ConvEncoder(input=uint8_space)
    float_encoder = ConvEncoder(input=spaces.Box(0, 1, (16, 16)))
    float_encoder.load_state_dict(uint8_encoder.state_dict())
    pixels = sample(uint8_space, 2)
    torch.testing.assert_close(uint8_encoder(pixels), float_encoder(pixels / 255))


def test_encoder_concatenates_per_key_features(joint_encoder):
    encoder = Encoder(input=DICT_SPACE, keys={"joints": joint_encoder})
    assert encoder(sample(DICT_SPACE, 2, 7)).shape == (2, 7, 128 + 3 + 5)


def test_encoder_applies_dropout_only_in_train_mode(joint_encoder):
    encoder = Encoder(input=DICT_SPACE, keys={"joints": joint_encoder})
    obs = sample(DICT_SPACE, 2, 7)
    assert not torch.equal(encoder(obs), encoder(obs))
    encoder.eval()
    assert torch.equal(encoder(obs), encoder(obs))


@pytest.mark.parametrize("is_training", [True, False])
def test_encoder_construction_keeps_mode_and_statistics_of_body(joint_encoder, is_training):
    Encoder(input=DICT_SPACE, keys={"joints": joint_encoder.train(is_training)})
    assert {module.training for module in joint_encoder.modules()} == {is_training}
    assert joint_encoder[1].num_batches_tracked == 0


def test_encoder_rejects_unknown_key(joint_encoder):
    with pytest.raises(ValueError, match="'joint', which is not a key"):
        Encoder(input=DICT_SPACE, keys={"joint": joint_encoder})
