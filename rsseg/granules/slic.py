"""Multiband SLIC (Achanta et al. 2012, doi:10.1109/TPAMI.2012.120) on a fixed grid of cells.

Each cell of step x step pixels holds one seed, and a pixel chooses among the seeds of the nine cells around it. So a
granule is named by its cell, and a pixel's label depends only on pixels within `REACH` cells.

Pixels are regrouped so that the lanes of a vector are neighbouring cells, at the same place (the "phase") within each
cell. The nine candidates of sixteen pixels are then nine plain loads, whatever the step.
"""

from typing import Any, NamedTuple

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
_COUNT, _ROW, _COLUMN, _SPECTRUM = 0, 1, 2, 3


class Superpixels(NamedTuple):
    labels: NDArray[np.int32]
    """(row, column): the chosen cell's flat index in a grid with a rim of one cell; 0 where not valid."""
    guide: NDArray[np.int16]
    """(cell row, block of cells, phase, channel, lane)"""
    guide_offsets: tuple[NDArray[np.intp], NDArray[np.intp]]
    """By row and by column; their sum is a pixel's first channel in the flat `guide`, and each next is LANES on."""
    seeds: NDArray[np.float32]
    """(label, 2 + channel): each centre's cell row, cell column and spectrum. Label 0 is infinitely far."""


