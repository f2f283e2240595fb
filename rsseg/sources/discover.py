"""Finds the scenes that the settings name, and opens each.

`find_sources` expands `inputs` into one `Source` a scene, by file names alone. `open_scene` hands a source to its
provider's module for an `Inventory` of its bands, from which `assemble` makes the scene. To add a provider, recognise
its files in `_recognise` and call its reader in `_inventory_of`.
"""

import os
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import PurePath
from urllib.parse import unquote

from rsseg.config.credentials import display_name, is_remote
from rsseg.config.schema import Input, InputSettings, ReadSettings
from rsseg.core import limits
from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError
from rsseg.io.datasets import FilePath
from rsseg.io.raster import Raster
from rsseg.scenes.layers import Inventory
from rsseg.scenes.scene import Scene
from rsseg.sources import band_files, geotiff, landsat, sentinel2, stac
from rsseg.sources.archives import ARCHIVE, LANDSAT_METADATA, SENTINEL_METADATA, Package
from rsseg.sources.assemble import area_of, assemble
from rsseg.sources.paths import Expander, require_existing
from rsseg.sources.source import Source, with_unique_names

__all__ = ["Source", "find_sources", "open_scene"]


def find_sources(settings: InputSettings, *, skip: Iterable[FilePath] = ()) -> list[Source]:
    """One source a scene, in the order of `inputs`. No raster is opened and no URL fetched.

    Globs and folders leave out the masks, the area of interest, and the folders and files of `skip`, for which a run
    gives its config's `non_inputs`.
    """
    helpers = [settings.aoi and settings.aoi.path, *(entry.mask for entry in settings.inputs)]
    helper_files = [location for location in helpers if location]
    for location in helper_files:
        require_existing(location)
    expander = Expander([*skip, *helper_files])

    # A shell expands `*_B?.TIF` into one input a file, so unnamed inputs with equal settings are looked at together.
    groups: dict[Hashable, tuple[Input, list[str]]] = {}
    order: dict[str, int] = {}
    for position, entry in enumerate(settings.inputs):
        key = position if entry.name or entry.bands else (entry.mask, entry.cloud_mask)
        _, grouped = groups.setdefault(key, (entry, []))
        for location in _locations_of(entry, expander):
            grouped.append(location)
            order.setdefault(location, len(order))

    found = []
    for entry, locations in groups.values():
        found += _sources_of(entry, locations)
    if len(found) > limits.MAX_SCENES:
        raise InputError(f"The inputs hold {len(found):,} scenes; the limit is {limits.MAX_SCENES:,}. Split the batch.")
    found.sort(key=lambda source: order[source.first_file])
    return with_unique_names(found)


def open_scene(source: Source, settings: ReadSettings) -> Scene:
    """Read a source's metadata, and apply `bands`, `nodata`, `aoi` and the input's masks."""
    open_raster = cache(Raster.open)

    def window_of(grid: Grid) -> Box:
        return area_of(grid, settings.aoi, source)[0]

    try:
        inventory = _inventory_of(source)
        if inventory.sole_raster:
            stack = geotiff.read_stack(open_raster(inventory.sole_raster), open_raster, window_of)
            inventory = replace(stack, quality=inventory.quality or stack.quality)
        return assemble(source, inventory, settings, open_raster)
    except OSError as error:
        raise InputError(
            f"Cannot read {source.origin}: {error.strerror}. Check the path and its permissions."
        ) from None


def _inventory_of(source: Source) -> Inventory:
    if source.kind == "raster":
        return Inventory((), sole_raster=source.location)
    if source.kind == "stac":
        return stac.read_item(source.location)
    if source.files:
        return band_files.read_product(source.files, is_users_choice=source.kind == "named_bands")
    package = Package.open(source.location)
    if LANDSAT_METADATA.fullmatch(package.main_name):
        return landsat.read_product(package)
    if SENTINEL_METADATA.fullmatch(package.main_name):
        return sentinel2.read_product(package)
    return Inventory((), sole_raster=package.locate(package.main_name))


def _locations_of(entry: Input, expander: Expander) -> list[str]:
    band_locations = list((entry.bands or {}).values())
    for location in band_locations:
        require_existing(location)
    if entry.path is None:
        return band_locations
    if is_remote(entry.path):
        return [entry.path]
    return [str(path) for path in expander.expand(entry.path)]


def _sources_of(entry: Input, locations: list[str]) -> list[Source]:
    if entry.bands:
        sources = [band_files.named_source(entry.bands)]
    else:
        distinct = {location if is_remote(location) else os.path.realpath(location): location for location in locations}
        grouped, others = band_files.group(list(distinct.values()))
        sources = _without_repeats([*map(_recognise, others), *grouped])
    sources = [replace(source, mask=entry.mask, cloud_mask=entry.cloud_mask) for source in sources]
    if entry.name is None:
        return sources
    if len(sources) == 1:
        return [replace(sources[0], name=entry.name, is_named_by_user=True)]
    return [replace(source, name=f"{entry.name}_{source.name}") for source in sources]


def _recognise(location: str) -> Source:
    path = PurePath(unquote(display_name(location)) if is_remote(location) else location)
    name = path.name.lower()
    is_api_item = is_remote(location) and path.parent.name == "items"
    if name.endswith((".json", ".geojson")) or is_api_item:
        return Source(path.stem if name.endswith("json") else path.name, "stac", location)
    if SENTINEL_METADATA.fullmatch(name):
        return Source(path.parent.name.removesuffix(".SAFE"), "package", location)
    if LANDSAT_METADATA.fullmatch(name):
        return Source(path.stem[: -len("_MTL")], "package", location)
    if archive := ARCHIVE.fullmatch(path.name):
        return Source(archive[1], "package", location)
    return Source(path.stem, "raster", location)


def _without_repeats(sources: list[Source]) -> list[Source]:
    """A glob may catch a Landsat product by both its metadata files, and by its other files too."""
    products: dict[tuple[PurePath, str], Source] = {}
    for source in sources:
        path = PurePath(source.origin)
        if LANDSAT_METADATA.fullmatch(path.name):
            products.setdefault((path.parent, source.name), source)

    def is_part(source: Source) -> bool:
        path = PurePath(source.origin)
        by_metadata_name = products.get((path.parent, path.name.partition("_MTL")[0]))
        owner = by_metadata_name or products.get((path.parent, path.name[: landsat.ID_LENGTH]))
        return owner is not None and owner is not source

    return [source for source in sources if not is_part(source)]
