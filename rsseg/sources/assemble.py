"""From what a product offers and what the config asks, to a scene."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rsseg.config.schema import Config
from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError
from rsseg.io.crs import describe_grid, grids_overlap
from rsseg.io.datasets import shown
from rsseg.io.raster import Raster
from rsseg.scenes import sensors
from rsseg.scenes.bands import choose
from rsseg.scenes.layers import Layer, is_aligned
from rsseg.scenes.masks import as_stored, detect_fill
from rsseg.scenes.product import BandFile, Inventory
from rsseg.scenes.raster_scene import RasterScene, layer_fields
from rsseg.sources.source import Source

if TYPE_CHECKING:
    from rsseg.scenes.aoi import Outline


def assemble(source: Source, product: Inventory, config: Config, open_raster: Callable[[str], Raster]) -> RasterScene:
    layers = tuple(Layer.open(file, open_raster) for file in _chosen_files(product, config, source))
    for layer in layers:
        if layer.channel.colour == "palette":
            raise InputError(
                f"{shown(layer.raster.location)} is a palette image: its values are class or colour codes, not "
                "measurements. Give the imagery itself; `rsseg assess` judges a class map."
            )
    quality = Layer.open(product.quality, open_raster) if product.quality and source.cloud_mask else None
    whole = _finest_grid(layers, quality)
    window, outline = area_of(whole, config, source)
    grid = whole if window == whole.box else whole.cropped(window)
    scene = RasterScene(
        name=source.name,
        source=source.source,
        grid=grid,
        fingerprint="",
        notes=product.notes + _choice_notes(product, layers, config) + _grid_notes(grid),
        layers=layers,
        spares=() if config.bands else tuple(file for file in product.bands if file.is_spare),
        quality=quality,
        mask=None if source.mask is None else _mask_on(grid, whole, source.mask),
        outline=outline,
        **layer_fields(layers),
    )
    return _with_fill(scene, config).fingerprinted(product.version)


def area_of(grid: Grid, config: Config, source: Source) -> tuple[Box, Outline | None]:
    if config.aoi is None:
        return grid.box, None
    from rsseg.scenes.aoi import locate

    return locate(config.aoi, grid, source.source)


def _chosen_files(product: Inventory, config: Config, source: Source) -> list[BandFile]:
    if config.bands is None:
        return [file for file in product.bands if not file.is_spare]
    choices, alpha = config.bands, product.bands[0].alpha
    if alpha in choices:
        raise InputError(f"{source.source}: band {alpha} is an alpha mask. Drop it from `bands`.")
    offered = list(product.bands)
    if alpha:  # numbers are the file's own, and so count its alpha band
        by_number: dict[int | str, str] = {file.number: file.band.name for file in offered}
        choices = [by_number.get(choice, choice) for choice in choices]
    elif _has_several_files(product):  # numbers are those that `rsseg info` shows
        offered.sort(key=lambda file: file.is_spare)
    return [offered[index] for index in choose([file.band for file in offered], choices, source.source)]


def _has_several_files(product: Inventory) -> bool:
    return len({file.location for file in product.bands}) > 1


def _choice_notes(product: Inventory, layers: Sequence[Layer], config: Config) -> tuple[str, ...]:
    """A number in `bands` is easily taken for the sensor's own band number."""
    numbered = [
        f"{choice} is {layer.band.name} ({layer.band.aliases[0]})"
        for choice, layer in zip(config.bands or (), layers, strict=False)
        if isinstance(choice, int) and layer.band.aliases and sensors.band_code(layer.band.aliases[0])
    ]
    if not numbered or not _has_several_files(product):
        return ()
    return (f"Numbers in `bands` count as `rsseg info` lists them: {', '.join(numbered)}.",)


def _finest_grid(layers: Sequence[Layer], quality: Layer | None) -> Grid:
    finest = min((layer.raster for layer in layers), key=lambda raster: abs(raster.grid.transform.determinant))
    grid = finest.grid
    if grid.transform.is_degenerate:
        raise InputError(f"{shown(finest.location)} has pixels of size 0. Mend its georeferencing.")
    for raster in (layer.raster for layer in (*layers, *filter(None, [quality]))):
        is_placed = not (grid.transform.is_identity or raster.grid.transform.is_identity)
        fits = grids_overlap(raster.grid, grid) if is_placed else raster.grid.box == grid.box
        if raster is not finest and not (fits and is_aligned(raster, grid)):
            raise InputError(
                f"The bands of one scene must share a CRS and cover the same ground, but {shown(raster.location)} is "
                f"{describe_grid(raster.grid)} and {shown(finest.location)} is {describe_grid(grid)}. Check the files, or warp one."
            )
    return grid


def _mask_on(grid: Grid, whole: Grid, location: str) -> Raster:
    mask = Raster.open(location)
    if len(mask.channels) != 1:
        raise InputError(f"The mask {shown(location)} has {len(mask.channels)} bands. Give one, non-zero to leave out.")
    is_placed = not (mask.grid.transform.is_identity or whole.transform.is_identity)
    if mask.grid.box == whole.box and (
        not is_placed or (mask.grid.transform == whole.transform and mask.grid.crs == whole.crs)
    ):
        return replace(mask, grid=whole if not whole.gcps else Grid(*whole.box.shape))
    if not is_placed or not grids_overlap(mask.grid, whole):
        raise InputError(
            f"The mask {shown(location)} is {describe_grid(mask.grid)}, which does not meet the scene's {describe_grid(whole)}. "
            "Give this scene's own mask."
        )
    return mask.warped(grid)


def _with_fill(scene: RasterScene, config: Config) -> RasterScene:
    if config.nodata == "none":
        return replace(scene, nodata=())
    if config.nodata is not None:
        if math.isfinite(config.nodata) and as_stored(config.nodata, np.dtype(scene.dtype)) is None:
            note = f"`nodata: {config.nodata:g}` cannot occur in {scene.dtype} values, so the file's own fill applies."
            return _with_fill(replace(scene, notes=(*scene.notes, note)), config.model_copy(update={"nodata": None}))
        return replace(scene, nodata=(config.nodata,))
    declared = [value for layer in scene.layers for value in layer.nodata]
    is_masked = any(layer.alpha or layer.channel.mask_band for layer in scene.layers)
    fill, notes = detect_fill(scene.read_stored, scene.grid.box, scene.dtype, declared, is_masked)
    return replace(scene, fill=fill, notes=scene.notes + notes)


def _grid_notes(grid: Grid) -> tuple[str, ...]:
    if grid.gcps:
        return ("It is placed by ground control points only, which the map keeps.",)
    return () if grid.crs else ("It has no CRS, so areas are given in pixels and shares only.",)
