import numpy as np

from components.memories import FifoBuffer, WindowSampler
from tests.components.memories.helpers import array_library  # noqa: F401


def test_fifo_buffer_reports_full_and_clears_on_next_add():
    buffer = FifoBuffer(capacity=4)
    contents_when_full = []
    for step in range(5):
        buffer.add(x=np.full(2, step))
        if buffer.full:
            contents_when_full.append(buffer.contents()["x"][0].tolist())
    assert contents_when_full == [[0, 1], [2, 3]]
    assert WindowSampler(of=buffer).sample(10)["x"].unique().tolist() == [4]
