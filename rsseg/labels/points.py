"""Labelled points, and reading them from a table."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError
from rsseg.io.crs import footprints, to_pixels
from rsseg.io.tables import heading_words, read_table
from rsseg.labels.base import Labels
from rsseg.labels.fields import Classified, classify

EDGE_PIXELS = 1e-6
"""A point on a pixel's edge falls in the later pixel, whatever the rounding."""
_DEGREES = ({"lon", "long", "lng", "longitude", "kinhdo"}, {"lat", "latitude", "vido"})
_PLANE = ({"x", "easting", "east", "xcoord", "coordx", "utmx"}, {"y", "northing", "north", "ycoord", "coordy", "utmy"})


class LabelledPixels(NamedTuple):
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    codes: NDArray[np.uint16]


@dataclass(frozen=True, kw_only=True, eq=False)
class PointLabels(Labels):
    xy: NDArray[np.float64]
    codes: NDArray[np.uint16]

    @classmethod
    def of(cls, source: str, xy: NDArray[np.float64], labels: Classified, crs: CRS | None) -> PointLabels:
        xy, codes = xy[labels.codes > 0], labels.codes[labels.codes > 0]
        (west, south), (east, north) = xy.min(axis=0), xy.max(axis=0)
        digest = hashlib.sha256(xy.tobytes() + codes.tobytes() + repr((labels.classes, str(crs))).encode())
        return cls(
            source=source, classes=labels.classes, code_of_value=labels.code_of_value, crs=crs, xy=xy, codes=codes,
            bounds=(west, south, east, north), fingerprint=digest.hexdigest(), notes=labels.notes,
        )  # fmt: skip

    def points(self, grid: Grid, box: Box) -> LabelledPixels:
        """Every point in `box`, even those that share a pixel. Rows and columns count from the box's corner."""
        placed = _place(self, grid)
        span = slice(*np.searchsorted(placed.rows, [box.top, box.bottom]))
        inside = (box.left <= placed.columns[span]) & (placed.columns[span] < box.right)
        return LabelledPixels(
            placed.rows[span][inside] - box.top, placed.columns[span][inside] - box.left, placed.codes[span][inside]
        )

    def read(self, grid: Grid, box: Box) -> NDArray[np.uint16]:
        rows, columns, codes = self.points(grid, box)
        drawn = np.zeros(box.shape, np.uint16)
        drawn[rows, columns] = codes
        return drawn

    def touches(self, grid: Grid, box: Box) -> bool:
        return len(self.points(grid, box).codes) > 0


@lru_cache(maxsize=8)
def _place(labels: PointLabels, grid: Grid) -> LabelledPixels:
    """The points on the grid, by rising row."""
    x, y = labels.xy.T
    near = np.zeros(len(x), bool)
    for west, south, east, north in footprints(grid, grid.box.grown(max(grid.box) // 100 + 1), labels.crs):
        near |= (west <= x) & (x <= east) & (south <= y) & (y <= north)
    columns, rows = np.floor(to_pixels(labels.xy[near], labels.crs, grid) + EDGE_PIXELS).T
    inside = np.flatnonzero((rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width))
    order = inside[np.argsort(rows[inside], kind="stable")]
    return LabelledPixels(rows[order].astype(np.intp), columns[order].astype(np.intp), labels.codes[near][order])


def read_point_table(path: Path, field: str | None, crs: CRS | None) -> PointLabels:
    table = read_table(
        path,
        lambda header: any(_coordinate_columns(header, axes) for axes in (_DEGREES, _PLANE)),
        "columns of coordinates (x and y, or lon and lat)",
    )
    degrees, plane = _coordinate_columns(table.header, _DEGREES), _coordinate_columns(table.header, _PLANE)
    if crs is None and degrees:
        crs = CRS.from_epsg(4326)
    in_degrees = bool(crs and crs.is_geographic)
    chosen = (degrees or plane) if in_degrees else (plane or degrees)
    # Footnotes and totals have no coordinates.
    rows = [row for row in table.rows if sum(map(bool, row.cells)) > 1 and any(row.cells[axis] for axis in chosen)]
    if not rows:
        raise InputError(f"{path} has no row with coordinates and a class; check that the table was saved.")
    xy = np.column_stack([table.numbers(axis, rows, grouped=not in_degrees) for axis in chosen])
    if in_degrees and len(beyond := np.flatnonzero((np.abs(xy) > (360, 90)).any(axis=1))):
        x, y = xy[beyond[0]]
        raise table.error(
            rows[beyond[0]],
            f"{x:.10g}, {y:.10g} is no longitude and latitude; swap the two columns, or set `crs` to their CRS.",
        )
    attributes = [position for position in range(len(table.header)) if position not in degrees + plane]
    labels = classify(str(path), {table.header[at]: [row.cells[at] for row in rows] for at in attributes}, field)
    if left_out := len(table.rows) - len(rows):
        labels = labels._replace(notes=(*labels.notes, f"Rows of {path} that are no points are left out: {left_out}."))
    return PointLabels.of(str(path), xy, labels, crs)


def _coordinate_columns(header: Sequence[str], axes: tuple[set[str], set[str]]) -> list[int]:
    """The positions of the two columns, or nothing."""
    spellings = [{*words, "".join(words), "".join(words[:2])} for words in map(heading_words, header)]
    found = [
        min((at for at, words in enumerate(spellings) if words & names), key=lambda at: len(header[at]), default=-1)
        for names in axes
    ]
    return found if min(found) >= 0 and found[0] != found[1] else []