def superpixels(pixels: Pixels, scaling: Scaling, step: int, compactness: float) -> Superpixels:
    """The sides of `pixels` are multiples of `step`."""
    rows, columns = (side // step for side in pixels.valid.shape)
    blocks, channels = padded(columns) // LANES, len(scaling.projection)
    guide = aligned_zeros((rows, blocks, step * step, channels, LANES), np.int16)
    choices = np.full((rows, blocks, step * step, LANES), _NO_CHOICE, np.uint8)
    centred = aligned_zeros((len(pixels.values), blocks * LANES * step))
    _regroup(*pixels, scaling, step, centred, aligned_zeros((channels, centred.shape[1]), np.int16), guide, choices)

    centres = np.zeros((rows + 2, _SPECTRUM + channels, blocks * LANES + 2), np.float32)
    _seed(guide, choices, step, centres)
    terms = aligned_zeros((9, _SPECTRUM + channels, LANES))
    stiffness = (compactness * GUIDE_UNIT / step) ** 2
    for sweep in range(SWEEPS):
        phases = phases_of(sweep, step)
        block = aligned_zeros((len(phases), _SPECTRUM + channels + 1, LANES))
        block[:, _COUNT], (block[:, _ROW], block[:, _COLUMN]) = 1, np.divmod(phases[:, None], step)
        sums = np.zeros_like(centres[: len(centres) * (sweep < SWEEPS - 1)])
        _sweep(guide, choices, phases, centres, sums, terms, block, step, stiffness)
        _move(sums, centres)

    labels = np.empty(pixels.valid.shape, np.int32)
    down, across = np.divmod(np.arange(_NO_CHOICE + 1), 3)
    _label(choices, step, down * (columns + 2) + across, labels)
    seeds = np.empty((rows + 2, columns + 2, 2 + channels), np.float32)
    seeds[..., 0], seeds[..., 1] = np.ogrid[-1 : rows + 1, -1 : columns + 1]
    seeds[..., 2:], seeds[0, 0] = centres[:, _SPECTRUM:, : columns + 2].transpose(0, 2, 1), np.inf
    return Superpixels(labels, guide, _guide_offsets(guide, labels.shape, step), seeds.reshape(-1, 2 + channels))


def _guide_offsets(guide: NDArray, shape: tuple[int, ...], step: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    (cell_rows, down), (cell_columns, across) = (np.divmod(np.arange(side), step) for side in shape)
    a_row, a_block, a_phase = (guide[(0,) * depth].size for depth in (1, 2, 3))
    return (
        cell_rows * a_row + down * step * a_phase,
        cell_columns // LANES * a_block + across * a_phase + cell_columns % LANES,
    )


def phases_of(sweep: int, step: int) -> NDArray[np.intp]:
    """Before the last sweep, alternate colours of a chessboard place the centres about as well as all pixels would."""
    phases = np.arange(step * step)
    return phases if sweep == SWEEPS - 1 or step < 4 else phases[(phases // step + phases % step + sweep) % 2 == 0]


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
def _seed(guide: NDArray, choices: NDArray, step: int, centres: NDArray) -> None:
    """Start each centre at the mean of its cell's valid pixels."""
    for row in range(guide.shape[0]):
        for index in range(guide.shape[1]):
            count = rows = columns = full(centres, 0)
            for down in range(step):
                for across in range(step):
                    one = where(load(choices, (row, index, down * step + across, 0)) < _NO_CHOICE, 1, 0)
                    count, rows, columns = count + one, rows + one * down, columns + one * across
            share, column = 1 / max(count, 1), index * LANES + 1
            store(centres, (row + 1, _COUNT, column), count)
            store(centres, (row + 1, _ROW, column), rows * share)
            store(centres, (row + 1, _COLUMN, column), columns * share)
            for channel in range(guide.shape[3]):
                whole = full(centres, 0)
                for phase in range(step * step):
                    whole += load(guide, (row, index, phase, channel, 0))
                store(centres, (row + 1, _SPECTRUM + channel, column), whole * share)


@kernel
def _move(sums: NDArray, centres: NDArray) -> None:
    """A centre that won no pixel stays where it is."""
    for row in range(len(sums)):
        for column in range(1, sums.shape[2] - 1, LANES):
            count = load(sums, (row, _COUNT, column))
            share = 1 / max(count, 1)
            for plane in range(_ROW, sums.shape[1]):
                place = (row, plane, column)
                store(centres, place, where(count > 0, load(sums, place) * share, load(centres, place)))


@kernel
def _sweep(
    guide: NDArray,
    choices: NDArray,
    phases: NDArray,
    centres: NDArray,
    sums: NDArray,
    terms: NDArray,
    block: NDArray,
    step: int,
    stiffness: float,
) -> None:
    """Let the pixels at `phases` choose their nearest centres, and add them to `sums` unless it is empty.

    `block` holds their planes, as the centres have them, and then their choices.
    """
    planes = centres.shape[1]
    for row in range(guide.shape[0]):
        for index in range(guide.shape[1]):
            _expand_distances(centres, row, index * LANES, step, stiffness, terms)
            for place, phase in enumerate(phases):
                for plane in range(_SPECTRUM, planes):
                    store(block, (place, plane, 0), load(guide, (row, index, phase, plane - _SPECTRUM, 0)))
                is_valid = load(choices, (row, index, phase, 0)) < _NO_CHOICE
                choice = where(is_valid, _nearest(block, place, terms), _NO_CHOICE)
                store(block, (place, planes, 0), choice)
                store(choices, (row, index, phase, 0), choice)
            if len(sums):
                _add_up(block, row, index * LANES, step, terms, sums)


@kernel
def _expand_distances(centres: NDArray, row: int, column: int, step: int, stiffness: float, terms: NDArray) -> None:
    """Write each candidate's squared distance, less the pixel's own square, as a linear form in the pixel's planes."""
    for candidate in range(9):
        down, across = candidate // 3, candidate % 3
        constant = full(centres, 0)
        for plane in range(_ROW, centres.shape[1]):
            centre = load(centres, (row + down, plane, column + across)) + _shift(plane, down, across, step)
            weighted = centre * (stiffness if plane < _SPECTRUM else 1.0)
            constant += centre * weighted
            store(terms, (candidate, plane, 0), weighted * -2)
        is_alive = load(centres, (row + down, _COUNT, column + across)) > 0
        store(terms, (candidate, _COUNT, 0), where(is_alive, constant, _FAR))


@kernel
def _nearest(block: NDArray, place: int, terms: NDArray) -> Any:
    """The nine distances are three rows of three, so that all stay in registers."""
    zero = full(terms, 0)
    above = level = below = (zero, zero, zero)
    for plane in range(terms.shape[1]):
        value = load(block, (place, plane, 0))
        above = _add_terms(above, value, terms, 0, plane)
        level = _add_terms(level, value, terms, 3, plane)
        below = _add_terms(below, value, terms, 6, plane)
    least, choice = full(terms, _FAR), full(terms, _OWN_CELL)
    for candidate, distance in enumerate(above + level + below):
        choice, least = where(distance < least, candidate, choice), min(distance, least)
    return choice


@kernel
def _add_terms(distances: Any, value: Any, terms: NDArray, first: int, plane: int) -> Any:
    return (
        distances[0] + value * load(terms, (first, plane, 0)),
        distances[1] + value * load(terms, (first + 1, plane, 0)),
        distances[2] + value * load(terms, (first + 2, plane, 0)),
    )


@kernel
def _add_up(block: NDArray, row: int, column: int, step: int, parts: NDArray, sums: NDArray) -> None:
    planes = sums.shape[1]
    for first in range(0, 9, 3):
        for plane in range(planes):
            left = middle = right = full(sums, 0)
            for place in range(len(block)):
                value, choice = load(block, (place, plane, 0)), load(block, (place, planes, 0))
                left = where(choice == first, left + value, left)
                middle = where(choice == first + 1, middle + value, middle)
                right = where(choice == first + 2, right + value, right)
            store(parts, (first, plane, 0), left)
            store(parts, (first + 1, plane, 0), middle)
            store(parts, (first + 2, plane, 0), right)
    # In this order, stores that overlap by a lane or two are far apart, and do not stall the loads that follow.
    for across in range(3):
        for down in range(3):
            count = load(parts, (3 * down + across, _COUNT, 0))
            for plane in range(planes):
                part = load(parts, (3 * down + across, plane, 0)) - count * _shift(plane, down, across, step)
                target = (row + down, plane, column + across)
                store(sums, target, load(sums, target) + part)


@kernel
def _shift(plane: int, down: int, across: int, step: int) -> int:
    """How far a candidate's cell lies from the pixel's own, in one plane."""
    return step * (down - 1 if plane == _ROW else across - 1 if plane == _COLUMN else 0)


@kernel
def _label(choices: NDArray, step: int, offsets: NDArray, labels: NDArray) -> None:
    columns = labels.shape[1] // step
    for row in range(labels.shape[0]):
        cell_row = row // step
        for across in range(step):
            phase = np.uintp(row % step * step + across)
            for cell in range(columns):
                choice = choices[cell_row, cell // LANES, phase, cell % LANES]
                label = cell_row * (columns + 2) + cell + offsets[choice]
                labels[row, np.uintp(cell * step + across)] = label * (choice != _NO_CHOICE)
