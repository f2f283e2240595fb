"""The classes of a map."""

import unicodedata
from dataclasses import dataclass


@dataclass(frozen=True)
class LandClass:
    value: int
    """The pixel value, from 1 to 255."""
    name: str
    color: str
    """As `#rrggbb`."""
    named: bool = True
    """False for a bare cluster, whose value and name say nothing of what it is on the ground."""
    numbered: bool = True
    """False where rsseg made the value up, so that it cannot be compared with another file's."""


Legend = tuple[LandClass, ...]
"""Classes by rising value."""


def name_key(name: str) -> str:
    """What two spellings of one class share, whatever their case, spacing, final full stop or accents' encoding."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split()).rstrip(".")
