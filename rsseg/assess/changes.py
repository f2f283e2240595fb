"""From-to tables of class changes between the dates of one place.

`class_changes` is the entry point. It compares finished maps pixel by pixel, so an error in either map counts as
change too. The order of the inputs is taken as that of the dates.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import shapely
from numpy.typing import NDArray

from rsseg.assess.counts import ClassMap, count_pairs
from rsseg.assess.overlaps import SLIVER_PIXELS, Overlaps, rectangle, tiles_over
from rsseg.assess.pixel_area import M2_PER_HA, PixelAreas, areas_or_units
from rsseg.assess.results import Change
from rsseg.core.grid import Box
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers

SAME_PLACE_SHARE = 0.5
"""Scenes that share this much of the smaller one's extent are dates of one place, not neighbours."""


@dataclass(frozen=True)
class _PairTile:
    earlier: ClassMap
    later: ClassMap
    areas: PixelAreas
    box: Box
    """On the later map's grid, as are the areas."""


def class_changes(
    names: Sequence[str], maps: Sequence[ClassMap], legend: Legend, overlaps: Overlaps, workers: Workers
) -> list[Change]:
    """Each scene against its previous date, over the ground that both map, counted on the later one's grid."""
    tiles_of_pair: dict[tuple[int, int], list[_PairTile]] = {}
    for later, later_map in enumerate(maps):
        previous = _previous_date(later, overlaps)
        if previous:
            earlier, shared = previous
            areas = areas_or_units(later_map.grid)
            boxes = tiles_over(shared, later_map.grid)
            tiles_of_pair[earlier, later] = [_PairTile(maps[earlier], later_map, areas, box) for box in boxes]

    # All pairs' tiles go out together, so that a stack of small scenes keeps the workers busy.
    counted = workers.map(_count_tile, [tile for tiles in tiles_of_pair.values() for tile in tiles])
    changes: list[Change] = []
    for (earlier, later), tiles in tiles_of_pair.items():
        pixels, m2 = sum(islice(counted, len(tiles)), np.zeros((2, len(legend), len(legend))))
        changes += [
            {
                "from_scene": names[earlier],
                "to_scene": names[later],
                "from_value": legend[before].value,
                "from_name": legend[before].name,
                "to_value": legend[after].value,
                "to_name": legend[after].name,
                "pixels": int(pixels[before, after]),
                "area_ha": float(m2[before, after]) / M2_PER_HA,
            }
            for before, after in np.argwhere(pixels)
        ]
    return changes


def _previous_date(scene: int, overlaps: Overlaps) -> tuple[int, shapely.Geometry] | None:
    """The latest earlier scene of the same place, else the one that overlaps most; and the ground they share."""
    own = rectangle(overlaps.grids[scene].box)
    best = None
    largest_area = SLIVER_PIXELS
    for earlier in reversed(overlaps.earlier(scene)):
        outline = overlaps.outline(earlier, on=scene)
        shared = own.intersection(outline)
        if shared.area >= max(SAME_PLACE_SHARE * min(own.area, outline.area), SLIVER_PIXELS):
            return earlier, shared
        if shared.area > largest_area:
            best = (earlier, shared)
            largest_area = shared.area
    return best


def _count_tile(tile: _PairTile) -> NDArray[np.float64]:
    """(2, class before, class after): pixels and square metres."""
    classes_before = tile.earlier.slot_classes
    classes_after = tile.later.slot_classes
    slots_before = tile.earlier.slots(tile.later.grid, tile.box)
    slots_after = tile.later.slots(tile.later.grid, tile.box)
    shape = (classes_before.shape[1], classes_after.shape[1])
    by_slot = count_pairs(slots_before, slots_after, shape, tile.areas, tile.box)
    return classes_before @ np.array(by_slot, float) @ classes_after.T
