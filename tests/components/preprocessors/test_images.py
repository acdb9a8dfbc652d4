import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor

from components.preprocessors import Crop, Grayscale, Resize

AXIS_ORDERS = [pytest.param((0, 1, 2), id="channels_last"), pytest.param((2, 0, 1), id="channels_first")]


def make_cropped_image(axis_order):
    """Return an 8 by 16 RGB image, black except at (0, 0) and (1, 1), and its space."""
    pixels = torch.zeros(10, 18, 3, dtype=torch.uint8)
    pixels[1, 2] = tensor([255, 0, 0])
    pixels[2, 3] = tensor([0, 200, 100])
    pixels = pixels.permute(axis_order)
    crop = Crop(input=spaces.Box(0, 255, tuple(pixels.shape), np.uint8), top=1, bottom=1, left=2)
    return crop(pixels), crop.output_space


def to_channels_last(image, axis_order):
    return image.permute(*np.argsort(axis_order))


@pytest.mark.parametrize("axis_order", AXIS_ORDERS)
def test_crop_removes_edge_pixels(axis_order):
    image, space = make_cropped_image(axis_order)
    assert space.contains(image.numpy())
    channels_last = to_channels_last(image, axis_order)
    assert channels_last.shape == (8, 16, 3)
    assert channels_last[0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("axis_order", AXIS_ORDERS)
def test_grayscale_computes_luma(axis_order):
    image, space = make_cropped_image(axis_order)
    grayscale = Grayscale(input=space)
    assert grayscale.output_space.shape == (8, 16)
    assert grayscale(image)[:2, :4].tolist() == [[76, 0, 0, 0], [0, 129, 0, 0]]


@pytest.mark.parametrize("axis_order", AXIS_ORDERS)
def test_resize_averages_covered_pixels(axis_order):
    image, space = make_cropped_image(axis_order)
    resize = Resize(input=space, size=(4, 8))
    resized = resize(image)
    assert resize.output_space.contains(resized.numpy())
    assert to_channels_last(resized, axis_order)[0, :2].tolist() == [[64, 50, 25], [0, 0, 0]]
