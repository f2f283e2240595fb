"""Lists the raster assets of a STAC item as bands, with the scale, offset and fill that the item states.

`read_items` is the entry point, for STAC 1.1 and earlier. Where a catalog leaves out the calibration, that of the
Sentinel-2 baseline or the Landsat level is used. It neither searches catalogs nor signs URLs.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urljoin

from rsseg.config.credentials import display_name, is_remote
from rsseg.errors import InputError
from rsseg.io import remote
from rsseg.scenes import sensors
from rsseg.scenes.bands import common_name, named_band
from rsseg.scenes.scene import Band
from rsseg.scenes.stored_bands import BandFile, Inventory
from rsseg.sources import landsat, sentinel2
from rsseg.sources.archives import read_metadata

if TYPE_CHECKING:
    from pystac import Asset, Item

_PREVIEW_ROLES = {"thumbnail", "overview", "visual"}
_LANDSAT_LEVEL2_ID = re.compile(r"L[COTE]0\d_L2S[PR]_")
_LANDSAT_REFLECTANCE = (2.75e-5, -0.2)
"""The scale and offset of Collection 2's surface reflectance."""
_LANDSAT_KELVIN = (0.00341802, 149.0)
"""Those of its surface temperature."""
_SENTINEL_SCALE = 1e-4
_SENTINEL_OFFSET = -0.1
_FIRST_BASELINE_WITH_OFFSET = 4


def read_items(location: str) -> list[Inventory]:
    """The bands of the item, or of each item of the saved search, in a JSON file or behind an HTTP URL."""
    from pystac import Item, STACError, STACTypeError

    if is_remote(location) and not remote.is_http(location):
        raise InputError(f"{display_name(location)}: STAC items are read from files and over HTTP. Download it first.")
    text = read_metadata(location)
    try:
        document = json.loads(text)
        is_search = document["type"] == "FeatureCollection"
        items = [Item.from_dict(one, migrate=False) for one in (document["features"] if is_search else [document])]
        inventories = [
            replace(_inventory(item, location), date=_date(item), name=item.id if is_search else None) for item in items
        ]
    except (STACError, STACTypeError, ValueError, LookupError, TypeError, AttributeError):
        raise InputError(
            f"{display_name(location)} is not a valid STAC item. Give the JSON of one item or of a search, "
            "not a catalog."
        ) from None
    if not inventories:
        raise InputError(f"The STAC search {display_name(location)} holds no item. Search again.")
    for inventory in inventories:
        if not inventory.bands and not inventory.sole_raster:
            which = f"{inventory.name} in " if inventory.name else ""
            raise InputError(
                f"The STAC item {which}{display_name(location)} has no raster asset with bands. "
                "Give its files directly."
            )
    return inventories


def _date(item: Item) -> str | None:
    taken = item.datetime or item.common_metadata.start_datetime
    return taken.date().isoformat() if taken else None


def _inventory(item: Item, location: str) -> Inventory:
    sensor = _sensor(item)
    rasters = {key: asset for key, asset in item.assets.items() if _is_raster(asset)}
    # Some catalogs offer each band twice, as GeoTIFF and as JPEG 2000.
    by_preference = sorted(rasters, key=lambda key: "jp2" in (rasters[key].media_type or ""))
    files: dict[str, BandFile] = {}
    quality = None
    for key in by_preference:
        href = _resolve(rasters[key].href, location)
        kind = key.lower().removesuffix(".tif")
        if kind in sensors.QUALITY:
            quality = BandFile(Band(kind), href)
        elif not sensors.AUXILIARY.fullmatch(kind):
            for file in _bands_of(item, key, href, sensor):
                files.setdefault(file.band.name, _with_known_calibration(file, item, sensor))
    images = [key for key in rasters if key.lower() not in sensors.QUALITY]
    if not files and len(images) == 1:
        return Inventory((), quality, sole_raster=_resolve(rasters[images[0]].href, location))
    if sensor:  # its items also list bands of atmosphere, emissivity and the like
        files = {name: file if common_name(name) else replace(file, is_spare=True) for name, file in files.items()}
    order = {name: position for position, name in enumerate((sensor or {}).values())}
    bands = sorted(files.values(), key=lambda file: order.get(file.band.name, len(order)))
    if all(file.is_spare for file in bands):
        bands = [replace(file, is_spare=False) for file in bands]
    notes = ("It has no SCL or QA_PIXEL asset, so clouds are not masked.",) if sensor and not quality else ()
    return Inventory(tuple(bands), quality, notes)


