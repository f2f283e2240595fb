"""Cuts a scene into tiles of cells and granulates each, exactly as the whole scene would be."""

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
_TILE_VALUES = 20_000_000
_TILE_PIXELS = 1320**2
_TILE_CELLS = (2 * PATCH, 32 * PATCH)


class Labelled(NamedTuple):
    work: Box
    """The cells of a tile with its halo."""
    pixels: Pixels
    superpixels: slic.Superpixels
    cut_off: NDArray[np.int32]


@dataclass(frozen=True)
class Tiling:
    """With a `cell_size` of 1, the granules are the pixels themselves."""

    scene: Scene
    scaling: Scaling
    granulation: Granulation

    @property
    def cell_size(self) -> int:
        return self.granulation.cell_size

    @property
    def cells(self) -> Box:
        return Box(
            0, 0, math.ceil(self.scene.grid.height / self.cell_size), math.ceil(self.scene.grid.width / self.cell_size)
        )

    @property
    def side(self) -> int:
        pixels = min(_TILE_PIXELS, _TILE_VALUES // len(self.scene.bands))
        return int(np.clip(math.isqrt(pixels) // self.cell_size // PATCH * PATCH, *_TILE_CELLS))

    def tiles(self, touching: Box | None = None) -> list[Box]:
        return self.cells.tiles(self.side, self.side, touching)

    def pixels_of(self, cells: Box) -> Box:
        return cells.scaled(self.cell_size).clipped(self.scene.grid.box)

    def labelled(self, tile: Box) -> Labelled | None:
        """None if no pixel nearby is valid."""
        halo = slic.reach(self.granulation.sweeps) + connect.REACH + connect.SPAN + 1
        work = tile.grown(halo).clipped(self.cells)
        work = work._replace(right=work.left + padded(work.shape[1]))
        values, valid = self.scene.read(work.scaled(self.cell_size))
        if not valid.any():
            return None
        with np.errstate(over="ignore"):  # only fill values are too large
            pixels = Pixels(values.astype(np.float32) if values.itemsize > 4 else values, valid)
        superpixels = slic.superpixels(pixels, self.scaling, self.granulation)
        return Labelled(work, pixels, superpixels, connect.connect(superpixels, self.cell_size))

    def granulate(self, tile: Box) -> Tile:
        bands = len(self.scene.bands)
        if (found := self.labelled(tile)) is None:
            owners = np.full(tile.scaled(self.cell_size).shape, NO_GRANULE, np.uint8)
            return Tile(
                GranuleTable.none(tile.shape, bands, self.granulation.cooccurrence), owners, ThinPixels.none(bands)
            )
        work, pixels, superpixels, _ = found
        core = Box(tile.top - work.top, tile.left - work.left, tile.bottom - work.top, tile.right - work.left)
        measured = core.grown(1).clipped(Box(0, 0, *work.shape))
        granules = measure(
            pixels, superpixels.labels, self.scaling, self.cell_size, measured, self.granulation.cooccurrence
        )
        limits = thresholds(granules, self.scaling, self.granulation)[core.within(measured)]
        strays = find_thin_pixels(pixels, superpixels, core, limits, self.granulation.thin_likeness)
        return Tile(granules.cut(*core.within(measured)), owners_of(superpixels.labels, self.cell_size, core), strays)

    def own_cells(self, box: Box) -> NDArray[np.uint8]:
        """The owners of pixels that are their own granules."""
        return np.where(self.scene.read(box).valid, np.uint8(NO_GRANULE // 2), np.uint8(NO_GRANULE))

    def pixel_granules(self, box: Box) -> GranuleTable:
        """A pixel has no spread of its own, so it takes that of the pairs it makes with its four neighbours."""
        values, valid = self.scene.read(box.grown(1))
        values = np.where(valid, values, 0).astype(np.float32).clip(-1e18, 1e18)
        across, down = valid[1:-1, :-1] & valid[1:-1, 1:], valid[:-1, 1:-1] & valid[1:, 1:-1]
        across_gaps, down_gaps = (
            np.diff(values[:, 1:-1], axis=2) ** 2 * across,
            np.diff(values[:, :, 1:-1], axis=1) ** 2 * down,
        )
        pairs = np.sum([across[:, :-1], across[:, 1:], down[:-1], down[1:]], axis=0, dtype=np.float32)
        squares = across_gaps[:, :, :-1] + across_gaps[:, :, 1:] + down_gaps[:, :-1] + down_gaps[:, 1:]
        return GranuleTable(
            weight=valid[1:-1, 1:-1].astype(np.float32),
            mean=values[:, 1:-1, 1:-1],
            spread=np.sqrt(squares / np.maximum(2 * pairs, 1)),
            cooccurrence=np.empty((0, *box.shape), np.float32),
            borders=np.array([across[:, 1:], down[1:]], np.uint8),
        )
