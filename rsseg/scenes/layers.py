"""Bands of open rasters, read onto a scene's grid."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError
from rsseg.io.datasets import shown
from rsseg.io.raster import Channel, Raster
from rsseg.scenes.product import BandFile
from rsseg.scenes.scene import Band

_TOLERANCE_PX = 1e-3


@dataclass(frozen=True)
class Layer:
    band: Band
    raster: Raster
    number: int
    nodata: tuple[float, ...]
    alpha: int | None

    @classmethod
    def open(cls, file: BandFile, open_raster: Callable[[str], Raster] = Raster.open) -> Layer:
        raster = open_raster(file.location)
        count = sum(channel.colour != "alpha" for channel in raster.channels)
        if file.number > len(raster.channels) or (file.is_alone and count != 1):
            raise InputError(
                f"{shown(file.location)} holds {len(raster.channels)} bands, so it is unclear which is "
                f"{file.band.name}. Give one file a band, or give this file as `path` and choose with `bands`."
            )
        channel = raster.channels[file.number - 1]
        band = file.band if file.is_calibrated else replace(file.band, scale=channel.scale, offset=channel.offset)
        own = () if channel.nodata is None else (channel.nodata,)
        alpha = 2 if file.is_alone and len(raster.channels) == 2 else file.alpha
        return cls(band, raster, file.number, tuple(dict.fromkeys(own + file.fill)), alpha)

    @property
    def channel(self) -> Channel:
        return self.raster.channels[self.number - 1]


def to_pixels_of(raster: Raster, grid: Grid) -> Affine:
    """From columns and rows of `grid` to those of `raster`."""
    return Affine.identity() if raster.grid.transform == grid.transform else ~raster.grid.transform * grid.transform


def is_aligned(raster: Raster, grid: Grid) -> bool:
    """Whether the raster's rows and columns run along the grid's, in the same CRS."""
    mapping = to_pixels_of(raster, grid)
    return (
        raster.grid.crs == grid.crs and max(abs(mapping.b) * grid.height, abs(mapping.d) * grid.width) < _TOLERANCE_PX
    )


class Placement:
    """The pixels of an aligned raster that lie under the centres of a box's pixels."""

    def __init__(self, raster: Raster, grid: Grid, box: Box) -> None:
        mapping = to_pixels_of(raster, grid)
        rows = np.floor((np.arange(box.top, box.bottom) + 0.5) * mapping.e + mapping.f).astype(np.intp)
        columns = np.floor((np.arange(box.left, box.right) + 0.5) * mapping.a + mapping.c).astype(np.intp)
        self._raster = raster
        self._rows, self._columns = rows.clip(0, raster.grid.height - 1), columns.clip(0, raster.grid.width - 1)
        self._rows_beyond, self._columns_beyond = rows != self._rows, columns != self._columns
        self._box = Box(
            int(self._rows.min()), int(self._columns.min()), int(self._rows.max()) + 1, int(self._columns.max()) + 1
        )
        self._is_one_to_one = all((np.diff(indices) == 1).all() for indices in (self._rows, self._columns))

    def strike_uncovered(self, valid: NDArray[np.bool_]) -> None:
        valid[self._rows_beyond] = False
        valid[:, self._columns_beyond] = False

    def read_into(self, out: NDArray[Any], numbers: Sequence[int], masks: bool = False, scene_bytes: int = 0) -> None:
        if self._is_one_to_one:
            self._raster.read_into(out, self._box, numbers, masks, scene_bytes)
            return
        native = np.empty((len(numbers), *self._box.shape), out.dtype)
        self._raster.read_into(native, self._box, numbers, masks, scene_bytes)
        out[:] = native.take(self._columns - self._box.left, axis=2).take(self._rows - self._box.top, axis=1)

    def plane(self, number: int, masks: bool = False) -> NDArray[Any]:
        dtype = "uint8" if masks else self._raster.channels[number - 1].dtype
        out = np.empty((1, len(self._rows), len(self._columns)), dtype)
        self.read_into(out, [number], masks)
        return out[0]
