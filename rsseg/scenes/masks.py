"""Tells measurements from fill, and searches for fill that a file does not declare.

`detect_fill` looks at a sample of a scene once, for well-known sentinel values and for a black or white border, and
returns a `Fill` rule. `clear_fill` applies the rule and the declared values to every tile. The thresholds are those of
docs/inputs.md; a border that the sample misses stays in the map.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.scenes import sampling

SENTINELS = (-9999, -32767, -32768, -99999, -999999, -2147483647, -2147483648)
HUGE = 1e30
"""Beyond it lie only fill values, such as -3.4e38 and netCDF's 9.97e36."""
_MOST_NOTED = 3
"""How many undeclared values get a note."""
_LEAST_BANDS_FOR_BLACK = 3
"""From this many bands, real ground is 0 in all of them only after a stretch to bytes."""
_BLACK_RIM_SHARE = 0.02
"""How much of the rim must then be 0."""
_RIM_SHARE = 0.2
"""How much of the rim must hold a value that real ground may have too."""
_LEAST_RIM_PIXELS = 8
_HOLE_SIDE = 4
"""A square of zeros this wide is fill even away from the rim."""
_OVERRIDE = "set `nodata` to another value, or to `none`, if that is wrong"


@dataclass(frozen=True)
class Fill:
    """Fill beyond the bands' declared values."""

    sentinels: bool = False
    """SENTINELS and HUGE values are fill, in any band."""
    border: float | None = None
    """A value that is fill where every band holds it."""


def clear_fill(valid: NDArray[np.bool_], values: NDArray[Any], nodata: Sequence[Sequence[float]], fill: Fill) -> None:
    """Clear `valid` (row, column) where `values` (band, row, column) are not finite, a band's `nodata`, or `fill`."""
    for plane, declared in zip(values, nodata, strict=True):
        _clear_band(valid, plane, declared, fill.sentinels)
    if fill.border is None:
        return
    is_border = values[0] == fill.border
    if is_border.any():
        for plane in values[1:]:
            is_border &= plane == fill.border
        valid &= ~is_border


def _clear_band(valid: NDArray[np.bool_], plane: NDArray[Any], declared: Sequence[float], sentinels: bool) -> None:
    """Most planes hold no fill, which their range shows faster than comparisons do."""
    is_float = plane.dtype.kind == "f"
    needs_high = is_float or any(value > 0 for value in declared)
    low = plane.min().item()
    high = plane.max().item() if needs_high else 0
    if is_float and not -HUGE < low <= high < HUGE:  # NaN fails this test too
        valid &= np.abs(plane) < HUGE if sentinels else np.isfinite(plane)
    if is_float and np.isnan(low):
        low = np.fmin.reduce(plane, None).item()
        high = np.inf
    for value in {*declared, *(SENTINELS if sentinels else ())}:
        stored = as_stored(value, plane.dtype)
        if stored is not None and low <= stored.item() and (value <= 0 or stored.item() <= high):
            valid &= plane != stored


def as_stored(value: float, dtype: np.dtype[Any]) -> np.generic | None:
    """`value` in a band's own type, or None if that cannot hold it."""
    if dtype.kind == "f":
        return dtype.type(value) if abs(value) <= float(np.finfo(dtype).max) else None
    bounds = np.iinfo(dtype)
    return dtype.type(value) if bounds.min <= value <= bounds.max and value == int(value) else None


