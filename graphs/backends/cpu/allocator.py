"""Keeps glibc from returning large tensors to the operating system, which costs a page fault for every 4 kB reused."""

import numpy as np

_BLOCK_BYTES = 31 * 2**20
"""Just below the upper limit of glibc's dynamic `M_MMAP_THRESHOLD`."""


def retain_freed_memory() -> None:
    """Make `malloc` reuse freed blocks of up to 31 MB, and keep up to twice that free. Other allocators are unaffected.

    When glibc frees a mapped block, it raises its thresholds for mapping and trimming to suit that size: see
    mallopt(3). This block's pages are never touched, so it takes no physical memory.
    """
    np.empty(_BLOCK_BYTES, np.uint8)
