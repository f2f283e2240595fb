"""The granule store: one file a tile. It bounds memory and lets a run resume, and is safe to delete between runs."""

import json
import math
import mmap
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.files import replacing
from rsseg.core.grid import Box
from rsseg.core.keys import key_of
from rsseg.errors import OutputError
from rsseg.granules.table import NEIGHBOURS, GranuleTable, ThinPixels, Tile
from rsseg.granules.tiles import PATCH, Tiling

FOLDER_PREFIX = "granules-"
_STRAY_SHARE = 0.03
_LAYOUT = 1
"""Rises whenever the same settings would give other files."""


class Occupancy(NamedTuple):
    granules: int
    patches: int
    """Those that hold a granule."""
    pixels: int


@dataclass(frozen=True)
class Store:
    """One scene's granules. Per-pixel runs keep nothing, and read the scene instead."""

    tiling: Tiling
    cache: Path
    scene_key: str = ""

    @cached_property
    def folder(self) -> Path:
        scene, tiling = self.tiling.scene, self.tiling
        settings = (tiling.side, tiling.granulation)
        return self.cache / (FOLDER_PREFIX + key_of(_LAYOUT, scene.name, self.scene_key, scene.bands, settings))

    def missing_bytes(self) -> int:
        """About how much more disk this scene will take."""
        if self.tiling.cell_size == 1:
            return 0
        pixels, bands = self.tiling.cell_size**2, len(self.tiling.scene.bands)
        a_cell = pixels + 4 + 8 * bands + len(NEIGHBOURS) + round(_STRAY_SHARE * pixels * 4 * (1 + bands))
        return sum(
            a_cell * tile.shape[0] * tile.shape[1] for tile in self.tiling.tiles() if not self._path(tile).exists()
        )

    def fill(self, tile: Box) -> Occupancy:
        """Granulate `tile`, unless it is stored already."""
        try:
            weight = self.weights(tile)
        except OutputError:
            made = self.tiling.granulate(tile)
            self._save(tile, made)
            weight = made.granules.weight
        return Occupancy(int(np.count_nonzero(weight)), len(occupied_patches(weight)), int(weight.sum(dtype=float)))

    def weights(self, tile: Box) -> NDArray:
        return self.tiling.scene.read(tile).valid if self.tiling.cell_size == 1 else self.tile(tile).granules.weight

    def tile(self, tile: Box) -> Tile:
        try:
            with self._path(tile).open("rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            layouts = [(dtype, tuple(shape)) for dtype, shape in json.loads(content.readline())]
            starts = accumulate(
                (np.dtype(dtype).itemsize * math.prod(shape) for dtype, shape in layouts), initial=content.tell()
            )
            *planes, places, values, borders, owners = (
                np.ndarray(shape, dtype, content, start) for (dtype, shape), start in zip(layouts, starts, strict=False)
            )
        except (OSError, ValueError, TypeError) as error:
            raise OutputError(
                f"{self._path(tile)}: these granules are missing or damaged; run again to remake them."
            ) from error
        return Tile(GranuleTable._make([*planes, borders]), owners, ThinPixels(places, values))

    def pixels(self, cells: Box) -> tuple[NDArray, ThinPixels]:
        """The owners and strays of cells that lie within one tile."""
        cell_size = self.tiling.cell_size
        if cell_size == 1:
            return self.tiling.own_cells(cells), ThinPixels.none(len(self.tiling.scene.bands))
        (tile,) = self.tiling.tiles(cells)
        _, owners, (places, values) = self.tile(tile)
        rows, columns = cells.scaled(cell_size).within(tile.scaled(cell_size))
        down, across = places // owners.shape[1] - rows.start, places % owners.shape[1] - columns.start
        owners = owners[rows, columns]
        is_inside = (down >= 0) & (down < owners.shape[0]) & (across >= 0) & (across < owners.shape[1])
        return owners, ThinPixels((down * owners.shape[1] + across)[is_inside], values.compress(is_inside, axis=1))

    def windows(self, boxes: list[Box]) -> list[GranuleTable]:
        """The granules of boxes that lie near each other. They may reach outside the scene."""
        if self.tiling.cell_size == 1:
            return [self.tiling.pixel_granules(box).without_outward_links() for box in boxes]
        needed = [self.tiling.tiles(box) for box in boxes]
        tables = {tile: self.tile(tile).granules for tile in set().union(*needed)}
        return [
            GranuleTable.assembled(box, [(t, tables[t]) for t in tiles])
            for box, tiles in zip(boxes, needed, strict=True)
        ]

    def means_at(self, cells: NDArray) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The (band, cell) means of the granules at (cell, 2) places, and whether there is one."""
        tiling = self.tiling
        means, is_valid = np.zeros((len(tiling.scene.bands), len(cells)), np.float32), np.zeros(len(cells), bool)
        corners = cells // tiling.side * tiling.side
        for top, left in np.unique(corners, axis=0).tolist():
            tile = Box(top, left, top + tiling.side, left + tiling.side).clipped(tiling.cells)
            values, weight = tiling.scene.read(tile) if tiling.cell_size == 1 else self.tile(tile).granules[1::-1]
            inside = (corners == (top, left)).all(1)
            rows, columns = (cells[inside] - (top, left)).T
            means[:, inside], is_valid[inside] = values[:, rows, columns], weight[rows, columns] > 0
        return means, is_valid

    def _path(self, tile: Box) -> Path:
        return self.folder / f"{tile.top}-{tile.left}.tile"

    def _save(self, box: Box, tile: Tile) -> None:
        """A line of types and shapes, then the bare arrays, so that a neighbour can map just the edge it needs."""
        arrays = [*tile.granules[:-1], *tile.strays, tile.granules.borders, tile.owners]
        layouts = json.dumps([(array.dtype.str, array.shape) for array in arrays])
        with replacing(self._path(box)) as partial, partial.open("wb") as file:
            file.write(f"{layouts:<511}\n".encode())
            file.writelines(np.ascontiguousarray(array).data for array in arrays if array.size)


def occupied_patches(weight: NDArray) -> NDArray[np.intp]:
    """(patch, 2): the first row and column of each patch of a tile that holds a granule."""
    whole = np.pad(weight > 0, [(0, -side % PATCH) for side in weight.shape])
    return np.argwhere(whole.reshape(-1, PATCH, whole.shape[1] // PATCH, PATCH).max(1).max(2)) * PATCH
