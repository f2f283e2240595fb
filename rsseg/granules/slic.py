"""Multiband SLIC (Achanta et al. 2012, doi:10.1109/TPAMI.2012.120) on a fixed grid of cells.

Each cell of step x step pixels holds one seed, and a pixel chooses among the seeds of the nine cells around it. So a
granule is named by its cell, and a pixel's label depends only on pixels within `REACH` cells.

Pixels are regrouped so that the lanes of a vector are neighbouring cells, at the same place (the "phase") within each
cell. The nine candidates of sixteen pixels are then nine plain loads, whatever the step.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.granules.scaling import Scaling, centre_row
from rsseg.jit import kernel
from rsseg.scenes.scene import Pixels
from rsseg.simd import LANES, aligned_zeros, full, load, padded, rounded, store, where

SWEEPS = 4
REACH = 2 * SWEEPS - 1

GUIDE_UNIT = 128
"""Guide values are int16, which halves the memory traffic; this many make one standard deviation."""
_GUIDE_LIMIT = 32_000
_OWN_CELL = 4
_NO_CHOICE = 9
_FAR = 1e30
# A centre's planes: its pixel count, its place relative to its cell's corner, then its guide channels.
_COUNT, _ROW, _COLUMN, SPECTRUM = 0, 1, 2, 3


class Superpixels(NamedTuple):
    labels: NDArray[np.int32]
    """(row, column): the chosen cell's flat index in a grid with a rim of one cell; 0 where not valid."""
    guide: NDArray[np.int16]
    """(cell row, block of cells, phase, channel, lane)"""
    centres: NDArray[np.float32]
    """(cell row, plane, cell column), with the same rim."""


