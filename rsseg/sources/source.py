"""A scene that has been found but not yet opened."""

from dataclasses import dataclass, field
from typing import Literal

from rsseg.io.datasets import shown

Kind = Literal["raster", "named_bands", "band_files", "package", "stac"]


@dataclass(frozen=True)
class Source:
    name: str
    """Unique in a batch, and safe as a folder's name."""
    kind: Kind
    location: str = field(repr=False)
    """May hold credentials; show `source` instead."""
    files: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """With one file a band: each band's label and location."""
    mask: str | None = field(default=None, repr=False)
    cloud_mask: bool = True

    @property
    def source(self) -> str:
        return shown(self.location)
