"""Filters rasterio's warnings and log records, only while rsseg is working.

`QUIET_RASTERIO` drops the warning about a missing georeference, which a scene's notes give once and rasterio would give
on every open, and removes credentials from the URLs that GDAL logs. Python's filters are process-wide, so while it is
in force it also applies to the caller's other threads.
"""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from threading import RLock
from typing import Any

from rasterio.errors import NotGeoreferencedWarning

from rsseg.config.credentials import redact

_GDAL_LOGGERS = ("rasterio._env", "rasterio._err", "rasterio._base", "rasterio._io", "rasterio.env")
_ANY_MESSAGE = "(?#rsseg)"
"""Matches every message, and tells our filter from a like one of the caller's."""


class SharedContext:
    """A process-wide context that threads may enter at once: the first to enter opens it, and the last closes it."""

    def __init__(self, open_context: Callable[[], AbstractContextManager[object]]) -> None:
        self._open_context = open_context
        self._lock = RLock()
        self._users = 0
        self._stack = ExitStack()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._stack.enter_context(self._open_context())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._stack.close()

    def _renew_lock(self) -> None:
        """A forked child lacks the thread that may have held it."""
        self._lock = RLock()


@contextmanager
def _filters() -> Iterator[None]:
    # catch_warnings would restore an old list on leaving, and so undo what other threads have set since.
    warnings.filterwarnings("ignore", _ANY_MESSAGE, NotGeoreferencedWarning)
    first_list = warnings.filters
    for name in _GDAL_LOGGERS:
        logging.getLogger(name).addFilter(_redact_record)
    try:
        yield
    finally:
        for name in _GDAL_LOGGERS:
            logging.getLogger(name).removeFilter(_redact_record)
        # Another thread's catch_warnings may have put a copy in the list's place.
        _remove_own_filter(first_list)
        _remove_own_filter(warnings.filters)


def _remove_own_filter(filters: Any) -> None:
    with suppress(ValueError):
        filters.remove(("ignore", re.compile(_ANY_MESSAGE, re.IGNORECASE), NotGeoreferencedWarning, None, 0))


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg = redact(record.getMessage())
    record.args = ()
    return True


QUIET_RASTERIO = SharedContext(_filters)
