"""`rsseg.segment`: maps an xarray DataArray through the same `Mapper` as the command line, with no output folder.

The granules go to a temporary folder, and the result is held in memory.
"""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (gives xarray its `.rio`)
import xarray as xr
from affine import Affine
from numpy.typing import NDArray

from rsseg.config.load import load_settings
from rsseg.config.schema import Clustering, ImageSettings, ReadSettings
from rsseg.core.grid import Box, Grid
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers, start_workers
from rsseg.errors import ConfigError, InputError
from rsseg.io.cache import decoding_session
from rsseg.model.legend import style
from rsseg.model.painted import Painter
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.mapper import Mapper
from rsseg.pipeline.plan import Plan
from rsseg.pipeline.progress import Progress
from rsseg.scenes.array import ArrayScene

_SECTIONS = ("bands", "nodata", "features", "granules", "sites", "samples", "model", "legend")
_SPATIAL_NAMES = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"), ("row", "col"))
_DEFAULT_CLASSES = 6


def segment(
    image: xr.DataArray,
    classes: int | str | None = None,
    *,
    mask: Any = None,
    workers: int | None = None,
    **settings: Any,
) -> xr.Dataset:
    """Map an image with two spatial dimensions and at most one of bands, held in NumPy or Dask.

    `settings` are the keys of the config's `clustering` (such as `method` and `seed`), and its sections `bands`,
    `nodata`, `features`, `granules`, `sites`, `samples`, `model` and `legend`. `mask` is False where to leave out.

    Returns `landcover` (y, x), with 0 for nodata, and `membership` (class, y, x), with NaN for nodata. Both are in
    memory; a Dask array is computed tile by tile.
    """
    checked = _checked(classes, settings)
    image = _bands_first(image)
    if isinstance(mask, xr.DataArray):
        mask = mask.transpose(*image.dims[-2:])
    with tempfile.TemporaryDirectory() as cache, start_workers(workers) as pool, decoding_session():
        plan = Plan.of(checked)
        scene = _scene_of(image, mask, checked)
        mapper = Mapper(plan, Path(cache), pool, Progress())
        batch, notes = mapper.plan_granules(mapper.survey(Batch({scene.name: scene})))
        model = plan.model or mapper.fit(mapper.training_set(mapper.granulate(batch)), plan.samples)
        styling = style(model)
        prediction = mapper.predict(model, styling, batch.scenes[scene.name])
        landcover, membership = _painted(prediction.painter, scene.grid, len(styling.legend), pool)

    result = _dataset(image, scene.grid, styling.legend, landcover, membership)
    result.attrs["notes"] = " ".join([*scene.notes, *model.diagnostics["notes"], *notes])
    return result


def _checked(classes: int | str | None, settings: Mapping[str, Any]) -> ImageSettings:
    known = [*Clustering.model_fields, *_SECTIONS]
    if unknown := set(settings) - set(known):
        raise ConfigError(f"segment() has no setting {min(unknown)}; it takes {', '.join(known)}.")
    if classes is None and settings.get("samples") is None and settings.get("model") is None:
        classes = _DEFAULT_CLASSES
    sections = {name: value for name, value in settings.items() if name in _SECTIONS}
    clustering = {name: value for name, value in settings.items() if name not in _SECTIONS}
    return load_settings(ImageSettings, sections | {"clustering": clustering | {"classes": classes}})


def _painted(painter: Painter, grid: Grid, classes: int, workers: Workers) -> tuple[NDArray, NDArray]:
    """The whole scene's class values and memberships."""
    landcover = np.empty(grid.box.shape, np.uint8)
    membership = np.empty((classes, *grid.box.shape), np.float32)

    def paint(box: Box) -> None:
        tile = painter(box)
        tile.memberships[:, 0] = np.nan
        place = box.within(grid.box)
        landcover[place] = tile.values.take(tile.unit_of_pixel)
        for plane, by_unit in zip(membership, tile.memberships, strict=True):
            plane[place] = by_unit.take(tile.unit_of_pixel)

    list(workers.map(paint, painter.boxes))
    return landcover, membership


def _dataset(image: xr.DataArray, grid: Grid, legend: Legend, landcover: NDArray, membership: NDArray) -> xr.Dataset:
    """The result, on the image's own coordinates."""
    place = image.dims[-2:]
    coordinates = {name: values for name, values in image.coords.items() if set(values.dims) <= set(place)}
    coordinates["class"] = xr.DataArray([entry.value for entry in legend], dims="class")
    coordinates["class_name"] = xr.DataArray([entry.name for entry in legend], dims="class")
    coordinates["class_color"] = xr.DataArray([entry.color for entry in legend], dims="class")
    result = xr.Dataset({"landcover": (place, landcover), "membership": (("class", *place), membership)}, coordinates)
    result["landcover"].rio.write_nodata(0, inplace=True)
    result["membership"].rio.write_nodata(np.nan, inplace=True)
    if not grid.crs:
        return result
    result = result.rio.set_spatial_dims(place[1], place[0]).rio.write_crs(grid.crs)
    return result.rio.write_transform(grid.transform)


def _bands_first(image: xr.DataArray) -> xr.DataArray:
    if not isinstance(image, xr.DataArray):
        raise InputError(
            f"segment() takes an xarray.DataArray, not a {type(image).__name__}; wrap an array in one, "
            "or call a Dataset's .to_dataarray('band')."
        )
    place = next((pair for pair in _SPATIAL_NAMES if set(pair) <= set(image.dims)), image.dims[-2:])
    image = image.transpose(..., *place)
    image = image.squeeze([dim for dim in image.dims[:-2] if image.sizes[dim] == 1 and image.ndim > 3])
    if image.ndim not in (2, 3):
        raise InputError(
            f"The image has the dimensions {image.dims}; select or stack them so that only (band, y, x) remain."
        )
    return image


def _scene_of(image: xr.DataArray, mask: Any, reading: ReadSettings) -> ArrayScene:
    rows, columns = image.dims[-2:]
    placed = image.rio.set_spatial_dims(columns, rows, inplace=False)
    has_coordinates = rows in image.coords and columns in image.coords
    grid = Grid(
        image.shape[-2],
        image.shape[-1],
        placed.rio.transform(recalc=True) if has_coordinates else Affine.identity(),
        placed.rio.crs,
    )
    nodata = image.rio.nodata if reading.nodata is None else reading.nodata
    scene = ArrayScene.of(
        image.data, band_names=_band_names(image), grid=grid, nodata=nodata, mask=mask, bands=reading.bands
    )
    # rioxarray leaves these in the attributes where it has not applied them.
    scale = float(image.attrs.get("scale_factor", 1))
    offset = float(image.attrs.get("add_offset", 0))
    return replace(scene, bands=tuple(replace(band, scale=scale, offset=offset) for band in scene.bands))


def _band_names(image: xr.DataArray) -> list[str] | None:
    if image.ndim == 2:
        return None
    labels = image[image.dims[0]].values
    if all(isinstance(label, str) for label in labels.tolist()):
        return list(labels)
    names = image.attrs.get("long_name")
    if not isinstance(names, tuple | list) or not all(names):
        return None
    if labels.dtype.kind == "i" and labels.min() >= 1 and labels.max() <= len(names):
        return [names[number - 1] for number in labels]  # selecting bands does not select their names
    return list(names) if len(names) == len(labels) else None
