"""A scene whose bands lie in one raster or several."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from rsseg.core.files import key_of
from rsseg.core.grid import Box
from rsseg.io.raster import Raster
from rsseg.scenes import sensors
from rsseg.scenes.layers import Layer, Placement
from rsseg.scenes.masks import Fill, strike_fill
from rsseg.scenes.product import BandFile
from rsseg.scenes.scene import Band, Pixels, Scene

if TYPE_CHECKING:
    from rsseg.scenes.aoi import Outline


@dataclass(frozen=True, kw_only=True)
class RasterScene(Scene):
    layers: tuple[Layer, ...]
    spares: tuple[BandFile, ...] = ()
    nodata: tuple[float, ...] | None = None
    """Replaces every layer's own fill values."""
    fill: Fill = Fill()  # noqa: RUF009 (immutable)
    quality: Layer | None = None
    mask: Raster | None = None
    outline: Outline | None = None

    def read(self, box: Box) -> Pixels:
        return self.read_with_clouds(box)[0]

    def read_with_clouds(self, box: Box) -> tuple[Pixels, NDArray[np.bool_] | None]:
        inside = box.clipped(self.grid.box)
        # Zeroing memory would cost a tenth of a decode, so only boxes that need it pay.
        values = (np.empty if inside == box else np.zeros)((len(self.layers), *box.shape), self.dtype)
        valid = np.zeros(box.shape, bool)
        clouds = None if self.quality is None else np.zeros(box.shape, bool)
        if not inside.is_empty:
            rows, columns = inside.within(box)
            valid[rows, columns] = True if self.outline is None else self.outline.covers(inside)
            if not valid.any():
                values[:] = 0
            elif (cloudy := self._read_inside(inside, values[:, rows, columns], valid[rows, columns])) is not None:
                clouds = np.zeros(box.shape, bool)
                clouds[rows, columns] = cloudy
        return Pixels(values, valid), clouds

    def read_stored(self, box: Box) -> NDArray[Any]:
        """The values alone, of a box inside the grid."""
        values = np.empty((len(self.layers), *box.shape), self.dtype)
        self._read_values(box, values)
        return values

    @property
    def spare_bands(self) -> tuple[Band, ...]:
        return tuple(file.band for file in self.spares)

    def select(self, indices: Sequence[int]) -> Self:
        count = len(self.layers)
        layers = tuple(self.layers[i] if i < count else Layer.open(self.spares[i - count]) for i in indices)
        return replace(self, layers=layers, spares=(), **layer_fields(layers)).fingerprinted(self.fingerprint)

    def fingerprinted(self, base: str) -> Self:
        rasters = {layer.raster.token: layer.raster for layer in (*self.layers, *filter(None, [self.quality]))}
        state = (
            base,
            [(layer.band, layer.number, layer.channel, layer.nodata, layer.alpha) for layer in self.layers],
            [(raster.version, raster.grid.transform[:6]) for raster in (*rasters.values(), *filter(None, [self.mask]))],
            (
                self.grid.box,
                self.grid.transform[:6],
                self.grid.crs and self.grid.crs.to_wkt(),
                [(p.x, p.y) for p in self.grid.gcps],
            ),
            (self.nodata, self.fill, self.quality and self.quality.band, self.outline and self.outline.wkb),
        )
        return replace(self, fingerprint=key_of(repr(state)))

    def _read_inside(self, box: Box, values: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
        """Fill `values`, narrow `valid`, and return the cloudy pixels."""
        for placement, layers in self._read_values(box, values):
            placement.strike_uncovered(valid)
            for number in {layer.channel.mask_band for layer in layers if layer.channel.mask_band}:
                valid &= placement.plane(number, masks=True) > 0
            if layers[0].alpha:
                valid &= placement.plane(layers[0].alpha) > 0
        nodata = [layer.nodata if self.nodata is None else self.nodata for layer in self.layers]
        strike_fill(valid, values, nodata, self.fill)
        if self.mask is not None:
            marks = Placement(self.mask, self.grid, box).plane(1)
            valid &= (marks == 0) | np.isnan(marks)
        if self.quality is None:
            return None
        placement = Placement(self.quality.raster, self.grid, box)
        placement.strike_uncovered(valid)
        fill, cloud = sensors.fill_and_cloud(self.quality.band.name, placement.plane(self.quality.number))
        valid &= ~fill
        cloud &= valid
        valid &= ~cloud
        return cloud

    def _read_values(self, box: Box, values: NDArray[Any]) -> list[tuple[Placement, list[Layer]]]:
        """Neighbouring bands of one file are decoded together."""
        runs, first = [], 0
        for _, run in groupby(self.layers, lambda layer: (layer.raster.token, layer.channel.dtype)):
            layers = list(run)
            placement = Placement(layers[0].raster, self.grid, box)
            numbers = [layer.number for layer in layers]
            placement.read_into(values[first : first + len(layers)], numbers, scene_bytes=len(values) * values.itemsize)
            runs.append((placement, layers))
            first += len(layers)
        return runs


def layer_fields(layers: Sequence[Layer]) -> dict[str, Any]:
    """The fields of a scene that follow from its layers."""
    dtype = np.result_type(*{layer.channel.dtype for layer in layers})
    return {"bands": tuple(layer.band for layer in layers), "dtype": "float32" if dtype == "float16" else dtype.name}
