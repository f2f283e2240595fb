"""Joins the files that each hold one band of the same date, such as VV and VH. The entry point is `joined`.

Among a scene's dates, they would else pass for dates of each other. Files are joined if they show the same ground on
the same day, and their bands' names differ: by their descriptions, or else by a word of their paths.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from rsseg.core.dates import is_whole_date
from rsseg.core.grid import Grid
from rsseg.io.crs import bounds_of
from rsseg.scenes import sensors
from rsseg.scenes.bands import common_name, named_band
from rsseg.scenes.stored_bands import Inventory
from rsseg.sources.geotiff import inventory_of
from rsseg.sources.paths import words_of
from rsseg.sources.source import Source
from rsseg.stacks.layer import POLARISATIONS

_UNNAMED = "band1"
_OTHER_BANDS = re.compile(r"b(and)?\d\d?|b8a|nd[a-z]{1,2}i|mndwi|evi2?|m?savi|nbr2?|lai|mir|swir|scl|qa_pixel")


class Listed(NamedTuple):
    """One date, whose bands are listed but not yet chosen."""

    source: Source
    inventory: Inventory
    date: str | None = None
    grid: Grid | None = None
    """Known only where it is a single band, which may belong with others."""


def joined(dates: Sequence[Listed]) -> list[Listed]:
    """In the order of each date's first file."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for position, one in enumerate(dates):
        groups[_pass_of(one) if one.grid else position].append(position)
    found: dict[int, Listed] = {}
    for positions in groups.values():
        labels = _labels([dates[position] for position in positions])
        if len(set(filter(None, labels))) < 2:
            labels = [""] * len(labels)
        # A band comes twice where there were two passes in a day.
        passes: dict[int, dict[str, int]] = defaultdict(dict)
        counts = Counter[str]()
        for label, position in zip(labels, positions, strict=True):
            if label:
                passes[counts[label]][label] = position
                counts[label] += 1
            else:
                found[position] = _with_polarisation(dates[position])
        for members in passes.values():
            found[min(members.values())] = _as_one({label: dates[position] for label, position in members.items()})
    return [found[position] for position in sorted(found)]


def _pass_of(one: Listed) -> Hashable:
    """What the bands of one image have in common. Without a day, that must be the rest of their paths."""
    assert one.grid
    is_dated = one.date and is_whole_date(one.date)
    rest = () if is_dated else tuple(word for word in _path_words(one) if not _is_band(word))
    return one.date, rest, str(one.grid.crs), tuple(f"{edge:.9g}" for edge in bounds_of(one.grid))


def _labels(members: Sequence[Listed]) -> list[str]:
    """Empty where a file does not say. A word that all paths have, as in red_river, names no band."""
    if len(members) == 1:
        return [""]
    described = [one.inventory.bands[0].band.name for one in members]
    if _UNNAMED not in described and len(set(described)) > 1:
        return described
    words = [Counter(filter(_is_band, _path_words(one))) for one in members]
    shared = words[0].copy()
    for own in words:
        shared &= own
    return [_label(next(iter(own - shared))) if len(own - shared) == 1 else "" for own in words]


def _as_one(members: dict[str, Listed]) -> Listed:
    first = next(iter(members.values()))
    sensor = sensors.identify(PurePath(first.source.origin).name, members)
    files = [replace(one.inventory.bands[0], band=named_band(label, sensor)) for label, one in members.items()]
    inventory = replace(inventory_of(files), version="".join(one.inventory.version for one in members.values()))
    masked = next((one.source for one in members.values() if one.source.mask), first.source)
    name = "+".join(dict.fromkeys(one.source.name for one in members.values()))
    return Listed(replace(masked, name=name), replace(inventory, date=first.date))


def _with_polarisation(one: Listed) -> Listed:
    """A lone unnamed band takes the polarisation in its file's name, so that VV is no date of another day's VH."""
    found = set(words_of(PurePath(one.source.origin).stem)).intersection(POLARISATIONS)
    if one.grid is None or len(found) != 1 or one.inventory.bands[0].band.name != _UNNAMED:
        return one
    file = replace(one.inventory.bands[0], band=named_band(_label(found.pop())))
    return one._replace(inventory=replace(one.inventory, bands=(file,)))


def _path_words(one: Listed) -> list[str]:
    return " ".join(words_of(one.source.origin)).replace("qa pixel", "qa_pixel").split()


def _is_band(word: str) -> bool:
    return bool(word in POLARISATIONS or common_name(word) or _OTHER_BANDS.fullmatch(word))


def _label(word: str) -> str:
    return word if common_name(word) or word.startswith("band") else word.upper()
