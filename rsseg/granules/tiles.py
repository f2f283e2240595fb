"""Cuts a scene into tiles of cells and granulates each, exactly as the whole scene would be.

`Tiling.granulate` is the entry point. It reads a tile with a halo as wide as the reach of all its steps, draws the
superpixels, and measures those that are seeded in the tile.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.simd import padded
from rsseg.granules import connect, slic
from rsseg.granules.measure import measure, owners_of
from rsseg.granules.parameters import Granulation
from rsseg.granules.scaling import Scaling
from rsseg.granules.table import NO_GRANULE, GranuleTable, ThinPixels, Tile
from rsseg.granules.thin_features import find_thin_pixels, thresholds
from rsseg.scenes.scene import Pixels, Scene

PATCH = 12
"""The side, in cells, of the patches in which granules are sampled. Tiles hold whole patches."""
_TILE_PIXELS = 1320**2
"""Large enough for the halo to cost little..."""
_TILE_VALUES = 20_000_000
"""...but with no more pixels x bands than this, which bounds a worker's memory."""
_TILE_CELLS = (2 * PATCH, 32 * PATCH)
"""The least and the most cells along a tile's side."""


class SegmentedWindow(NamedTuple):
    """A tile and its halo, cut into connected superpixels."""

    cells: Box
    """The window among the scene's cells. It may reach beyond the right edge, to fill whole vectors."""
    pixels: Pixels
    superpixels: slic.Superpixels
    cut_off: NDArray[np.int32]
    """The flat places of the pixels that nodata parts from their granule."""


@dataclass(frozen=True)
class Tiling:
    """A scene's grid of cells and its tiles. Boxes are in cells unless stated."""

    scene: Scene
    scaling: Scaling
    granulation: Granulation

    @property
    def cell_size(self) -> int:
        """In pixels. With 1, the granules are the pixels themselves."""
        return self.granulation.cell_size

    @property
    def cells(self) -> Box:
        """All cells; the last row and column may reach beyond the scene."""
        grid = self.scene.grid
        return Box(0, 0, math.ceil(grid.height / self.cell_size), math.ceil(grid.width / self.cell_size))

    @property
    def side(self) -> int:
        """The cells along a tile's side."""
        pixels = min(_TILE_PIXELS, _TILE_VALUES // len(self.scene.bands))
        patches = math.isqrt(pixels) // self.cell_size // PATCH
        return int(np.clip(patches * PATCH, *_TILE_CELLS))

    def tiles(self, touching: Box | None = None) -> list[Box]:
        """All tiles in row order, or those that share cells with `touching`."""
        return self.cells.tiles(self.side, self.side, touching)

    def pixels_of(self, cells: Box) -> Box:
        """The scene's pixels that lie in `cells`."""
        return cells.scaled(self.cell_size).clipped(self.scene.grid.box)

    def segment(self, tile: Box) -> SegmentedWindow | None:
        """The superpixels in and around `tile`; None if no pixel there is valid."""
        # The granules of the tile, and of one cell around it, have pixels up to SPAN cells further out.
        halo = slic.reach(self.granulation.sweeps) + connect.REACH + connect.SPAN + 1
        window = tile.grown(halo).clipped(self.cells)
        window = window._replace(right=window.left + padded(window.shape[1]))
        values, valid = self.scene.read(window.scaled(self.cell_size))
        if not valid.any():
            return None
        if values.itemsize > np.float32().itemsize:
            with np.errstate(over="ignore"):  # only fill values are too large
                values = values.astype(np.float32)
        pixels = Pixels(values, valid)
        superpixels = slic.superpixels(pixels, self.scaling, self.granulation)
        cut_off = connect.connect(superpixels, self.cell_size)
        return SegmentedWindow(window, pixels, superpixels, cut_off)

    def granulate(self, tile: Box) -> Tile:
        """The granules that are seeded in `tile`, with the owners and the thin-feature pixels of its cells."""
        segmented = self.segment(tile)
        if segmented is None:
            return self._empty(tile)
        window, pixels, superpixels, _ = segmented
        core = Box(tile.top - window.top, tile.left - window.left, tile.bottom - window.top, tile.right - window.left)
        # One more cell is measured, because a threshold for thin features looks at the granules around its own.
        measured = core.grown(1).clipped(Box(0, 0, *window.shape))
        granules = measure(pixels, superpixels.labels, self.scaling, self.granulation, measured)
        limits = thresholds(granules, self.scaling, self.granulation)[core.within(measured)]
        thin_pixels = find_thin_pixels(pixels, superpixels, core, limits, self.granulation)
        owners = owners_of(superpixels.labels, self.cell_size, core)
        return Tile(granules.cut(*core.within(measured)), owners, thin_pixels)

    def _empty(self, tile: Box) -> Tile:
        bands = len(self.scene.bands)
        granules = GranuleTable.none(tile.shape, bands, self.granulation.cooccurrence)
        owners = np.full(tile.scaled(self.cell_size).shape, NO_GRANULE, np.uint8)
        return Tile(granules, owners, ThinPixels.none(bands))
