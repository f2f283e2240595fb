"""Rasters whose pixel values are classes, read on any grid."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT

from rsseg.core import limits
from rsseg.core.files import key_of
from rsseg.core.grid import Box, Grid
from rsseg.core.legend import name_key
from rsseg.errors import InputError
from rsseg.io.crs import bounds_of, footprints, overlap
from rsseg.io.datasets import Handle
from rsseg.io.vectors import FilePath, require_file, shown
from rsseg.labels.base import MAX_LABEL_CLASSES, LabelClass, Labels
from rsseg.labels.names import class_names

Result = TypeVar("Result")

SCAN_PIXELS = 4_000_000
WARP_TOLERANCE_PIXELS = 1e-4
"""GDAL's default of an eighth would let a pixel's label depend on the tile that it is read in."""
ALIGNMENT_PIXELS = 1e-3
UNDECLARED_FILL = -9_999
"""Values this low are fill, declared or not."""
NO_CLASS_NAMES = frozenset({"nodata", "no data", "unclassified", "unlabelled", "unlabeled", "background", "none", "0"})
_ANY_PLANE = "EPSG:3857"  # the warper needs a CRS, and only needs it to be the same on both sides


@dataclass(frozen=True)
class ClassRaster:
    path: str
    grid: Grid
    dtype: str
    fill: float
    """A value that is no class, given for pixels that are masked or lie outside."""

    @classmethod
    def open(cls, path: FilePath) -> ClassRaster:
        require_file(path)
        return use_raster(path, partial(cls._of, os.fspath(path)))

    @classmethod
    def _of(cls, path: str, dataset: DatasetReader) -> ClassRaster:
        bands = [kind for kind in dataset.colorinterp if kind != ColorInterp.alpha]
        if len(bands) != 1 or dataset.dtypes[0].startswith("complex"):
            raise InputError(
                f"{shown(path)} has {dataset.count} bands, so it is no class raster; "
                "give a raster with one band of class numbers."
            )
        if dataset.height * dataset.width > limits.MAX_PIXELS:
            raise InputError(
                f"{shown(path)} has {dataset.width} x {dataset.height} pixels, over the limit of "
                f"{limits.MAX_PIXELS:,}; cut it to the area of interest."
            )
        return cls(path, Grid.of(dataset), dataset.dtypes[0], _declared_fill(dataset) or 0)

    def touches(self, grid: Grid, box: Box) -> bool:
        if (offset := self._offset_of(grid)) is not None:
            return not _moved(box, offset).clipped(self.grid.box).is_empty
        if not (_is_placed(grid) and _is_placed(self.grid)):
            return False
        return any(overlap(bounds_of(self.grid), place) for place in footprints(grid, box, self.grid.crs))

    def read(self, grid: Grid, box: Box) -> NDArray[np.generic]:
        """(row, column): the value nearest to each pixel's centre."""
        if not self.touches(grid, box):
            return np.full(box.shape, self.fill, self.dtype)
        if (offset := self._offset_of(grid)) is not None:
            return use_raster(self.path, partial(self._cut, _moved(box, offset)))
        first, *others = (use_raster(self.path, partial(self._warped, view)) for view in self._views(grid.cropped(box)))
        for values in others:
            np.copyto(first, values, where=(values != self.fill) & ~np.isnan(values))
        return first

    def _cut(self, wanted: Box, dataset: DatasetReader) -> NDArray[np.generic]:
        inside = wanted.clipped(self.grid.box)
        values = dataset.read(1, window=inside.window)
        if _is_masked(dataset):
            values[dataset.read_masks(1, window=inside.window) == 0] = self.fill
        if inside == wanted:
            return values
        padded = np.full(wanted.shape, self.fill, self.dtype)
        padded[inside.within(wanted)] = values
        return padded

    def _views(self, target: Grid) -> list[Grid]:
        """From degrees to degrees GDAL does not wrap longitudes, so the target is also tried a turn to each side."""
        if not (target.crs and target.crs.is_geographic and self.grid.crs and self.grid.crs.is_geographic):
            return [target]
        turned = [replace(target, transform=Affine.translation(turn, 0) * target.transform) for turn in (0, -360, 360)]
        return [view for view in turned if overlap(bounds_of(view), bounds_of(self.grid))] or [target]

    def _warped(self, target: Grid, dataset: DatasetReader) -> NDArray[np.generic]:
        either = self.grid.crs or target.crs or CRS.from_string(_ANY_PLANE)
        with WarpedVRT(
            dataset, src_crs=either, crs=target.crs or either, transform=target.transform, height=target.height,
            width=target.width, nodata=self.fill, tolerance=WARP_TOLERANCE_PIXELS,
        ) as warped:  # fmt: skip
            return warped.read(1)

    def _offset_of(self, grid: Grid) -> tuple[int, int] | None:
        """The row and column at which `grid` starts, if its pixels are this raster's."""
        own = self.grid
        if not (_is_placed(own) and _is_placed(grid)):
            return (0, 0) if own.box == grid.box else None
        if own.crs and grid.crs and own.crs != grid.crs:
            return None
        a, b, column, d, e, row = (~own.transform * grid.transform)[:6]
        drift = (abs(a - 1) + abs(d)) * grid.width + (abs(b) + abs(e - 1)) * grid.height
        if max(drift, abs(row - round(row)), abs(column - round(column))) > ALIGNMENT_PIXELS:
            return None
        # In degrees, ground that seems far away may be the same ground, a turn of the Earth on.
        if own.crs and own.crs.is_geographic and max(bounds_of(own)[2], bounds_of(grid)[2]) > 180:
            return (0, 0) if (round(row), round(column), own.box) == (0, 0, grid.box) else None
        return round(row), round(column)


