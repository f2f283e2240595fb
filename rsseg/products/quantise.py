"""Memberships and uncertainty as bytes."""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.legend import Legend
from rsseg.model.painted import PaintedTile

ONE = 250
"""The byte that stands for 1, so that a step is exactly 0.004."""
NODATA = 255
UNCERTAINTY_BANDS = ("ambiguity", "interval width")


def class_rows(legend: Legend) -> NDArray[np.intp]:
    """(value,): each class's place in the legend."""
    rows = np.zeros(256, np.intp)
    rows[[entry.value for entry in legend]] = range(len(legend))
    return rows


def membership_bytes(tile: PaintedTile, legend: Legend) -> NDArray[np.uint8]:
    """(unit, class). Each unit's sum to exactly ONE, and its own class is strictly the strongest."""
    classes, units = tile.memberships.shape
    steps = np.empty((classes, units), np.uint8)
    # Rounding the running total keeps the sum, and moves no membership by a whole step.
    total, handed_out = np.zeros(units, np.float32), np.zeros(units, np.uint8)
    for row, membership in enumerate(tile.memberships):
        total += membership
        due = (
            np.minimum(total * ONE + 0.5, ONE).astype(np.uint8) if row < classes - 1 else np.full(units, ONE, np.uint8)
        )
        steps[row], handed_out = due - handed_out, due

    own_row = class_rows(legend)[tile.values]
    own = steps[own_row, np.arange(units)]
    for row, rival in enumerate(steps):
        close = np.flatnonzero((rival >= own) & (rival > 0) & (own_row != row))
        taken = (rival[close] - own[close]) // 2 + 1
        rival[close] -= taken
        own[close] += taken
    steps[own_row, np.arange(units)] = own
    steps[:, tile.values == 0] = NODATA
    return np.ascontiguousarray(steps.T)


def uncertainty_bytes(tile: PaintedTile, units: NDArray[np.int32] | slice = slice(None)) -> NDArray[np.uint8]:
    """(unit, band). Ambiguity is the confusion index: 1 minus the strongest membership's lead over the second."""
    values = tile.values[units]
    first, second = np.zeros((2, len(values)), np.float32)
    for of_class in tile.memberships:
        membership = of_class[units]
        np.maximum(second, np.minimum(first, membership), out=second)
        np.maximum(first, membership, out=first)
    bands = np.stack([1 - first + second, tile.interval_widths[units]], axis=1)
    steps = (bands.clip(0, 1) * ONE + 0.5).astype(np.uint8)
    steps[values == 0] = NODATA
    return steps
