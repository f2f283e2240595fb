"""How a run tells of its progress. This one is silent; the command line draws bars."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    @contextmanager
    def stage(self, title: str, total: float = 1) -> Iterator[Callable[[float], None]]:
        """Yield a function that is given each amount of the `total` as it is done."""
        yield lambda amount: None

    def tell(self, message: str) -> None:
        """Something that the user should know now."""
