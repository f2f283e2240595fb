"""How every kernel is compiled.

Kernels are serial and release the GIL; `workers` spreads them over the cores. numba's own thread pools would abort
when called from threads or after a fork, and their sums depend on the thread count.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"}, no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # nowhere writable: compile in each process
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a kernel's small helpers, whose calls would cost more than their work."""
    return numba.njit(
        error_model="numpy",
        fastmath={"contract"},
        forceinline=True,
        _nrt=False,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )(function)


@kernel
def wake() -> None:
    """A process's first kernel spends a quarter of a second starting numba. This one lets that overlap with reading."""
