import pytest

from tests.graphs.backends.cuda.helpers import open_gpu


@pytest.fixture
def gpu():
    """The machine's GPU, or else an emulated one."""
    with open_gpu() as opened_gpu:
        yield opened_gpu
