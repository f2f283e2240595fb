"""How every kernel is compiled.

Kernels are serial and release the GIL; `workers` spreads them over the cores. numba's own thread pools would abort
when called from threads or after a fork, and their sums depend on the thread count.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # nowhere writable: compile in each process
        dispatcher.enable_caching()
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a kernel's helpers, whose calls would cost more than their work. They cannot allocate."""
    return numba.njit(**_OPTIONS, **_INLINE_OPTIONS)(function)


@compiled
def wake() -> None:
    """A process's first kernel spends a quarter of a second starting numba. This one lets that overlap with reading."""
