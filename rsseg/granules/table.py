"""Granules as a raster of their own: one cell for each, in the grid that seeded them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.granules.connect import SPAN

NEIGHBOURS = ((0, 1), (1, 0), (1, -1), (1, 1))
"""The (down, across) steps to the cells that a granule is linked to; each link is kept at one end. Granules of cells
farther apart share about 1% of all borders, and linking them would triple the cost of every step over the graph."""
NO_GRANULE = (2 * SPAN + 1) ** 2
"""A pixel's `owner` counts through the cells within SPAN of its own, in row order; this value is nodata."""


class GranuleTable(NamedTuple):
    """Every array ends in (cell row, cell column), and all but the uint8 `borders` are float32.

    A cell with no granule is 0 in all."""

    weight: NDArray
    """Valid pixels."""
    mean: NDArray
    """(band, ...), in the bands' stored units."""
    spread: NDArray
    """(band, ...): the standard deviation within the granule."""
    cooccurrence: NDArray
    """(3, ...): grey-level contrast, correlation and homogeneity; no planes unless asked for."""
    borders: NDArray
    """(neighbour, ...): the pixel sides shared with each of the first NEIGHBOURS."""

    @classmethod
    def none(cls, shape: tuple[int, int], bands: int, cooccurrence: bool) -> GranuleTable:
        planes = (np.zeros((*count, *shape), np.float32) for count in ((), (bands,), (bands,), (3 * cooccurrence,)))
        return cls._make([*planes, np.zeros((len(NEIGHBOURS), *shape), np.uint8)])

    def cut(self, rows: slice, columns: slice) -> GranuleTable:
        return GranuleTable(*(plane[..., rows, columns] for plane in self))

    def without_outward_links(self) -> GranuleTable:
        borders = self.borders.copy()
        for plane, (down, across) in zip(borders, NEIGHBOURS, strict=False):
            plane[max(len(plane) - down, 0) :] = 0
            plane[:, : max(-across, 0)] = 0
            plane[:, max(plane.shape[1] - max(across, 0), 0) :] = 0
        return self._replace(borders=borders)

    @classmethod
    def assembled(cls, box: Box, parts: Sequence[tuple[Box, GranuleTable]]) -> GranuleTable:
        """The cells of `box`, from the parts that cover some of it."""
        whole = cls(*(np.zeros(plane.shape[:-2] + box.shape, plane.dtype) for plane in parts[0][1]))
        for part_box, part in parts:
            shared = part_box.clipped(box)
            for target, source in zip(whole.cut(*shared.within(box)), part.cut(*shared.within(part_box)), strict=True):
                target[...] = source
        return whole.without_outward_links()

    @classmethod
    def stacked(cls, patches: Sequence[GranuleTable]) -> GranuleTable:
        """Equally wide patches with no outward links, one below the other."""
        return cls(*(np.concatenate(planes, axis=-2) for planes in zip(*patches, strict=True)))


class ThinPixels(NamedTuple):
    """Pixels that stand out from their granule, such as those of a road or stream. They are classed on their own."""

    places: NDArray
    """(stray,): flat positions in the tile's pixels."""
    values: NDArray
    """(band, stray)"""

    @classmethod
    def none(cls, bands: int) -> ThinPixels:
        return cls(np.empty(0, np.int32), np.empty((bands, 0), np.float32))


class Tile(NamedTuple):
    granules: GranuleTable
    owners: NDArray[np.uint8]
    """(row, column) over the tile's whole cells."""
    strays: ThinPixels
