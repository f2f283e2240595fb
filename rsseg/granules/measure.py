"""Sums over the pixels of each granule. Labels are flat cell indices, as `slic` gives them."""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, aligned_zeros, bits, load, lowest_bit, store, transpose
from rsseg.granules.connect import SPAN
from rsseg.granules.scaling import Scaling, centred
from rsseg.granules.table import NEIGHBOURS, NO_GRANULE, GranuleTable
from rsseg.scenes.scene import Pixels

_GREY_LEVELS_PER_SPREAD = 8
_HALF = LANES // 2
_NO_LINK = len(NEIGHBOURS)


def measure(
    pixels: Pixels, labels: NDArray, scaling: Scaling, cell_size: int, core: Box, cooccurrence: bool
) -> GranuleTable:
    """The table of the cells in `core`."""
    rows, columns = (side // cell_size for side in labels.shape)
    reach = core.grown(SPAN).scaled(cell_size).grown(1).clipped(Box(0, 0, *labels.shape))
    with_rim = Box(-1, -1, rows + 1, columns + 1)
    bands = len(pixels.values)

    def planes(by_label: NDArray) -> NDArray:
        return np.moveaxis(by_label.reshape(*with_rim.shape, -1)[core.within(with_rim)], -1, 0)

    sums = aligned_zeros(((rows + 2) * (columns + 2), bands // _HALF + 1, LANES))
    _add_moments(*pixels, labels, scaling, reach, *aligned_zeros((2, LANES, LANES)), sums)
    weight, (mean, spread) = np.empty(core.shape, np.float32), np.empty((2, bands, *core.shape), np.float32)
    _finish_moments(sums, scaling.centre, core, columns + 2, weight, mean, spread)

    link_of_gap = np.full((2 * SPAN + 2) * (columns + 2), _NO_LINK, np.uint8)
    for link, (down, across) in enumerate(NEIGHBOURS):
        link_of_gap[down * (columns + 2) + across] = link
    borders = np.zeros((len(sums), _NO_LINK + 1), np.uint16)
    _add_borders(labels, reach, link_of_gap, borders)

    texture = np.empty((0, *core.shape), np.float32)
    if cooccurrence:
        texture = planes(_cooccurrence(pixels, labels, scaling, len(sums))).astype(np.float32)
    return GranuleTable(
        weight, mean, spread, texture, np.ascontiguousarray(planes(borders)[:_NO_LINK].clip(0, 255), np.uint8)
    )


@compiled
def _add_moments(
    values: NDArray,
    valid: NDArray,
    labels: NDArray,
    scaling: Scaling,
    box: Box,
    by_band: NDArray,
    by_pixel: NDArray,
    sums: NDArray,
) -> None:
    """A vector of `sums` holds half as many bands, then their squares. A last band of ones counts the pixels."""
    for row in range(box.top, box.bottom):
        for group in range(sums.shape[1]):
            first = group * _HALF
            for column in range(box.left // LANES * LANES, box.right, LANES):
                for place in range(min(len(values) - first, _HALF)):
                    value = centred(values, valid, first + place, row, column, scaling)
                    store(by_band, (place, 0), value)
                    store(by_band, (_HALF + place, 0), value * value)
                if len(values) - first < _HALF:
                    store(by_band, (len(values) - first, 0), 1)
                transpose(by_band, (0, 0), LANES, by_pixel)
                for lane in range(LANES):
                    target = (labels[row, np.uintp(column + lane)], group, 0)
                    store(sums, target, load(sums, target) + load(by_pixel, (lane, 0)))


@compiled
def _finish_moments(
    sums: NDArray, centre: NDArray, core: Box, stride: int, weight: NDArray, mean: NDArray, spread: NDArray
) -> None:
    for row in range(weight.shape[0]):
        for column in range(weight.shape[1]):
            label = np.uintp((core.top + row + 1) * stride + core.left + column + 1)
            count = weight[row, column] = sums[label, len(centre) // _HALF, len(centre) % _HALF]
            share = np.float32(1) / max(count, np.float32(1))
            for band in range(len(centre)):
                average = sums[label, band // _HALF, band % _HALF] * share
                mean[band, row, column] = (average + centre[band]) * (count > 0)
                spread[band, row, column] = np.sqrt(
                    max(sums[label, band // _HALF, _HALF + band % _HALF] * share - average * average, np.float32(0))
                )


@compiled
def _add_borders(labels: NDArray, box: Box, link_of_gap: NDArray, borders: NDArray) -> None:
    """Count each pixel side at the lower of its two labels; nodata, being 0, collects its own.

    A row's last pixel also meets the next row's first, but their cells are too far apart to be linked.
    """
    flat, width, last_gap = labels.reshape(-1), labels.shape[1], len(link_of_gap) - 1
    for row in range(box.top, box.bottom):
        for first in range(box.left // LANES * LANES, box.right, 2 * LANES):
            for step in (1, width):
                differs, start = 0, row * width + first
                for part in range(0, min(2 * LANES, width - first), LANES):
                    if start + part + step + LANES <= len(flat):
                        differs |= (
                            bits(load(flat, (start + part,)) == load(flat, (start + part + step,))) ^ 0xFFFF
                        ) << part
                    elif step == 1:
                        differs |= (
                            (bits(load(flat, (start + part,)) == load(flat, (start + part - 1,))) ^ 0xFFFF) >> 1 << part
                        )
                while differs:
                    pixel = np.uintp(start + lowest_bit(differs))
                    one, other = flat[pixel], flat[pixel + np.uintp(step)]
                    borders[np.uintp(min(one, other)), link_of_gap[np.uintp(min(abs(one - other), last_gap))]] += 1
                    differs &= differs - 1


def _cooccurrence(pixels: Pixels, labels: NDArray, scaling: Scaling, count: int) -> NDArray[np.float64]:
    """(label, 3): Haralick's measures of brightness, over side-by-side pairs within each granule."""
    grey = np.zeros(labels.shape, np.float32)
    for band in np.flatnonzero(scaling.spread):
        grey += np.where(pixels.valid, (pixels.values[band] - scaling.centre[band]) / scaling.spread[band], 0).clip(
            -4, 4
        )
    grey = np.floor(grey * _GREY_LEVELS_PER_SPREAD / (np.count_nonzero(scaling.spread) or 1))
    sums = np.zeros((count, 5))
    _add_pairs(grey, labels, sums)
    contrast, homogeneity, mean, square = (sums[:, 1:] / np.maximum(sums[:, :1], 1)).T
    variance = square - mean**2
    correlation = 1 - np.divide(contrast, 2 * variance, out=np.zeros(count), where=variance > 1e-9)
    return np.stack([contrast, correlation, np.where(sums[:, 0] > 0, homogeneity, 1)], 1)


@compiled
def _add_pairs(grey: NDArray, labels: NDArray, sums: NDArray) -> None:
    for down, across in ((0, 1), (1, 0)):
        for row in range(labels.shape[0] - down):
            for column in range(labels.shape[1] - across):
                first, second = grey[row, column], grey[row + down, column + across]
                inside = labels[row, column] == labels[row + down, column + across]
                gap = (first - second) ** 2
                for index, term in enumerate(
                    (1.0, 1.0 * gap, 1.0 / (1 + gap), (first + second) / 2.0, (first**2 + second**2) / 2.0)
                ):
                    sums[np.uintp(labels[row, column]), index] += term * inside


def owners_of(labels: NDArray, cell_size: int, core: Box) -> NDArray[np.uint8]:
    """The labels of the pixels in the cells of `core`, in the compact form that `Tile.owners` keeps."""
    stride = labels.shape[1] // cell_size + 2
    owner_of_gap = np.full(2 * SPAN * stride + 2 * SPAN + 2, NO_GRANULE, np.uint8)
    for owner in range(NO_GRANULE):
        down, across = divmod(owner, 2 * SPAN + 1)
        owner_of_gap[down * stride + across] = owner
    owners = np.empty(core.scaled(cell_size).shape, np.uint8)
    corners = (core.left + 1 - SPAN + np.arange(owners.shape[1]) // cell_size).astype(np.int32)
    _encode(labels, core.scaled(cell_size), cell_size, stride, corners, owner_of_gap, owners)
    return owners


@compiled
def _encode(
    labels: NDArray, box: Box, cell_size: int, stride: int, corners: NDArray, owner_of_gap: NDArray, owners: NDArray
) -> None:
    for row in range(box.top, box.bottom):
        first, these, out = (
            (row // cell_size + 1 - SPAN) * stride,
            labels[row, box.left : box.right],
            owners[row - box.top],
        )
        for column in range(len(out)):
            gap = these[column] - first - corners[column] if these[column] else len(owner_of_gap) - 1
            out[column] = owner_of_gap[np.uintp(gap)]


def cells_of(owners: NDArray[np.uint8], cell_size: int, tile: Box, window: Box) -> NDArray[np.int32]:
    """For each pixel of the cells `tile`, 1 + its granule's flat index among the cells `window`; 0 for nodata."""
    down, across = np.divmod(np.arange(NO_GRANULE + 1), 2 * SPAN + 1)
    gaps = ((down - SPAN) * window.shape[1] + across - SPAN).astype(np.int32)
    gaps[NO_GRANULE] = -(2**30)
    firsts = 1 + (tile.top - window.top + np.arange(owners.shape[0]) // cell_size) * window.shape[1]
    own_columns = (tile.left - window.left + np.arange(owners.shape[1]) // cell_size).astype(np.int32)
    cells = np.empty(owners.shape, np.int32)
    _decode(np.array(owners), gaps, firsts, own_columns, cells)
    return cells


@compiled
def _decode(owners: NDArray, gaps: NDArray, firsts: NDArray, own_columns: NDArray, cells: NDArray) -> None:
    for row in range(owners.shape[0]):
        first = firsts[row]
        for column in range(owners.shape[1]):
            cells[row, column] = max(first + own_columns[column] + gaps[owners[row, column]], 0)
