"""How every kernel is compiled: `compiled` for those that Python calls, and `inlined` for their helpers.

Kernels are serial and release the GIL; `workers` spreads them over the cores. numba's own thread pools would abort
when called from threads or after a fork, and their sums depend on the thread count.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on its first call, from any thread, and keep the result on disk for later processes."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    # numba finds a new kind of argument's type, without its lock, by walking a table that grows while another thread
    # starts numba or compiles: "dictionary changed size during iteration". Kinds that it has seen do not come this way.
    dispatcher.typeof_pyval = global_compiler_lock(dispatcher.typeof_pyval)
    with suppress(RuntimeError):  # nowhere writable: compile in each process
        dispatcher.enable_caching()
    return dispatcher


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a kernel's helpers, whose calls would cost more than their work. They cannot allocate."""
    return numba.njit(**_OPTIONS, **_INLINE_OPTIONS)(function)


@compiled
def wake() -> None:
    """A process's first kernel spends a quarter of a second starting numba. This one lets that overlap with reading."""
