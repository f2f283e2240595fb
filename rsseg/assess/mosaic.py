"""Counting a batch's ground once.

Ground belongs to the first scene whose extent holds it, and is counted on that scene's grid, with the class of the
first map that has one there. Each map is thus read at most once more, however many share the ground.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import geometry_mask

from rsseg.assess.class_map import ClassMap
from rsseg.assess.counts import TILE_SHAPE, Overlays, Tally, tally_map
from rsseg.assess.overlaps import SLIVER_PIXELS, Overlaps, rectangle, tiles_over
from rsseg.core.grid import Box, Grid
from rsseg.core.workers import Workers


@dataclass(frozen=True)
class _Mosaic:
    maps: tuple[ClassMap, ...]
    """The owner first."""
    owned: shapely.Geometry
    """In the owner's columns and rows."""

    @property
    def grid(self) -> Grid:
        return self.maps[0].grid

    @property
    def slot_classes(self) -> NDArray[np.int64]:
        classes = len(self.maps[0].slot_classes)
        return np.eye(classes, classes + 1, 1, np.int64)

    def slots(self, grid: Grid, box: Box) -> NDArray[np.uint16]:
        codes = np.zeros(box.shape, np.uint16)
        wanted = geometry_mask([self.owned], box.shape, Affine.translation(box.left, box.top), invert=True)
        for class_map in self.maps:
            if not wanted.any():
                break
            if class_map.raster.touches(grid, box):
                np.copyto(codes, class_map.codes(grid, box), where=wanted)
                wanted &= codes == 0
        return codes


def tally_ground_once(
    maps: Sequence[ClassMap], tallies: Sequence[Tally], overlaps: Overlaps, overlays: Overlays, workers: Workers
) -> Tally:
    def part_of(scene: int) -> Tally | None:
        grid, near = maps[scene].grid, overlaps.near(scene)
        owned = whole = rectangle(grid.box)
        for earlier in (other for other in near if other < scene):
            owned = owned.difference(overlaps.outline(earlier, on=scene))
            if owned.area < SLIVER_PIXELS:
                return None
        later = [
            maps[other]
            for other in near
            if other > scene and owned.intersection(overlaps.outline(other, on=scene)).area >= SLIVER_PIXELS
        ]
        if not later and whole.area - owned.area < SLIVER_PIXELS:
            return tallies[scene]
        boxes = tiles_over(owned, grid, TILE_SHAPE)
        return tally_map(_Mosaic((maps[scene], *later), owned), overlays, workers, boxes) if boxes else None

    return reduce(add, filter(None, map(part_of, range(len(maps)))))
