"""Replay buffers and the samplers that read them. They run in NumPy on a CPU, and on tensors on any other device."""

from components.memories.aligned_spans import AlignedSpans
from components.memories.fifo_buffer import FifoBuffer
from components.memories.hindsight import HindsightSampler
from components.memories.replay import Replay
from components.memories.rollouts import Rollout
from components.memories.spans import Spans
from components.memories.windows import WindowSampler

__all__ = ["AlignedSpans", "FifoBuffer", "HindsightSampler", "Replay", "Rollout", "Spans", "WindowSampler"]
