"""Mapping an xarray DataArray, with the pipeline's own stages and no output folder."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (gives xarray its `.rio`)
import xarray as xr
from affine import Affine

from rsseg.config.load import load_config
from rsseg.config.schema import Clustering
from rsseg.core.grid import Box, Grid
from rsseg.core.workers import start_workers
from rsseg.errors import ConfigError, InputError
from rsseg.io.cache import decoding_session
from rsseg.model.adapt import adapt_to_scene
from rsseg.model.legend import style
from rsseg.model.predict import ScenePainter
from rsseg.pipeline.batch import Batch
from rsseg.pipeline.mapper import Plan
from rsseg.pipeline.progress import Progress
from rsseg.scenes.array import ArrayScene

_SECTIONS = ("bands", "nodata", "features", "granules", "sites", "samples", "model", "legend")
_SPATIAL_NAMES = (("y", "x"), ("lat", "lon"), ("latitude", "longitude"), ("row", "col"))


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
    if unknown := set(settings) - {*_SECTIONS, *Clustering.model_fields}:
        raise ConfigError(
            f"segment() has no setting {min(unknown)}; it takes {', '.join([*Clustering.model_fields, *_SECTIONS])}."
        )
    if classes is None and settings.get("samples") is None and settings.get("model") is None:
        classes = 6
    image = _bands_first(image)
    if isinstance(mask, xr.DataArray):
        mask = mask.transpose(*image.dims[-2:])
    with tempfile.TemporaryDirectory() as cache, start_workers(workers) as pool, decoding_session():
        clustering = {name: value for name, value in settings.items() if name not in _SECTIONS} | {"classes": classes}
        sections = {name: value for name, value in settings.items() if name in _SECTIONS}
        config = load_config({"inputs": cache, "output": cache, "clustering": clustering, **sections})
        plan, batch = Plan.of(config), Batch(config, pool, Progress())
        scene = _scene_of(image, mask, config.bands, config.nodata)
        batch.survey([scene], plan.model)
        plan.prepare(batch, Path(cache))
        model = plan.model or plan.fit(batch, "")[0]
        styling, granulated = (
            style(replace(model, legend_entries=tuple(plan.config.legend))),
            batch.granulate(scene.name, pool),
        )
        painter = ScenePainter.of(model, adapt_to_scene(model, granulated, plan.regions), granulated.store, styling)
        landcover = np.empty(scene.grid.box.shape, np.uint8)
        membership = np.empty((len(styling.legend), *landcover.shape), np.float32)

        def paint(box: Box) -> None:
            tile, (rows, columns) = painter(box), box.within(scene.grid.box)
            tile.memberships[:, 0] = np.nan
            landcover[rows, columns] = tile.values.take(tile.unit_of_pixel)
            for plane, by_unit in zip(membership, tile.memberships, strict=True):
                plane[rows, columns] = by_unit.take(tile.unit_of_pixel)

        list(pool.map(paint, painter.boxes))

    place = image.dims[-2:]
    coordinates = {name: values for name, values in image.coords.items() if set(values.dims) <= set(place)}
    coordinates["class"] = xr.DataArray([entry.value for entry in styling.legend], dims="class")
    coordinates["class_name"] = xr.DataArray([entry.name for entry in styling.legend], dims="class")
    coordinates["class_color"] = xr.DataArray([entry.color for entry in styling.legend], dims="class")
    result = xr.Dataset({"landcover": (place, landcover), "membership": (("class", *place), membership)}, coordinates)
    result["landcover"].rio.write_nodata(0, inplace=True)
    result["membership"].rio.write_nodata(np.nan, inplace=True)
    result.attrs["notes"] = " ".join([*scene.notes, *model.diagnostics["notes"], *batch.notes])
    if not scene.grid.crs:
        return result
    result = result.rio.set_spatial_dims(place[1], place[0]).rio.write_crs(scene.grid.crs)
    return result.rio.write_transform(scene.grid.transform)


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


def _scene_of(image: xr.DataArray, mask: Any, bands: Sequence[int | str] | None, nodata: Any) -> ArrayScene:
    rows, columns = image.dims[-2:]
    placed = image.rio.set_spatial_dims(columns, rows, inplace=False)
    has_coordinates = rows in image.coords and columns in image.coords
    grid = Grid(
        image.shape[-2],
        image.shape[-1],
        placed.rio.transform(recalc=True) if has_coordinates else Affine.identity(),
        placed.rio.crs,
    )
    nodata = image.rio.nodata if nodata is None else nodata
    scene = ArrayScene.of(image.data, band_names=_band_names(image), grid=grid, nodata=nodata, mask=mask, bands=bands)
    # rioxarray leaves these in the attributes where it has not applied them.
    scale, offset = float(image.attrs.get("scale_factor", 1)), float(image.attrs.get("add_offset", 0))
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
