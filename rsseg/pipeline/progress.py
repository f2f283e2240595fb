"""How a run tells of its progress.

It stands alone so that every stage can report without importing the terminal, whose subclass draws the bars.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Receives a run's stages and messages, and shows none of them."""

    @contextmanager
    def stage(self, title: str, total: float = 1) -> Iterator[Callable[[float], None]]:
        """Yield a function that is given each amount of the `total` as it is done."""
        yield lambda amount: None

    def tell(self, message: str) -> None:
        """Pass on something that the user should know now."""
