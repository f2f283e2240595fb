"""Which values are measurements, and the search for fill that a file does not declare."""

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
_HOLE_SIDE = 4
_OVERRIDE = "set `nodata` to another value, or to `none`, if that is wrong"


@dataclass(frozen=True)
class Fill:
    """Fill beyond the bands' declared values."""

    sentinels: bool = False
    """SENTINELS and HUGE values are fill, in any band."""
    border: float | None = None
    """A value that is fill where every band holds it."""


def strike_fill(valid: NDArray[np.bool_], values: NDArray[Any], nodata: Sequence[Sequence[float]], fill: Fill) -> None:
    """Clear `valid` (row, column) where `values` (band, row, column) are not finite, a band's `nodata`, or `fill`."""
    is_float = values.dtype.kind == "f"
    for plane, declared in zip(values, nodata, strict=True):
        # Most planes hold no fill, which their range shows faster than comparisons do. NaN fails every test here.
        needs_high = is_float or any(value > 0 for value in declared)
        low, high = plane.min().item(), plane.max().item() if needs_high else 0
        if is_float and not -HUGE < low <= high < HUGE:
            valid &= np.abs(plane) < HUGE if fill.sentinels else np.isfinite(plane)
        suspects = {*declared, *(SENTINELS if fill.sentinels else ())}
        if is_float and np.isnan(low):
            low, high = np.fmin.reduce(plane, None).item(), np.inf
        for value in suspects:
            stored = as_stored(value, values.dtype)
            if stored is not None and low <= stored.item() and (value <= 0 or stored.item() <= high):
                valid &= plane != stored
    if fill.border is not None and (is_border := values[0] == fill.border).any():
        for plane in values[1:]:
            is_border &= plane == fill.border
        valid &= ~is_border


def as_stored(value: float, dtype: np.dtype[Any]) -> np.generic | None:
    """`value` in a band's own type, or None if that cannot hold it."""
    if dtype.kind == "f":
        return dtype.type(value) if abs(value) <= float(np.finfo(dtype).max) else None
    bounds = np.iinfo(dtype)
    return dtype.type(value) if bounds.min <= value <= bounds.max and value == int(value) else None


def detect_fill(
    read: Callable[[Box], NDArray[Any]], box: Box, dtype: str, declared: Sequence[float], is_masked: bool
) -> tuple[Fill, tuple[str, ...]]:
    """Look at a sample of `box` for undeclared fill; returns the rule, and notes on what was seen.

    A border is looked for only in a file that says nothing of its fill, by a `declared` number or a mask.
    """
    kind = np.dtype(dtype)
    can_be_sentinel = kind.kind != "u" and kind.itemsize > 1
    border = None if is_masked or np.isfinite(declared).any() else _Border(box, kind)
    if border is None and not can_be_sentinel:
        return Fill(), ()
    seen: set[float] = set()
    for cell in sorted({*next(sampling.rounds(box)), *sampling.rim_cells(box)}):
        values = read(cell)
        if can_be_sentinel:
            extreme = values[(values <= max(SENTINELS)) | (values >= HUGE)]
            is_fill = np.isin(extreme, SENTINELS) | (np.isfinite(extreme) & (np.abs(extreme) >= HUGE))
            seen.update(np.unique(extreme[is_fill])[:3].tolist())
        if border is not None:
            border.add(cell, values)
    seen -= {stored.item() for value in declared if (stored := as_stored(value, kind)) is not None}
    notes = [f"{value:.10g} is taken as undeclared fill (nodata); {_OVERRIDE}." for value in sorted(seen)[:3]]
    border_value = border.fill_value() if border else None
    if border_value is not None:
        notes.append(
            f"Pixels that are {border_value} in every band are taken as undeclared fill (nodata); {_OVERRIDE}."
        )
    return Fill(can_be_sentinel, border_value), tuple(notes)


class _Border:
    """Evidence that black, or white, surrounds the image."""

    def __init__(self, box: Box, dtype: np.dtype[Any]) -> None:
        self._box, self._is_byte = box, dtype.itemsize == 1
        candidates = (0, int(np.iinfo(dtype).max)) if dtype.kind in "iu" else (0,)
        self._rim: dict[int, list[NDArray[np.bool_]]] = {value: [] for value in candidates}
        self._corners = dict.fromkeys(candidates, 0)
        self._has_hole = self._is_multiband = False

    def add(self, cell: Box, values: NDArray[Any]) -> None:
        self._is_multiband = len(values) >= 3
        rows = [
            end for end, on_rim in ((0, cell.top == self._box.top), (-1, cell.bottom == self._box.bottom)) if on_rim
        ]
        columns = [
            end for end, on_rim in ((0, cell.left == self._box.left), (-1, cell.right == self._box.right)) if on_rim
        ]
        for value, rim in self._rim.items():
            is_value = (values == value).all(0)
            rim += [is_value[rows].ravel(), is_value[:, columns].ravel()]
            self._corners[value] += int(is_value[rows][:, columns].sum())
            if value == 0 and not self._has_hole and is_value.any():
                height, width = (side // _HOLE_SIDE for side in cell.shape)
                squares = is_value[: height * _HOLE_SIDE, : width * _HOLE_SIDE]
                self._has_hole = bool(squares.reshape(height, _HOLE_SIDE, width, _HOLE_SIDE).all((1, 3)).any())

    def fill_value(self) -> int | None:
        for value, parts in self._rim.items():
            rim = np.concatenate(parts)
            if value == 0 and self._is_multiband:
                # Only a stretch to bytes makes real ground 0 in every band.
                is_fill = (rim.mean() >= 0.02 and rim.sum() >= 8) or (self._has_hole and not self._is_byte)
            else:
                is_fill = rim.mean() >= 0.2 and rim.sum() >= 8 and self._corners[value] >= (2 if value else 1)
            if is_fill:
                return value
        return None
