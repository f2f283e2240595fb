"""Process-wide settings that make a run faster.

The command line owns its process and calls `tune`; the Python API does not, and leaves these alone. They must be made
before NumPy and GDAL are loaded, so this module imports neither. None of them changes a result.
"""

import ctypes
import gc
import os
import platform
import sys

_BLAS_THREADS = 1
"""rsseg runs one task a core."""
_GDAL_CACHE_MB = 32
"""rsseg keeps decoded blocks itself."""
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
"""Imports make many objects and little garbage."""
_SWITCH_INTERVAL_S = 2e-4
"""A task needs the GIL only briefly between kernels, and would else wait 5 ms for it."""

# The numbers of mallopt's parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8

_ARENAS = 1
"""So that one thread can reuse what another has freed."""
_LARGEST_HEAP_BLOCK_BYTES = 32 * 2**20
"""The most that glibc allows; larger blocks are mapped anew each time."""
_KEPT_FREE_BYTES = 256 * 2**20
"""Each tile frees what the next one needs, and memory that goes back to the system must be faulted in again."""


def tune() -> None:
    """Set up this process for a run. Environment variables that the user has set are kept."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(_BLAS_THREADS))
    os.environ.setdefault("GDAL_CACHEMAX", str(_GDAL_CACHE_MB))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, _ARENAS)
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_FREE_BYTES)
