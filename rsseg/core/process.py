"""Process-wide settings that the command line may choose and a library may not."""

import ctypes
import gc
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Call it before NumPy and GDAL are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # rsseg runs one task a core
    os.environ.setdefault("GDAL_CACHEMAX", "32")  # MB; rsseg keeps decoded blocks itself
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    sys.setswitchinterval(2e-4)  # a task needs the GIL only briefly between kernels, and would else wait 5 ms for it
    if platform.libc_ver()[0] == "glibc":
        # Each tile frees what the next one needs; memory that goes back to the system must be faulted in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
