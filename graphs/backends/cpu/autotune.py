"""Settings that depend on the CPU. A benchmark runs once and is cached, so that runs are reproducible bit for bit."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator

import torch

from graphs.backends import inductor, kernel_cache
from graphs.backends.inductor_patches import brgemm

_BATCH_SIZE = 256
_LAYER_WIDTHS = (64, 128, 256, 512)
_MAX_THREADS = 16
_ROUND_COUNT = 12
_ROUND_SECONDS = 0.004
# Both margins are wide, so that timing noise does not decide.
_MAX_ONEDNN_SLOWDOWN = 1.2
_MIN_DOUBLING_SPEEDUP = 1.4

_Candidate = tuple[Callable[..., object], int]
"""A matmul function and the number of threads to run it on."""


@contextlib.contextmanager
def use_threads(count: int) -> Iterator[None]:
    """Set torch's number of intra-op threads to `count` until exit."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions."""
    capabilities = torch.cpu.get_capabilities()
    return any(is_supported for name, is_supported in capabilities.items() if name.endswith("bf16"))


def get_onednn_threshold() -> int | None:
    """Return the number of multiply-adds from which float32 matmuls should use oneDNN's microkernel on this machine.

    The microkernel has no per-call overhead, so if oneDNN keeps up on a large matmul, it wins at every size and the
    threshold is 1. The result is None if torch's default library is much faster, or the microkernel is unavailable.
    """
    if not brgemm.is_available():
        return None
    if "AMD" in torch.cpu.get_capabilities().get("cpu_name", ""):  # The default library, MKL, is tuned for Intel.
        return 1

    def measure_threshold() -> int | None:
        candidates: list[_Candidate] = [(torch.mm, 1), (inductor.multiply_with_onednn, 1)]
        # CPU time, which other processes do not add to.
        default_seconds, onednn_seconds = _time_matmuls(_LAYER_WIDTHS[-1], candidates, time.thread_time)
        return 1 if onednn_seconds < _MAX_ONEDNN_SLOWDOWN * default_seconds else None

    return kernel_cache.get_or_compute("oneDNN", measure_threshold)


def select_thread_count(largest_matmul_size: int) -> int:
    """Return the thread count for a graph whose largest matmul has `largest_matmul_size` multiply-adds.

    Small layers get 1 thread. Otherwise the count starts at 2, and doubles while that makes such a matmul much faster.
    """
    width = max((width for width in _LAYER_WIDTHS if _BATCH_SIZE * width**2 <= largest_matmul_size), default=0)
    max_threads = min(torch.get_num_threads(), _MAX_THREADS)
    # With layers this narrow, matmuls are the smaller part of an update.
    if width <= _LAYER_WIDTHS[0] or max_threads == 1:
        return 1
    # Use at least 2 threads without benchmarking: the result is cached, so one noisy measurement would fix all later
    # runs at 1 thread.
    thread_counts = [2**exponent for exponent in range(1, max_threads.bit_length())]
    if len(thread_counts) == 1:
        return thread_counts[0]

    def measure_thread_count() -> int:
        timings = _time_matmuls(width, [(torch.mm, count) for count in thread_counts], time.perf_counter)
        for index, (seconds, seconds_when_doubled) in enumerate(itertools.pairwise(timings)):
            if seconds / seconds_when_doubled < _MIN_DOUBLING_SPEEDUP:
                return thread_counts[index]
        return thread_counts[-1]

    return kernel_cache.get_or_compute(f"threads {width} {thread_counts}", measure_thread_count)


def _time_matmuls(width: int, candidates: list[_Candidate], clock: Callable[[], float]) -> list[float]:
    """Return the shortest time, by `clock`, of each candidate for one batch through a square layer of `width`.

    The candidates alternate, because a machine's speed drifts.
    """
    left = torch.ones(_BATCH_SIZE, width)
    right = torch.ones(width, width)
    best_seconds = [math.inf] * len(candidates)
    for _ in range(_ROUND_COUNT):
        for index, (multiply, thread_count) in enumerate(candidates):
            with use_threads(thread_count):
                multiply(left, right)  # Warm-up.
                deadline = clock() + _ROUND_SECONDS
                while (start := clock()) < deadline:
                    multiply(left, right)
                    best_seconds[index] = min(best_seconds[index], clock() - start)
    return best_seconds
