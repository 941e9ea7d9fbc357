"""Allocator tuning for the command line. It is process-wide, so library code must not call it."""

import numpy as np

_MMAP_THRESHOLD_BYTES = 16 * 2**20


def raise_malloc_thresholds() -> None:
    """Make glibc reuse freed memory, so that each stage's arrays are not mapped and faulted again.

    Freeing a mapped block raises glibc's dynamic mmap threshold to that block's size, and its trim
    threshold to twice that; see mallopt(3). The block is never written, and other allocators are
    unaffected.
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)