def _sensor(item: Item) -> sensors.Sensor | None:
    platform = str(item.properties.get("platform", "")).lower().replace("_", "-")
    if platform.startswith("sentinel-2"):
        return sensors.MSI
    if platform.startswith("landsat-") and "mss" not in str(item.properties.get("instruments")).lower():
        return sensors.OLI if platform[-1] in "89" else sensors.TM
    return sensors.identify(item.id, item.assets)


def _is_raster(asset: Asset) -> bool:
    media_type = asset.media_type or ""
    is_image = (
        "tiff" in media_type or "jp2" in media_type or display_name(asset.href).lower().endswith((".tif", ".jp2"))
    )
    return is_image and not _PREVIEW_ROLES & set(asset.roles or ())


def _resolve(href: str, item_location: str) -> str:
    if is_remote(item_location):
        return urljoin(item_location, href)
    if href.startswith("file://"):
        return unquote(href.removeprefix("file://"))
    return href if is_remote(href) else str(Path(item_location).parent / href)


def _band_facts(item: Item, key: str) -> list[dict[str, Any]]:
    """What the item says of each band of an asset, without the keys' prefixes.

    STAC 1.0 describes bands in `eo:bands` and `raster:bands`; 1.1 in `bands`, or on the asset itself.
    """
    fields = item.assets[key].extra_fields
    # Before 1.0, an asset held indices into the item's list.
    spectral = [
        item.properties["eo:bands"][entry] if isinstance(entry, int) else entry
        for entry in fields.get("eo:bands") or []
    ]
    by_band: list[tuple[Any, ...]] = list(
        zip_longest(spectral, fields.get("raster:bands") or [], fields.get("bands") or [], fillvalue={})
    )
    described = []
    for entries in by_band or [()]:
        facts = {}
        for entry in (fields, *entries):
            facts.update({name.rpartition(":")[2]: value for name, value in entry.items()})
        described.append(facts)
    return described


def _bands_of(item: Item, key: str, href: str, sensor: sensors.Sensor | None) -> Iterator[BandFile]:
    described = _band_facts(item, key)
    key_label = key.removesuffix(".TIF") if len(described) == 1 else None
    for number, facts in enumerate(described, 1):
        labels = [label for label in (facts.get("name"), key_label, facts.get("common_name")) if label]
        label = next((label for label in labels if common_name(label, sensor)), facts.get("name"))
        if label is None:
            continue
        if common_name(label, sensor) == "nir08" and sensor in (sensors.TM, sensors.OLI):
            label = "nir"
        band = named_band(label, sensor, float(facts.get("scale", 1)), float(facts.get("offset", 0)))
        yield BandFile(
            replace(band, aliases=tuple(dict.fromkeys((*band.aliases, *labels[:2])))),
            href,
            number,
            fill=() if facts.get("nodata") is None else (float(facts["nodata"]),),
            is_calibrated="scale" in facts or "offset" in facts,
            is_spare=band.name in sensors.SPARE,
        )


def _with_known_calibration(file: BandFile, item: Item, sensor: sensors.Sensor | None) -> BandFile:
    """Several catalogs leave out the calibration that the product's level and baseline imply."""
    properties = item.properties
    if sensor is sensors.MSI and properties.get("earthsearch:boa_offset_applied"):
        scale = file.band.scale if file.is_calibrated else _SENTINEL_SCALE
        offset = 0.0
    elif file.is_calibrated:
        return file
    elif sensor is sensors.MSI and "s2:processing_baseline" in properties:
        has_offset = float(properties["s2:processing_baseline"]) >= _FIRST_BASELINE_WITH_OFFSET
        scale = _SENTINEL_SCALE
        offset = _SENTINEL_OFFSET if has_offset else 0.0
    elif _LANDSAT_LEVEL2_ID.match(item.id):
        scale, offset = _LANDSAT_KELVIN if file.band.name == "thermal" else _LANDSAT_REFLECTANCE
    else:
        return file
    fill = sentinel2.FILL if sensor is sensors.MSI else landsat.FILL
    return replace(file, band=replace(file.band, scale=scale, offset=offset), fill=fill, is_calibrated=True)
