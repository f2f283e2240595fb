"""Turns a painted tile's memberships and uncertainty into bytes, for the rasters and the report.

Rounding keeps each unit's memberships summing to exactly 1, and never changes its strongest class or leaves a tie.
Ambiguity is the confusion index of Burrough, van Gaans and Hootsmans (1997).
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.legend import Legend
from rsseg.core.limits import MAX_CLASSES
from rsseg.model.painted import PaintedTile

ONE = 250
"""The byte that stands for 1, so that a step is exactly 0.004."""
NODATA = 255
UNCERTAINTY_BANDS = ("ambiguity", "interval width")


def class_rows(legend: Legend) -> NDArray[np.intp]:
    """(value,): each class's place in the legend."""
    rows = np.zeros(MAX_CLASSES + 1, np.intp)
    rows[[entry.value for entry in legend]] = range(len(legend))
    return rows


def membership_bytes(tile: PaintedTile, legend: Legend) -> NDArray[np.uint8]:
    """(unit, class). Each unit's sum to exactly ONE, and its own class is strictly the strongest."""
    steps = _rounded(tile.memberships)
    _put_in_the_lead(steps, class_rows(legend)[tile.values])
    steps[:, tile.values == 0] = NODATA
    return np.ascontiguousarray(steps.T)


def uncertainty_bytes(tile: PaintedTile, units: NDArray[np.int32] | slice = slice(None)) -> NDArray[np.uint8]:
    """(unit, band). Ambiguity is 1 minus the strongest membership's lead over the second."""
    values = tile.values[units]
    first, second = np.zeros((2, len(values)), np.float32)
    for of_class in tile.memberships:
        membership = of_class[units]
        np.maximum(second, np.minimum(first, membership), out=second)
        np.maximum(first, membership, out=first)
    bands = np.stack([1 - first + second, tile.interval_widths[units]], axis=1)
    return share_bytes(bands, tile, units)


def share_bytes(
    shares: NDArray, tile: PaintedTile, units: NDArray[np.int32] | slice = slice(None)
) -> NDArray[np.uint8]:
    """From values between 0 and 1, with the units first."""
    steps = (shares.clip(0, 1) * ONE + 0.5).astype(np.uint8)
    steps[tile.values[units] == 0] = NODATA
    return steps


def _rounded(memberships: NDArray[np.float32]) -> NDArray[np.uint8]:
    """(class, unit). Rounding the running total keeps the sum, and moves no membership by a whole step."""
    steps = np.empty(memberships.shape, np.uint8)
    total = np.zeros(memberships.shape[1], np.float32)
    handed_out = np.zeros(memberships.shape[1], np.uint8)
    for row, membership in enumerate(memberships[:-1]):
        total += membership
        due = np.minimum(total * ONE + 0.5, ONE).astype(np.uint8)
        steps[row] = due - handed_out
        handed_out = due
    steps[-1] = ONE - handed_out
    return steps


def _put_in_the_lead(steps: NDArray[np.uint8], own_row: NDArray[np.intp]) -> None:
    """Move steps to each unit's own class from any rival that rounding has brought level with it or beyond."""
    units = np.arange(steps.shape[1])
    own = steps[own_row, units]
    for row, rival in enumerate(steps):
        close = np.flatnonzero((rival >= own) & (rival > 0) & (own_row != row))
        taken = (rival[close] - own[close]) // 2 + 1
        rival[close] -= taken
        own[close] += taken
    steps[own_row, units] = own