def superpixels(pixels: Pixels, scaling: Scaling, step: int, compactness: float) -> Superpixels:
    """The sides of `pixels` are multiples of `step`."""
    rows, columns = (side // step for side in pixels.valid.shape)
    blocks, channels = padded(columns) // LANES, len(scaling.projection)
    guide = aligned_zeros((rows, blocks, step * step, channels, LANES), np.int16)
    choices = np.full((rows, blocks, step * step, LANES), _NO_CHOICE, np.uint8)
    centred = aligned_zeros((len(pixels.values), blocks * LANES * step))
    _regroup(*pixels, scaling, step, centred, aligned_zeros((channels, centred.shape[1]), np.int16), guide, choices)

    centres = np.zeros((rows + 2, SPECTRUM + channels, blocks * LANES + 2), np.float32)
    terms = aligned_zeros((9, SPECTRUM + channels, LANES))
    block = aligned_zeros((step * step, SPECTRUM + channels, LANES))
    block[:, _ROW], block[:, _COLUMN] = np.divmod(np.arange(step * step)[:, None], step)
    block[:, _COUNT] = 1
    stiffness = (compactness * GUIDE_UNIT / step) ** 2
    for sweep in range(SWEEPS + 1):
        sums = np.zeros_like(centres)
        _sweep(guide, choices, centres, sums, terms, block, step, stiffness, sweep > 0, sweep < SWEEPS)
        if sweep < SWEEPS:
            centres = sums
            centres[:, _ROW:] /= np.maximum(centres[:, :_ROW], 1)

    labels = np.empty(pixels.valid.shape, np.int32)
    _label(choices, step, labels)
    return Superpixels(labels, guide, centres)


@kernel
def _regroup(
    values: NDArray,
    valid: NDArray,
    scaling: Scaling,
    step: int,
    centred: NDArray,
    projected: NDArray,
    guide: NDArray,
    choices: NDArray,
) -> None:
    """Fill `guide`, and start each valid pixel in its own cell. `centred` and `projected` are a row's scratch."""
    channels, bands = scaling.projection.shape
    for row in range(valid.shape[0]):
        centre_row(values, valid, row, scaling, centred)
        for column in range(0, centred.shape[1], LANES):
            for channel in range(channels):
                value = full(centred, 0)
                for band in range(bands):
                    value += load(centred, (band, column)) * scaling.projection[channel, band]
                store(projected, (channel, column), rounded(min(max(value * GUIDE_UNIT, -_GUIDE_LIMIT), _GUIDE_LIMIT)))
        cell_row, first_phase = row // step, row % step * step
        for block in range(guide.shape[1]):
            lanes = min(LANES, valid.shape[1] // step - block * LANES)
            for across in range(step):
                first, phase = np.uintp(block * LANES * step + across), np.uintp(first_phase + across)
                for channel in range(channels):
                    for lane in range(LANES):
                        guide[cell_row, block, phase, channel, lane] = projected[channel, first + np.uintp(lane * step)]
                for lane in range(lanes):
                    is_valid = valid[row, first + np.uintp(lane * step)]
                    choices[cell_row, block, phase, lane] = _OWN_CELL if is_valid else _NO_CHOICE


@kernel
def _sweep(
    guide: NDArray,
    choices: NDArray,
    centres: NDArray,
    sums: NDArray,
    terms: NDArray,
    block: NDArray,
    step: int,
    stiffness: float,
    choose: bool,
    add_up: bool,
) -> None:
    """Let every pixel choose its nearest centre, and add it to that centre's `sums`."""
    phases, planes = block.shape[:2]
    for row in range(guide.shape[0]):
        for index in range(guide.shape[1]):
            for phase in range(phases):
                for plane in range(SPECTRUM, planes):
                    store(block, (phase, plane, 0), load(guide, (row, index, phase, plane - SPECTRUM, 0)))
            if choose:
                _expand_distances(centres, row, index * LANES, step, stiffness, terms)
                _choose(block, terms, choices, row, index)
            if add_up:
                _add_up(block, choices, row, index, step, sums)


@kernel
def _expand_distances(centres: NDArray, row: int, column: int, step: int, stiffness: float, terms: NDArray) -> None:
    """Write each candidate's squared distance, less the pixel's own square, as a linear form in the pixel's planes."""
    for candidate in range(9):
        down, across = candidate // 3, candidate % 3
        constant = full(centres, 0)
        for plane in range(_ROW, centres.shape[1]):
            shift = step * (down - 1 if plane == _ROW else across - 1 if plane == _COLUMN else 0)
            centre = load(centres, (row + down, plane, column + across)) + shift
            weighted = centre * (stiffness if plane < SPECTRUM else 1.0)
            constant += centre * weighted
            store(terms, (candidate, plane, 0), weighted * -2)
        is_alive = load(centres, (row + down, _COUNT, column + across)) > 0
        store(terms, (candidate, _COUNT, 0), where(is_alive, constant, _FAR))


@kernel
def _choose(block: NDArray, terms: NDArray, choices: NDArray, row: int, index: int) -> None:
    for phase in range(block.shape[0]):
        least, choice = full(terms, _FAR), full(terms, _OWN_CELL)
        for first in range(0, 9, 3):
            left = load(terms, (first, _COUNT, 0))
            middle = load(terms, (first + 1, _COUNT, 0))
            right = load(terms, (first + 2, _COUNT, 0))
            for plane in range(_ROW, block.shape[1]):
                value = load(block, (phase, plane, 0))
                left += value * load(terms, (first, plane, 0))
                middle += value * load(terms, (first + 1, plane, 0))
                right += value * load(terms, (first + 2, plane, 0))
            nearest = min(min(left, middle), right)
            winner = where(left == nearest, first, where(middle == nearest, first + 1, first + 2))
            choice, least = where(nearest < least, winner, choice), min(nearest, least)
        is_valid = load(choices, (row, index, phase, 0)) < _NO_CHOICE
        store(choices, (row, index, phase, 0), where(is_valid, choice, _NO_CHOICE))


@kernel
def _add_up(block: NDArray, choices: NDArray, row: int, index: int, step: int, sums: NDArray) -> None:
    column = index * LANES
    for down in range(3):
        counts = (full(sums, 0), full(sums, 0), full(sums, 0))
        for plane in range(block.shape[1]):
            left = middle = right = full(sums, 0)
            for phase in range(block.shape[0]):
                value, choice = load(block, (phase, plane, 0)), load(choices, (row, index, phase, 0))
                left = where(choice == 3 * down, left + value, left)
                middle = where(choice == 3 * down + 1, middle + value, middle)
                right = where(choice == 3 * down + 2, right + value, right)
            if plane == _COUNT:
                counts = (left, middle, right)
            for across, part in enumerate((left, middle, right)):
                shift = step * (down - 1 if plane == _ROW else across - 1 if plane == _COLUMN else 0)
                place = (row + down, plane, column + across)
                store(sums, place, load(sums, place) + part - counts[across] * shift)


@kernel
def _label(choices: NDArray, step: int, labels: NDArray) -> None:
    columns = labels.shape[1] // step
    offsets = np.zeros(_NO_CHOICE + 1, np.int32)
    for choice in range(_NO_CHOICE):
        offsets[choice] = choice // 3 * (columns + 2) + choice % 3
    for row in range(labels.shape[0]):
        cell_row = row // step
        for across in range(step):
            phase = np.uintp(row % step * step + across)
            for cell in range(columns):
                choice = choices[cell_row, cell // LANES, phase, cell % LANES]
                label = cell_row * (columns + 2) + cell + offsets[choice]
                labels[row, np.uintp(cell * step + across)] = label * (choice != _NO_CHOICE)
