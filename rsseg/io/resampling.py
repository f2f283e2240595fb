"""Reads a raster on another grid, by nearest neighbour. Scenes' bands and class rasters both go through it.

Where the two grids share a CRS and their axes are parallel, a `Placement` picks the pixels by index. Any other pair
needs GDAL's warper, through `warped_view`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from rsseg.core.grid import Box, Grid

ALIGNMENT_PIXELS = 1e-3
"""Grids count as aligned if they drift apart by less than this over their whole extent."""
ANY_PLANE = "EPSG:3857"
"""The warper needs a CRS, and only needs it to be the same on both sides."""

BoxReader = Callable[[NDArray[Any], Box], None]
"""Fills a (band, row, column) array with a box of a raster's own pixels."""


def pixel_mapping(source: Grid, target: Grid) -> Affine:
    """From columns and rows of `target` to those of `source`."""
    if source.transform == target.transform:
        return Affine.identity()
    return ~source.transform * target.transform


def is_aligned(source: Grid, target: Grid) -> bool:
    """Whether the rows and columns of two grids run along each other, in the same CRS."""
    mapping = pixel_mapping(source, target)
    shear = max(abs(mapping.b) * target.height, abs(mapping.d) * target.width)
    return source.crs == target.crs and shear < ALIGNMENT_PIXELS


def whole_pixel_shift(source: Grid, target: Grid) -> Affine | None:
    """The mapping from `target` to `source`, if it only moves by whole pixels. Their CRSs are not compared."""
    mapping = pixel_mapping(source, target)
    columns = round(mapping.c)
    rows = round(mapping.f)
    drift_across = (abs(mapping.a - 1) + abs(mapping.d)) * target.width
    drift_down = (abs(mapping.b) + abs(mapping.e - 1)) * target.height
    if max(drift_across + drift_down, abs(mapping.c - columns), abs(mapping.f - rows)) > ALIGNMENT_PIXELS:
        return None
    return Affine.translation(columns, rows)


class _Axis:
    """Along one axis, the source's pixel under the centre of each pixel from `start` to `stop`."""

    def __init__(self, start: int, stop: int, scale: float, offset: float, length: int) -> None:
        under = np.floor((np.arange(start, stop) + 0.5) * scale + offset).astype(np.intp)
        nearest = under.clip(0, length - 1)
        self.first = int(nearest.min())
        self.stop = int(nearest.max()) + 1
        self.indices = nearest - self.first
        covered = np.flatnonzero(under == nearest)
        self.covered = slice(covered[0], covered[-1] + 1) if len(covered) else slice(0, 0)
        self.is_one_to_one = len(covered) > 0 and bool((np.diff(under) == 1).all())


class Placement:
    """The pixels of an aligned raster on `source` that lie under a box's; `mapping` leads from the box's grid to it."""

    def __init__(self, source: Grid, mapping: Affine, box: Box) -> None:
        self._rows = _Axis(box.top, box.bottom, mapping.e, mapping.f, source.height)
        self._columns = _Axis(box.left, box.right, mapping.a, mapping.c, source.width)
        self._source_box = Box(self._rows.first, self._columns.first, self._rows.stop, self._columns.stop)
        self.shape = box.shape

    def read_into(self, out: NDArray[Any], read: BoxReader, fill: float | None = None) -> None:
        """Fill `out` (band, row, column). Pixels beyond the raster get `fill`, or else the value at its edge."""
        rows = self._rows
        columns = self._columns
        is_one_to_one = rows.is_one_to_one and columns.is_one_to_one
        if is_one_to_one and (fill is not None or self._source_box.shape == self.shape):
            read(out[:, rows.covered, columns.covered], self._source_box)
        else:
            native = np.empty((len(out), *self._source_box.shape), out.dtype)
            read(native, self._source_box)
            out[:] = native.take(columns.indices, axis=2).take(rows.indices, axis=1)
        if fill is not None:
            self.fill_uncovered(out, fill)

    def fill_uncovered(self, values: NDArray[Any], fill: float) -> None:
        """Set the pixels of `values` (..., row, column) that lie beyond the raster."""
        rows = self._rows.covered
        columns = self._columns.covered
        values[..., : rows.start, :] = fill
        values[..., rows.stop :, :] = fill
        values[..., : columns.start] = fill
        values[..., columns.stop :] = fill


def warped_view(dataset: DatasetReader, target: Grid, tolerance_pixels: float, **nodata: float | None) -> WarpedVRT:
    """`dataset` as seen on `target`. Where one side has no CRS, both are taken to share one.

    `nodata` holds `WarpedVRT`'s keywords `src_nodata` and `nodata`.
    """
    source_crs = dataset.crs or target.crs or ANY_PLANE
    return WarpedVRT(
        dataset,
        src_crs=source_crs,
        crs=target.crs or source_crs,
        transform=target.transform,
        height=target.height,
        width=target.width,
        tolerance=tolerance_pixels,
        **nodata,
    )