def detect_fill(
    read: Callable[[Box], NDArray[Any]],
    box: Box,
    dtype: str,
    declared: Sequence[float],
    is_masked: bool,
    is_brief: bool = False,
) -> tuple[Fill, tuple[str, ...]]:
    """Look at a sample of `box` for undeclared fill; returns the rule, and notes on what was seen.

    A border is looked for only in a file that says nothing of its fill, by a `declared` number or a mask. A look that
    `is_brief`, for one of many dates, keeps to the corners.
    """
    stored_type = np.dtype(dtype)
    can_hold_sentinels = stored_type.kind != "u" and stored_type.itemsize > 1
    declares_fill = is_masked or np.isfinite(declared).any()
    if declares_fill and (is_brief or not can_hold_sentinels):
        return Fill(can_hold_sentinels), ()

    border = None if declares_fill else _BorderEvidence(box, stored_type)
    seen: set[float] = set()
    patches = sampling.corner_patches(box) if is_brief else {*next(sampling.rounds(box)), *sampling.rim_patches(box)}
    for patch in sorted(patches):
        values = read(patch)
        if can_hold_sentinels:
            seen.update(_sentinels_in(values))
        if border is not None:
            border.add(patch, values)

    stored = [as_stored(value, stored_type) for value in declared]
    undeclared = sorted(seen - {value.item() for value in stored if value is not None})
    notes = [f"{value:.10g} is taken as undeclared fill (nodata); {_OVERRIDE}." for value in undeclared[:_MOST_NOTED]]
    border_value = border.fill_value() if border else None
    if border_value is not None:
        notes.append(
            f"Pixels that are {border_value} in every band are taken as undeclared fill (nodata); {_OVERRIDE}."
        )
    return Fill(can_hold_sentinels, border_value), tuple(notes)


def _sentinels_in(values: NDArray[Any]) -> list[float]:
    extreme = values[(values <= max(SENTINELS)) | (values >= HUGE)]
    is_huge = np.isfinite(extreme) & (np.abs(extreme) >= HUGE)
    found = np.unique(extreme[np.isin(extreme, SENTINELS) | is_huge])
    return found[:_MOST_NOTED].tolist()


class _BorderEvidence:
    """What the patches show of black, or white, around the image."""

    def __init__(self, box: Box, dtype: np.dtype[Any]) -> None:
        self._box = box
        self._is_byte = dtype.itemsize == 1
        candidates = (0, int(np.iinfo(dtype).max)) if dtype.kind in "iu" else (0,)
        self._rim: dict[int, list[NDArray[np.bool_]]] = {value: [] for value in candidates}
        self._corners = dict.fromkeys(candidates, 0)
        self._has_hole = False
        self._band_count = 0

    def add(self, patch: Box, values: NDArray[Any]) -> None:
        self._band_count = len(values)
        rows = _ends(patch.top == self._box.top, patch.bottom == self._box.bottom)
        columns = _ends(patch.left == self._box.left, patch.right == self._box.right)
        for value, rim in self._rim.items():
            is_value = (values == value).all(0)
            rim += [is_value[rows].ravel(), is_value[:, columns].ravel()]
            self._corners[value] += int(is_value[rows][:, columns].sum())
            if value == 0 and not self._has_hole and is_value.any():
                self._has_hole = _holds_square(is_value)

    def fill_value(self) -> int | None:
        return next(filter(self._is_fill, self._rim), None)

    def _is_fill(self, value: int) -> bool:
        rim = np.concatenate(self._rim[value])
        is_long = rim.sum() >= _LEAST_RIM_PIXELS
        if value == 0 and self._band_count >= _LEAST_BANDS_FOR_BLACK:
            return bool(is_long and rim.mean() >= _BLACK_RIM_SHARE) or (self._has_hole and not self._is_byte)
        least_corners = 1 if value == 0 else 2  # one white corner may be a cloud
        return bool(is_long and rim.mean() >= _RIM_SHARE and self._corners[value] >= least_corners)


def _ends(first: bool, last: bool) -> list[int]:
    """The indices of a patch's first and last line, each if it lies on the rim."""
    return [index for index, is_on_rim in ((0, first), (-1, last)) if is_on_rim]


def _holds_square(mask: NDArray[np.bool_]) -> bool:
    rows, columns = (side // _HOLE_SIDE for side in mask.shape)
    squares = mask[: rows * _HOLE_SIDE, : columns * _HOLE_SIDE].reshape(rows, _HOLE_SIDE, columns, _HOLE_SIDE)
    return bool(squares.all((1, 3)).any())