@dataclass(frozen=True, kw_only=True, eq=False)
class RasterLabels(Labels):
    raster: ClassRaster

    def read(self, grid: Grid, box: Box) -> NDArray[np.uint16]:
        if not self.touches(grid, box):
            return np.zeros(box.shape, np.uint16)
        return recode(self.raster.read(grid, box), self.code_of_value)

    def touches(self, grid: Grid, box: Box) -> bool:
        return self.raster.touches(grid, box)


def open_raster_labels(path: FilePath, field: str | None = None, zero_is_class: bool = False) -> RasterLabels:
    """0 is a class if another value is declared as nodata, if it has a class's name, or with `zero_is_class`."""
    raster = ClassRaster.open(path)
    names, nodata = use_raster(path, lambda dataset: (class_names(dataset, field), _declared_fill(dataset)))
    found, checksum = _scan(raster)
    zero_is_class = zero_is_class or (name_key(names[0]) not in NO_CLASS_NAMES if 0 in names else nodata is not None)
    values = [value for value in found if value != nodata and (value != 0 or zero_is_class)]
    if not values:
        raise InputError(f"{shown(path)} holds no class: every pixel is 0 or nodata; check that it is the right file.")
    notes = []
    if 0 in found and 0 not in values and nodata is None and 0 not in names:
        notes.append(f"0 in {shown(path)} is taken as no class; if it is one, declare another nodata value.")
    if nodata is None:
        raster = replace(raster, fill=min(set(range(len(values) + 1)) - set(values)))

    by_key: dict[str, LabelClass] = {}
    code_of_value = {}
    for value in values:
        name = names.get(value, str(value))
        code_of_value[value] = by_key.setdefault(name_key(name), LabelClass(len(by_key) + 1, value, name)).code
    classes, grid = tuple(by_key.values()), raster.grid
    identity = (checksum, classes, code_of_value, grid.box, grid.transform[:6], grid.crs and grid.crs.to_wkt())
    return RasterLabels(
        source=shown(path), classes=classes, code_of_value=code_of_value, crs=grid.crs, bounds=bounds_of(grid),
        fingerprint=key_of(repr(identity)), notes=tuple(notes), raster=raster,
    )  # fmt: skip


def recode(values: NDArray, code_of_value: Mapping[int, int]) -> NDArray[np.uint16]:
    """Each value's code; 0 for values that have none."""
    known = np.array(sorted(code_of_value))
    codes = np.array([code_of_value[value] for value in known.tolist()], np.uint16)

    def look_up(wanted: NDArray) -> NDArray[np.uint16]:
        positions = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return np.where(known[positions] == wanted, codes[positions], np.uint16(0))

    if values.itemsize > 2:
        return look_up(values)
    bits = f"u{values.itemsize}"
    return look_up(np.arange(256**values.itemsize, dtype=bits).view(values.dtype))[values.view(bits)]


def use_raster(path: FilePath, action: Callable[[DatasetReader], Result]) -> Result:
    """Opened for each use, so that GDAL's cache does not fill with blocks that are never read again."""
    with Handle(os.fspath(path)) as handle:
        return handle.use(action)


def _declared_fill(dataset: DatasetReader) -> float | None:
    nodata, dtype = dataset.nodata, np.dtype(dataset.dtypes[0])
    if nodata is None or dtype.kind == "f":
        return nodata
    return int(nodata) if np.iinfo(dtype).min <= nodata <= np.iinfo(dtype).max else None


def _is_masked(dataset: DatasetReader) -> bool:
    return MaskFlags.per_dataset in dataset.mask_flag_enums[0]


def _scan(raster: ClassRaster) -> tuple[list[int], int]:
    """The rising values, among which masked pixels count as the fill, and a checksum of the band."""
    block_height, block_width = use_raster(raster.path, lambda dataset: dataset.block_shapes[0])
    width = min(raster.grid.width, max(SCAN_PIXELS // block_height // block_width, 1) * block_width)
    height = max(SCAN_PIXELS // width // block_height, 1) * block_height
    found: set[float] = set()
    checksum = 0
    for box in raster.grid.box.tiles(height, width):
        values = raster.read(raster.grid, box).ravel()
        checksum = zlib.crc32(values.data, checksum)
        # Classes come in runs, so few values are left to sort.
        distinct = np.unique(np.append(values[:1], values[1:][values[1:] != values[:-1]]))
        found.update(value for value in distinct[: 2 * MAX_LABEL_CLASSES].tolist() if UNDECLARED_FILL < value < 2**63)
        if len(found) > MAX_LABEL_CLASSES or any(value % 1 for value in found - {raster.fill}):
            raise InputError(
                f"{shown(raster.path)} holds fractions or over {MAX_LABEL_CLASSES} different values, so it is no "
                "class raster; give one of whole class numbers, resampled only by nearest neighbour."
            )
    return sorted(map(int, found)), checksum


def _is_placed(grid: Grid) -> bool:
    return grid.transform != Affine.identity()


def _moved(box: Box, offset: tuple[int, int]) -> Box:
    rows, columns = offset
    return Box(box.top + rows, box.left + columns, box.bottom + rows, box.right + columns)
