"""Scenes with one file a band: named in the config, or recognised by their file names."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePath

from rsseg.config.values import is_remote
from rsseg.io.datasets import shown
from rsseg.scenes import sensors
from rsseg.scenes.bands import distinct, named_band
from rsseg.scenes.product import BandFile, Inventory
from rsseg.sources import landsat, sentinel2
from rsseg.sources.archives import Package
from rsseg.sources.geotiff import sort_out
from rsseg.sources.source import Source

_BAND_FILE = re.compile(
    r"(?P<scene>.*?)[_.-]?(?<![a-z0-9])(?P<label>(?:S[RT]_)?B(?:\d\d?|8A)(?:_VCID_\d)?|SCL|CLD|SNW|AOT|WVP|TCI|BQA"
    r"|(?:SR_)?QA_[A-Z]+|(?:ST|SR)_(?!B\d)[A-Z_]+|[SV][AZ]A)(?:_(?P<metres>\d\d)m)?\.(?:tiff?|jp2)",
    re.I,
)


def named_source(files: Mapping[str, str]) -> Source:
    paths = [PurePath(shown(location)) for location in files.values()]
    start = os.path.commonprefix([path.stem for path in paths])  # noqa: RUF071 (of names, not paths)
    whole_words = start if len(paths) == 1 else re.sub(r"([_. -]+S[RT])?[_. -]*[^_. -]*$", "", start)
    first = next(iter(files.values()))
    return Source(whole_words or paths[0].parent.name, "named_bands", _pattern(first, start), tuple(files.items()))


def group(locations: Sequence[str]) -> tuple[list[Source], list[str]]:
    """The scenes made of files whose names differ only in a known sensor's band, and all other locations."""
    candidates: dict[tuple[PurePath, str], list[tuple[re.Match[str], str]]] = defaultdict(list)
    for location in locations:
        path = PurePath(shown(location))
        if match := _BAND_FILE.fullmatch(path.name):
            folder = path.parent.parent if re.fullmatch(r"R\d0m", path.parent.name) else path.parent
            candidates[folder, match["scene"]].append((match, location))
    sources, used = [], set()
    for (folder, scene), members in candidates.items():
        members.sort(key=lambda member: -int(member[0]["metres"] or 0))  # the finest file of a band wins
        files = {match["label"]: location for match, location in members}
        sensor = sensors.identify(f"{folder.name}/{scene}", files)
        order = {code: position for position, code in enumerate(sensor or ())}
        places = {label: order.get(sensors.band_code(label) or "", len(order)) for label in files}
        if sum(place < len(order) for place in places.values()) > 1:
            kept = [label for label in files if places[label] < len(order) or label.lower() in sensors.QUALITY]
            listed = tuple((label, files[label]) for label in sorted(kept, key=places.__getitem__))
            sources.append(Source(scene or folder.name, "band_files", _pattern(listed[0][1], scene), listed))
            used |= {location for _, location in members}
    return sources, [location for location in locations if location not in used]


def read_product(files: Sequence[tuple[str, str]], is_users_choice: bool) -> Inventory:
    """Files that still lie in their product take its calibration and, unless listed one by one, its cloud mask."""
    first = PurePath(shown(files[0][1]))
    sensor = sensors.identify(f"{first.parent.name}/{first.name}", [label for label, _ in files])
    bands = distinct([named_band(label, sensor) for label, _ in files])
    read_parent = cache(_read_parent)
    listed, quality, notes = [], None, []
    for band, (_, location) in zip(bands, files, strict=True):
        file = BandFile(band, location, is_spare=not is_users_choice and band.name in sensors.SPARE, is_alone=True)
        parent = read_parent(metadata) if (metadata := _metadata_of(location)) else Inventory(())
        code = sensors.band_code(match["label"]) if (match := _BAND_FILE.fullmatch(Path(location).name)) else None
        if known := next((other for other in parent.bands if code in other.band.aliases), None):
            band = replace(band, scale=known.band.scale, offset=known.band.offset)
            file, quality = replace(file, band=band, fill=known.fill, is_calibrated=True), parent.quality
        listed.append(file)
    if not is_users_choice and not any(file.is_calibrated for file in listed):
        notes.append("No product metadata lies with these band files, so their values are used as stored.")
    product = sort_out(listed)
    return replace(product, quality=product.quality or (None if is_users_choice else quality), notes=tuple(notes))


def _pattern(location: str, start: str) -> str:
    """How to show a scene of several files."""
    path = shown(location)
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


def _read_parent(metadata: Path) -> Inventory:
    if metadata.name.startswith("MTD_"):
        return sentinel2.read_product(Package.open(str(metadata)))
    # The message for an unknown sensor advises listing its files, which must then work.
    return (
        landsat.read_product(Package.open(str(metadata))) if sensors.LANDSAT_ID.search(metadata.name) else Inventory(())
    )
