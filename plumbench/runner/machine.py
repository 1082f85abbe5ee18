"""Fitting the run to this machine's cores and allocator."""

import ctypes
import functools
import os
import platform

MAX_THREADS = 16
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def threads_per_worker(workers: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(MAX_THREADS, cores // workers))


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands each frame-sized array back to the system, and faulting it in again costs a third of a run."""
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
