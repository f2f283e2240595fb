"""A whole scene's superpixels as one raster of labels without gaps."""

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.jit import compiled
from rsseg.core.workers import Workers
from rsseg.granules.tiles import Tiling

_LEAST_ROWS = 24


def number_granules(tiling: Tiling, workers: Workers) -> NDArray[np.int32]:
    """For threads only. Unlike in the store, a piece that nodata cuts off gets a label of its own."""
    labels, (rows, columns) = np.empty(tiling.scene.grid.box.shape, np.int32), tiling.cells.shape
    # Any tiles give the same labels, so these are of one size, and enough for all workers.
    side = max(2 * tiling.side // 3, _LEAST_ROWS)
    across = math.ceil(columns / side)
    down = math.ceil(math.ceil(rows / side) * across / workers.count) * workers.count // across
    tiles = tiling.cells.tiles(max(math.ceil(rows / down), _LEAST_ROWS), math.ceil(columns / across))
    is_used = np.zeros(1 + tiling.cells.bottom * tiling.cells.right, bool)
    cut_off = np.sort(np.concatenate(list(workers.map(partial(_label_by_cell, tiling, labels, is_used), tiles))))
    is_used[0] = False
    if not is_used[1:].all():
        numbers = np.cumsum(is_used, dtype=np.int32)
        list(
            workers.map(
                lambda rows: _renumber(rows, numbers, np.empty_like(is_used), rows),
                np.array_split(labels, 4 * workers.count),
            )
        )
    if len(cut_off):
        labels.flat[cut_off] = 1 + np.count_nonzero(is_used) + _pieces(labels, cut_off)
    return labels


def _label_by_cell(tiling: Tiling, labels: NDArray, is_used: NDArray, tile: Box) -> NDArray[np.intp]:
    """Returns the flat places of the tile's cut-off pixels."""
    found, box = tiling.labelled(tile), tiling.pixels_of(tile)
    if found is None:
        labels[box.within(tiling.scene.grid.box)] = 0
        return np.zeros(0, np.intp)
    rows, columns = np.ogrid[found.work.top - 1 : found.work.bottom + 1, found.work.left - 1 : found.work.right + 1]
    numbers = (1 + rows * tiling.cells.right + columns).astype(np.int32).ravel()
    numbers[0] = 0
    work = found.work.scaled(tiling.cell_size)
    _renumber(found.superpixels.labels[box.within(work)], numbers, is_used, labels[box.within(tiling.scene.grid.box)])
    rows, columns = np.divmod(found.cut_off.astype(np.intp), work.shape[1]) + np.array([[work.top], [work.left]])
    is_inside = (box.top <= rows) & (rows < box.bottom) & (box.left <= columns) & (columns < box.right)
    return rows[is_inside] * labels.shape[1] + columns[is_inside]


@compiled
def _renumber(labels: NDArray, numbers: NDArray, is_used: NDArray, out: NDArray) -> None:
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            out[row, column] = number = numbers[np.uintp(labels[row, column])]
            is_used[np.uintp(number)] = True


def _pieces(labels: NDArray, places: NDArray) -> NDArray:
    """For sorted flat `places`, the number from 0 of the connected piece of one label that each is in."""
    from skimage.measure import label

    # Only the rows and columns that hold such pixels are kept, with the next of each so that gaps stay gaps.
    indices = [np.searchsorted(np.union1d(along, along + 1), along) for along in np.divmod(places, labels.shape[1])]
    few = np.zeros([along.max() + 1 for along in indices], np.int32)
    few[*indices] = labels.flat[places]
    return label(few, connectivity=1)[*indices] - 1
