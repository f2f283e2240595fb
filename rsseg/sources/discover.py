"""Finding the scenes that a config names, and opening each."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath
from urllib.parse import unquote

from rsseg.config.schema import Config, Input
from rsseg.config.values import is_remote
from rsseg.core import limits
from rsseg.errors import InputError
from rsseg.io.datasets import shown
from rsseg.io.raster import Raster
from rsseg.scenes.product import Inventory
from rsseg.scenes.scene import Scene
from rsseg.sources import band_files, landsat, sentinel2, stac
from rsseg.sources.archives import ARCHIVE, LANDSAT_METADATA, SENTINEL_METADATA, Package
from rsseg.sources.assemble import area_of, assemble
from rsseg.sources.geotiff import read_stack
from rsseg.sources.names import unique_names
from rsseg.sources.paths import Expander, require
from rsseg.sources.source import Source

__all__ = ["Source", "find_sources", "open_scene"]


def find_sources(config: Config) -> list[Source]:
    """One source a scene, in the config's order. No raster is opened and no URL fetched."""
    expander = Expander(config)
    if config.aoi and config.aoi.path and not is_remote(config.aoi.path):
        require(Path(config.aoi.path))
    # A shell expands `*_B?.TIF` into one input a file, so unnamed inputs with equal settings are looked at together.
    groups: dict[object, tuple[Input, list[str]]] = {}
    order: dict[str, int] = {}
    for position, entry in enumerate(config.inputs):
        for location in (entry.mask, *(entry.bands or {}).values()):
            if location and not is_remote(location):
                require(Path(location))
        if entry.path is None:
            locations = list((entry.bands or {}).values())
        else:
            locations = [entry.path] if is_remote(entry.path) else [str(path) for path in expander.expand(entry.path)]
        key = position if entry.name or entry.bands else (entry.mask, entry.cloud_mask)
        groups.setdefault(key, (entry, []))[1].extend(locations)
        for location in locations:
            order.setdefault(location, len(order))

    found = [pair for entry, locations in groups.values() for pair in _sources_of(entry, locations)]
    found.sort(key=lambda pair: order[pair[0].files[0][1] if pair[0].files else pair[0].location])
    if len(found) > limits.MAX_SCENES:
        raise InputError(f"The inputs hold {len(found):,} scenes; the limit is {limits.MAX_SCENES:,}. Split the batch.")
    names = unique_names([(source.name, source.source, is_given) for source, is_given in found])
    return [replace(source, name=name) for (source, _), name in zip(found, names, strict=True)]


def open_scene(source: Source, config: Config) -> Scene:
    """Read a source's metadata and apply the config's `bands`, `nodata` and `aoi`, and the input's masks."""
    open_raster = cache(Raster.open)
    try:
        product = _product_of(source)
        if product.sole_raster:
            stack = read_stack(open_raster(product.sole_raster), open_raster, lambda g: area_of(g, config, source)[0])
            product = replace(stack, quality=product.quality or stack.quality)
        return assemble(source, product, config, open_raster)
    except OSError as error:
        raise InputError(
            f"Cannot read {source.source}: {error.strerror}. Check the path and its permissions."
        ) from None


def _product_of(source: Source) -> Inventory:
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


def _sources_of(entry: Input, locations: list[str]) -> list[tuple[Source, bool]]:
    """Each with whether the user gave its name."""
    if entry.bands:
        sources = [band_files.named_source(entry.bands)]
    else:
        distinct = {location if is_remote(location) else os.path.realpath(location): location for location in locations}
        grouped, others = band_files.group(list(distinct.values()))
        sources = _without_repeats([_recognise(location) for location in others] + grouped)
    sources = [replace(source, mask=entry.mask, cloud_mask=entry.cloud_mask) for source in sources]
    if entry.name is None:
        return [(source, False) for source in sources]
    if len(sources) == 1:
        return [(replace(sources[0], name=entry.name), True)]
    return [(replace(source, name=f"{entry.name}_{source.name}"), False) for source in sources]


def _recognise(location: str) -> Source:
    path = PurePath(unquote(shown(location)) if is_remote(location) else location)
    name = path.name.lower()
    if name.endswith((".json", ".geojson")) or (is_remote(location) and path.parent.name == "items"):
        return Source(path.stem if name.endswith("json") else path.name, "stac", location)
    if SENTINEL_METADATA.fullmatch(name):
        return Source(path.parent.name.removesuffix(".SAFE"), "package", location)
    if LANDSAT_METADATA.fullmatch(name):
        return Source(path.name[: -len("_MTL.txt")], "package", location)
    if archive := ARCHIVE.fullmatch(path.name):
        return Source(archive[1], "package", location)
    return Source(path.stem, "raster", location)


def _without_repeats(sources: list[Source]) -> list[Source]:
    """A glob may catch a Landsat product by both its metadata files, and by its other files too."""
    metadata = [source for source in sources if LANDSAT_METADATA.fullmatch(PurePath(source.source).name)]
    products = {(PurePath(source.source).parent, source.name): source for source in reversed(metadata)}

    def is_part(source: Source) -> bool:
        path = PurePath(source.source)
        owner = products.get((path.parent, path.name.partition("_MTL")[0])) or products.get(
            (path.parent, path.name[: landsat.ID_LENGTH])
        )
        return owner is not None and owner is not source

    return [source for source in sources if not is_part(source)]
