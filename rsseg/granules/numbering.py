"""A whole scene's superpixels as one raster of labels without gaps, from `number_granules`.

Tiles first write each pixel's cell number into one shared array, so this runs on threads only. Unlike in the store, a
piece that nodata cuts off from its granule gets a label of its own, so that every label is connected.
"""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.jit import compiled
from rsseg.core.workers import Workers
from rsseg.granules.tiles import Tiling

_LEAST_SIDE = 24
"""In cells. A smaller tile would be mostly halo."""
_STRIPS_A_WORKER = 4
"""For closing the gaps in the numbers; several, so that the workers finish together."""


def number_granules(tiling: Tiling, workers: Workers) -> NDArray[np.int32]:
    """(row, column) labels from 1, and 0 for nodata."""
    labels = np.empty(tiling.scene.grid.box.shape, np.int32)
    is_used = np.zeros(1 + math.prod(tiling.cells.shape), bool)
    cut_off_by_tile = workers.map(partial(_label_by_cell, tiling, labels, is_used), _even_tiles(tiling, workers.count))
    cut_off = np.sort(np.concatenate(list(cut_off_by_tile)))
    is_used[0] = False
    if not is_used[1:].all():
        numbers = np.cumsum(is_used, dtype=np.int32)
        strips = np.array_split(labels, _STRIPS_A_WORKER * workers.count)
        list(workers.map(lambda strip: _renumber(strip, numbers, np.empty_like(is_used), strip), strips))
    if len(cut_off):
        labels.flat[cut_off] = 1 + np.count_nonzero(is_used) + _pieces(labels, cut_off)
    return labels


def _even_tiles(tiling: Tiling, workers: int) -> list[Box]:
    """Any tiles give the same labels, so these are of one size, and about a multiple of the workers in number."""
    rows, columns = tiling.cells.shape
    side = max(2 * tiling.side // 3, _LEAST_SIDE)
    across = math.ceil(columns / side)
    rounds = math.ceil(math.ceil(rows / side) * across / workers)
    down = rounds * workers // across
    return tiling.cells.tiles(max(math.ceil(rows / down), _LEAST_SIDE), math.ceil(columns / across))


def _label_by_cell(tiling: Tiling, labels: NDArray, is_used: NDArray, tile: Box) -> NDArray[np.intp]:
    """Label a tile's pixels with 1 + their granule's cell number, and return the flat places of those cut off."""
    box = tiling.pixels_of(tile)
    tile_labels = labels[box.within(tiling.scene.grid.box)]
    segmented = tiling.segment(tile)
    if segmented is None:
        tile_labels[:] = 0
        return np.zeros(0, np.intp)

    with_rim = segmented.cells.grown(1)
    cell_rows, cell_columns = np.ogrid[with_rim.top : with_rim.bottom, with_rim.left : with_rim.right]
    numbers = (1 + cell_rows * tiling.cells.right + cell_columns).astype(np.int32).ravel()
    numbers[0] = 0
    window = segmented.cells.scaled(tiling.cell_size)
    _renumber(segmented.superpixels.labels[box.within(window)], numbers, is_used, tile_labels)

    rows, columns = np.divmod(segmented.cut_off.astype(np.intp), window.shape[1])
    rows += window.top
    columns += window.left
    is_inside = (box.top <= rows) & (rows < box.bottom) & (box.left <= columns) & (columns < box.right)
    return rows[is_inside] * labels.shape[1] + columns[is_inside]


@compiled
def _renumber(labels: NDArray, numbers: NDArray, is_used: NDArray, out: NDArray) -> None:
    """Look `labels` up in `numbers`, and mark the numbers found. `out` may be `labels` itself."""
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            number = numbers[np.uintp(labels[row, column])]
            out[row, column] = number
            is_used[np.uintp(number)] = True


def _pieces(labels: NDArray, places: NDArray) -> NDArray:
    """For sorted flat `places`, the number from 0 of the connected piece of one label that each is in."""
    from skimage.measure import label

    rows, columns = map(_squeezed, np.divmod(places, labels.shape[1]))
    compact = np.zeros((rows.max() + 1, columns.max() + 1), np.int32)
    compact[rows, columns] = labels.flat[places]
    return label(compact, connectivity=1)[rows, columns] - 1


def _squeezed(indices: NDArray) -> NDArray:
    """Rows or columns renumbered so that every gap between them is one wide."""
    return np.searchsorted(np.union1d(indices, indices + 1), indices)
