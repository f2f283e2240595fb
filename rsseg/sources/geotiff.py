"""Lists the bands of a single raster of any format: their names, and which of them are not measurements.

`read_stack` is the entry point. It names a band by its description, else its wavelength, else its colour tag. A band
tagged as alpha is believed only if a sample of its pixels looks like one. A netCDF or HDF5 file gives one band for
each variable.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rsseg.config.credentials import display_name
from rsseg.core import limits
from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError
from rsseg.io.raster import Channel, Raster
from rsseg.scenes import sampling, sensors
from rsseg.scenes.bands import common_name, distinct, named_band
from rsseg.scenes.scene import Band
from rsseg.scenes.stored_bands import BandFile, Inventory, RasterOpener

_PLACEHOLDER = re.compile(r"((band|layer|channel)[ _.]?\d+)?", re.I)
_NOT_COLOURS = ("undefined", "gray", "grey", "alpha", "palette", "other_ir")
_OPAQUE = (1, 100, 255, 32767, 65535)
"""The values that writers give to an opaque pixel."""
_LEAST_OPAQUE_SHARE = 0.7
"""Of a real alpha band's non-zero pixels."""
_ENVI_WAVELENGTH = re.compile(r"\s*\(?[\d.]+ \w+meters\)?$")
"""GDAL describes ENVI bands as "name (660 Nanometers)"."""


def read_stack(
    raster: Raster, open_raster: RasterOpener, window_of: Callable[[Grid], Box], names: Sequence[str] = ()
) -> Inventory:
    """A raster's bands, under any `names` given. `window_of` gives the part of a grid that will be mapped."""
    if not raster.channels:
        return _variables(raster, open_raster)
    tagged = [number for number, channel in enumerate(raster.channels, 1) if number > 1 and _may_be_alpha(channel)]
    alpha = next((number for number in reversed(tagged) if _is_alpha(raster, number, window_of(raster.grid))), None)
    mistagged = [number for number in tagged if number != alpha]
    notes = tuple(f"Band {number} is tagged as alpha but holds measurements, so it is read." for number in mistagged)

    # GDAL tags any four bytes as red, green, blue and alpha: where the last is wrong, the rest say nothing.
    labels = {
        number: _label(channel, number, trust_colour=not mistagged)
        for number, channel in enumerate(raster.channels, 1)
        if number != alpha
    }
    if names:
        labels = dict(zip(labels, one_for_each(names, len(labels), raster), strict=True))
    is_described = any(sensors.band_code(label) and not _PLACEHOLDER.fullmatch(label) for label in labels.values())
    sensor = sensors.identify(Path(display_name(raster.location)).name, labels.values()) if is_described else None
    bands = distinct(
        [named_band(label, None if _PLACEHOLDER.fullmatch(label) else sensor) for label in labels.values()]
    )
    files = [BandFile(band, raster.location, number, alpha=alpha) for number, band in zip(labels, bands, strict=True)]
    return replace(inventory_of(files), notes=notes)


def one_for_each(names: Sequence[str], count: int, raster: Raster) -> Sequence[str]:
    """The user's `band_names`, if they are as many as the bands."""
    if len(names) != count:
        raise InputError(
            f"{display_name(raster.location)} has {count} band(s), but `band_names` lists {len(names)}. "
            "Give one name for each."
        )
    return names


def inventory_of(files: list[BandFile]) -> Inventory:
    """Keep quality and auxiliary bands out of the default ones, unless there is nothing else."""
    quality = next((file for file in files if file.band.name.lower() in sensors.QUALITY), None)
    marked = [
        replace(file, is_spare=True) if file is quality or sensors.AUXILIARY.fullmatch(file.band.name) else file
        for file in files
    ]
    if all(file.is_spare for file in marked):
        return Inventory(tuple(replace(file, is_spare=False) for file in files))
    return Inventory(tuple(marked), quality and replace(quality, band=Band(quality.band.name.lower())))


def _label(channel: Channel, number: int, trust_colour: bool) -> str:
    own = _ENVI_WAVELENGTH.sub("", channel.description) if channel.wavelength_nm else channel.description
    if not _PLACEHOLDER.fullmatch(own):
        return own
    if channel.wavelength_nm:
        return f"{channel.wavelength_nm:g}nm"
    if trust_colour and channel.colour not in _NOT_COLOURS and common_name(channel.colour):
        return channel.colour
    return f"band{number}"


def _may_be_alpha(channel: Channel) -> bool:
    return channel.description.lower() == "alpha" or (
        channel.colour == "alpha" and not common_name(channel.description)
    )


def _is_alpha(raster: Raster, number: int, window: Box) -> bool:
    """Where a real alpha band is not 0, it is mostly opaque."""
    for patches in sampling.rounds(window):
        visible_count = opaque_count = 0
        for patch in patches:
            values = raster.read(patch, [number])
            visible_count += int(np.count_nonzero(values > 0))
            highest = values.max().item()
            if highest in _OPAQUE:
                opaque_count += int(np.count_nonzero(values == highest))
        if visible_count:
            return opaque_count >= _LEAST_OPAQUE_SHARE * visible_count
    return True


def variables_of(container: Raster, open_raster: RasterOpener) -> list[Raster]:
    """Those of a netCDF or HDF5 file that are images: the largest."""
    rasters = [open_raster(location) for location in container.subdatasets[: limits.MAX_BANDS]]
    largest = max((raster.grid.box.shape for raster in rasters), key=math.prod, default=None)
    return [raster for raster in rasters if raster.grid.box.shape == largest]


def _variables(container: Raster, open_raster: RasterOpener) -> Inventory:
    """A netCDF or HDF5 file with a variable a band."""
    layers = variables_of(container, open_raster)
    if not layers or any(len(raster.channels) != 1 for raster in layers):
        raise InputError(
            f"{display_name(container.location)} holds neither bands nor two-dimensional variables. "
            "If it has a time axis, give it as `dates`; else save the bands to map as a GeoTIFF."
        )
    labels = [re.split("[:/]", raster.location)[-1] for raster in layers]
    sensor = sensors.identify(Path(container.location).name, labels)
    bands = distinct([named_band(label, sensor) for label in labels])
    inventory = inventory_of([BandFile(band, raster.location) for band, raster in zip(bands, layers, strict=True)])
    return replace(inventory, version=container.version)
