"""A map as counting reads it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box, Grid
from rsseg.core.legend import Legend
from rsseg.io.datasets import FilePath
from rsseg.labels.raster import ClassRaster, recode


class Countable(Protocol):
    @property
    def grid(self) -> Grid: ...

    @property
    def slot_classes(self) -> NDArray[np.int64]:
        """(class, slot): 1 where the slot belongs to the legend's class, else 0."""

    def slots(self, grid: Grid, box: Box) -> NDArray[np.unsignedinteger]:
        """(row, column): each pixel's slot."""


@dataclass(frozen=True)
class ClassMap:
    """Pixels are counted in slots. A byte is its own slot, which spares the usual map a pass of recoding."""

    raster: ClassRaster
    code_of_value: dict[int, int]
    """The position in the legend, from 1, of each value that is a class."""

    @classmethod
    def open(cls, path: FilePath, legend: Legend) -> ClassMap:
        return cls(ClassRaster.open(path), {entry.value: code for code, entry in enumerate(legend, 1)})

    @property
    def grid(self) -> Grid:
        return self.raster.grid

    @property
    def slot_classes(self) -> NDArray[np.int64]:
        codes = np.arange(max(self.code_of_value.values()) + 1)
        of_slot = recode(np.arange(256, dtype=np.uint8), self.code_of_value) if self._holds_bytes else codes
        return (codes[1:, None] == of_slot).astype(np.int64)

    def slots(self, grid: Grid, box: Box) -> NDArray[np.unsignedinteger]:
        return self.raster.read(grid, box).view(np.uint8) if self._holds_bytes else self.codes(grid, box)

    def codes(self, grid: Grid, box: Box) -> NDArray[np.uint16]:
        """(row, column): each pixel's position in the legend, from 1; 0 for nodata."""
        return recode(self.raster.read(grid, box), self.code_of_value)

    @property
    def _holds_bytes(self) -> bool:
        return self.raster.dtype == "uint8"
