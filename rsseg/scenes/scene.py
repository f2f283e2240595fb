"""Defines what the rest of rsseg needs from a scene, whatever its files look like.

A `Scene` is a grid, its `Band`s, and `read`, which gives the `Pixels` of any box. `RasterScene` reads files and
`ArrayScene` arrays. A pixel is valid or not for all bands at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box, Grid


@dataclass(frozen=True)
class Band:
    """A band's names and calibration."""

    name: str
    """A common name (`red`, `nir`) where one is known, else the file's own, else `band3`."""
    scale: float = 1.0
    offset: float = 0.0
    """The physical value is the stored one x `scale` + `offset`."""
    aliases: tuple[str, ...] = ()
    """Other names that choose it, such as the sensor's `B04`."""


class Pixels(NamedTuple):
    """The values of a box, and which of them count."""

    values: NDArray[np.generic]
    """(band, row, column) as stored, C-contiguous and writable. Anything may stand where `valid` is False."""
    valid: NDArray[np.bool_]
    """(row, column); True where every band holds a finite measurement."""


@dataclass(frozen=True, kw_only=True)
class Scene(ABC):
    """A picklable description of an image. It holds no open file, and any thread may read it."""

    name: str
    """Unique in a batch, and safe as a folder's name."""
    source: str
    """Where it came from, fit to be shown: no credentials."""
    grid: Grid
    bands: tuple[Band, ...]
    dtype: str
    fingerprint: str
    """Changes whenever anything changes that `read` returns."""
    notes: tuple[str, ...] = ()
    """What the user should know of how it is read, such as an undeclared fill value."""

    @abstractmethod
    def read(self, box: Box) -> Pixels:
        """The pixels of `box`, which may reach outside the grid; there, none is valid."""

    @abstractmethod
    def select(self, indices: Sequence[int]) -> Self:
        """The same scene with these of `bands + spare_bands`, counted from 0."""

    def read_with_clouds(self, box: Box) -> tuple[Pixels, NDArray[np.bool_] | None]:
        """As `read`, and the pixels that only cloud or shadow made invalid; None without a quality band."""
        return self.read(box), None

    @property
    def spare_bands(self) -> tuple[Band, ...]:
        """Bands that the source holds but that are not read by default, such as a thermal one."""
        return ()

    @property
    def band_names(self) -> tuple[str, ...]:
        """The names of `bands`."""
        return tuple(band.name for band in self.bands)


def working_dtype(stored: np.dtype[Any]) -> str:
    """The type in which a scene gives values of a stored type: the kernels take neither booleans nor half floats."""
    return {"bool": "uint8", "float16": "float32"}.get(stored.name, stored.name)
