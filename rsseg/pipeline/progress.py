"""How a run tells of its progress.

It stands alone so that every stage can report without importing the terminal, whose subclass draws the bars.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_MINUTE_S = 60
_HOUR_S = 3600


class Progress:
    """Receives a run's stages and messages, and shows none of them."""

    @contextmanager
    def stage(self, title: str, total: float = 1) -> Iterator[Callable[[float], None]]:
        """Yield a function that is given each amount of the `total` as it is done.

        Any thread may open further stages within one.
        """
        yield lambda amount: None

    def tell(self, message: str) -> None:
        """Pass on something that the user should know now."""


def duration(seconds: float) -> str:
    """An estimate in words, in the largest unit of which it holds two."""
    if seconds < 2 * _MINUTE_S:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 2 * _HOUR_S:
        return f"{seconds / _MINUTE_S:.0f} minutes"
    return f"{seconds / _HOUR_S:,.1f} hours"
