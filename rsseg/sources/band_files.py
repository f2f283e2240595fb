"""Reads scenes with one file a band: named in the config, or recognised by their file names.

`named_source` and `group` find such scenes, and `read_product` lists their bands. Files are grouped only if their names
show a known sensor, so that tiles named `B1` and `B2` stay scenes of their own.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath

from rsseg.config.credentials import display_name, is_remote
from rsseg.scenes import sensors
from rsseg.scenes.bands import distinct, named_band
from rsseg.scenes.stored_bands import BandFile, Inventory
from rsseg.sources import landsat, sentinel2
from rsseg.sources.archives import Package
from rsseg.sources.geotiff import inventory_of
from rsseg.sources.source import Source

_BAND_FILE = re.compile(
    r"(?P<scene>.*?)[_.-]?(?<![a-z0-9])(?P<label>(?:S[RT]_)?B(?:\d\d?|8A)(?:_VCID_\d)?|SCL|CLD|SNW|AOT|WVP|TCI|BQA"
    r"|(?:SR_)?QA_[A-Z]+|(?:ST|SR)_(?!B\d)[A-Z_]+|[SV][AZ]A)(?:_(?P<metres>\d\d)m)?\.(?:tiff?|jp2)",
    re.I,
)
_LAST_WORD = re.compile(r"([_. -]+S[RT])?[_. -]*[^_. -]*$")
"""What a common prefix of file names holds of the band's label, such as `_SR_B`."""
_RESOLUTION_FOLDER = re.compile(r"R\d0m")
_UNCALIBRATED = "No product metadata lies with these band files, so their values are used as stored."

_Member = tuple[re.Match[str], str]
"""A file's parsed name, and its location."""


def named_source(files: Mapping[str, str]) -> Source:
    """The scene of files by band name, called after what their names have in common."""
    paths = [PurePath(display_name(location)) for location in files.values()]
    start = os.path.commonprefix([path.stem for path in paths])  # noqa: RUF071 (of names, not paths)
    whole_words = start if len(paths) == 1 else _LAST_WORD.sub("", start)
    first = next(iter(files.values()))
    return Source(whole_words or paths[0].parent.name, "named_bands", _pattern(first, start), tuple(files.items()))


def group(locations: Sequence[str]) -> tuple[list[Source], list[str]]:
    """The scenes made of files whose names differ only in a known sensor's band, and all other locations."""
    candidates: dict[tuple[PurePath, str], list[_Member]] = defaultdict(list)
    for location in locations:
        path = PurePath(display_name(location))
        if match := _BAND_FILE.fullmatch(path.name):
            folder = path.parent.parent if _RESOLUTION_FOLDER.fullmatch(path.parent.name) else path.parent
            candidates[folder, match["scene"]].append((match, location))
    sources = []
    used = set()
    for (folder, scene), members in candidates.items():
        files = _sensor_files(f"{folder.name}/{scene}", members)
        if files:
            _, first = files[0]
            sources.append(Source(scene or folder.name, "band_files", _pattern(first, scene), files))
            used |= {location for _, location in members}
    return sources, [location for location in locations if location not in used]


def _sensor_files(name: str, members: Sequence[_Member]) -> tuple[tuple[str, str], ...]:
    """Labels and locations in the sensor's order, with quality bands last; none unless two are a sensor's bands."""
    coarsest_first = sorted(members, key=lambda member: -int(member[0]["metres"] or 0))
    files = {match["label"]: location for match, location in coarsest_first}  # the finest file of a band wins
    codes = list(sensors.identify(name, files) or ())
    spectral = [label for label in files if sensors.band_code(label) in codes]
    if len(spectral) < 2:
        return ()
    spectral.sort(key=lambda label: codes.index(sensors.band_code(label) or ""))
    quality = [label for label in files if label.lower() in sensors.QUALITY]
    return tuple((label, files[label]) for label in spectral + quality)


def read_product(files: Sequence[tuple[str, str]], is_users_choice: bool) -> Inventory:
    """Files that still lie in their product take its calibration and, unless listed one by one, its cloud mask."""
    labels, locations = zip(*files, strict=True)
    first = PurePath(display_name(locations[0]))
    sensor = sensors.identify(f"{first.parent.name}/{first.name}", labels)
    bands = distinct([named_band(label, sensor) for label in labels])
    read_parent = cache(_read_parent)
    listed = []
    parent_quality = None
    for band, location in zip(bands, locations, strict=True):
        file = BandFile(band, location, is_spare=not is_users_choice and band.name in sensors.SPARE, is_alone=True)
        parent = read_parent(_metadata_of(location))
        known = _counterpart(location, parent)
        if known is not None:
            calibrated = replace(band, scale=known.band.scale, offset=known.band.offset)
            file = replace(file, band=calibrated, fill=known.fill, is_calibrated=True)
            parent_quality = parent.quality
        listed.append(file)
    inventory = inventory_of(listed)
    if is_users_choice:
        return inventory
    notes = () if any(file.is_calibrated for file in listed) else (_UNCALIBRATED,)
    return replace(inventory, quality=inventory.quality or parent_quality, notes=notes)


def _counterpart(location: str, parent: Inventory) -> BandFile | None:
    """The product's own entry for a band file."""
    match = _BAND_FILE.fullmatch(Path(location).name)
    code = sensors.band_code(match["label"]) if match else None
    return next((file for file in parent.bands if code in file.band.aliases), None)


def _pattern(location: str, start: str) -> str:
    """How to show a scene of several files."""
    path = display_name(location)
    return f"{path[: len(path) - len(PurePath(path).name)]}{start}*"


def _metadata_of(location: str) -> Path | None:
    path = Path(location)
    match = _BAND_FILE.fullmatch(path.name)
    if match is None or is_remote(location):
        return None
    candidates = [path.with_name(f"{match['scene']}_MTL.{suffix}") for suffix in ("txt", "xml")]
    for granules in (parent for parent in path.parents if parent.name == "GRANULE"):
        candidates += [granules.with_name(f"MTD_MSIL{level}.xml") for level in ("1C", "2A")]
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _read_parent(metadata: Path | None) -> Inventory:
    if metadata is None:
        return Inventory(())
    if metadata.name.startswith("MTD_"):
        return sentinel2.read_product(Package.open(str(metadata)))
    if sensors.LANDSAT_ID.search(metadata.name):
        return landsat.read_product(Package.open(str(metadata)))
    # The message for an unknown sensor advises listing its files, which must then work.
    return Inventory(())
