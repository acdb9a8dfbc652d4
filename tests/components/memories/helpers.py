"""Running the memories' tests on both kinds of storage."""

import contextlib

import pytest

from components.memories.arrays import force_tensor_storage

numpy_only = pytest.mark.parametrize("array_library", ["numpy"], indirect=True)


@pytest.fixture(autouse=True, params=["numpy", "torch"])
def array_library(request):
    """Each test of a module that imports this runs on NumPy storage, and on the tensor storage that a GPU uses."""
    with force_tensor_storage() if request.param == "torch" else contextlib.nullcontext():
        yield request.param


def sample_and_check(sampler):
    """Sample a batch, and raise any error: NumPy storage does so at once, and tensor storage in `check_errors`."""
    sampler.sample(4)
    sampler.check_errors()
