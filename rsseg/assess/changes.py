"""From-to tables of class changes between the dates of one place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray

from rsseg.assess.class_map import ClassMap
from rsseg.assess.counting import count_pairs
from rsseg.assess.counts import TILE_SHAPE, areas_or_units
from rsseg.assess.overlaps import SLIVER_PIXELS, Overlaps, rectangle, tiles_over
from rsseg.assess.pixel_area import M2_PER_HA, PixelAreas
from rsseg.core.files import Json
from rsseg.core.grid import Box
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers

SAME_PLACE_SHARE = 0.5
"""Scenes that share this much of the smaller one's extent are dates of one place, not neighbours."""


def class_changes(
    names: Sequence[str], maps: Sequence[ClassMap], legend: Legend, overlaps: Overlaps, workers: Workers
) -> list[Json]:
    """Each scene against its previous date, over the ground that both map, counted on the later one's grid."""
    pairs, tiles = [], []
    for later in range(len(maps)):
        if previous := _previous_date(later, overlaps):
            earlier, shared = previous
            areas = areas_or_units(maps[later].grid)
            boxes = tiles_over(shared, maps[later].grid, TILE_SHAPE)
            pairs.append((earlier, later, len(boxes)))
            tiles += [_PairTile(maps[earlier], maps[later], areas, box) for box in boxes]

    counts = workers.map(_count, tiles)
    rows = []
    for earlier, later, tile_count in pairs:
        pixels, m2 = sum((next(counts) for _ in range(tile_count)), np.zeros((2, len(legend), len(legend))))
        rows += [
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
    return rows


def _previous_date(scene: int, overlaps: Overlaps) -> tuple[int, shapely.Geometry] | None:
    """The latest earlier scene of the same place, else the one that overlaps most; and the ground they share."""
    own = rectangle(overlaps.grids[scene].box)
    best, most = None, SLIVER_PIXELS
    for earlier in (other for other in reversed(overlaps.near(scene)) if other < scene):
        outline = overlaps.outline(earlier, on=scene)
        shared = own.intersection(outline)
        if shared.area >= max(SAME_PLACE_SHARE * min(own.area, outline.area), SLIVER_PIXELS):
            return earlier, shared
        if shared.area > most:
            best, most = (earlier, shared), shared.area
    return best


@dataclass(frozen=True)
class _PairTile:
    earlier: ClassMap
    later: ClassMap
    areas: PixelAreas
    box: Box


def _count(tile: _PairTile) -> NDArray[np.float64]:
    """(2, class before, class after): pixels and square metres."""
    grid, before, after = tile.later.grid, tile.earlier.slot_classes, tile.later.slot_classes
    by_slot = count_pairs(
        tile.earlier.slots(grid, tile.box), tile.later.slots(grid, tile.box), (before.shape[1], after.shape[1]),
        *tile.areas.cells_of(tile.box), tile.areas.cell_m2,
    )  # fmt: skip
    return before @ np.array(by_slot, float) @ after.T
