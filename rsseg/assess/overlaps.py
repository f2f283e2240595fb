"""Which maps of a batch share ground."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely
from rasterio.crs import CRS

from rsseg.assess.pixel_area import pixel_areas
from rsseg.core.grid import Box, Grid
from rsseg.io.crs import footprints, to_pixels

DEGREES = 4326
POINTS_PER_SIDE = 32
SLIVER_PIXELS = 0.25
"""Less than this is the rounding of a shared edge, not shared ground."""


class Overlaps:
    """A map without a CRS has no known place, so it overlaps nothing."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        self.grids = grids
        places = [
            (scene, place)
            for scene, grid in enumerate(grids)
            if pixel_areas(grid)
            for place in footprints(grid, grid.box, CRS.from_epsg(DEGREES))
        ]
        self._owners = np.array([scene for scene, _ in places], int)
        self._parts = shapely.box(*np.reshape([place for _, place in places], (-1, 4)).clip(-720, 720).T)
        self._index = shapely.STRtree(self._parts)

    def near(self, scene: int) -> list[int]:
        """The other scenes that may overlap this one, in input order."""
        hits = self._index.query(self._parts[self._owners == scene])[1]
        return [other for other in np.unique(self._owners[hits]).tolist() if other != scene]

    def outline(self, scene: int, on: int) -> shapely.Geometry:
        """A scene's extent, in the columns and rows of scene `on`."""
        grid = self.grids[scene]
        ring = shapely.segmentize(rectangle(grid.box), max(grid.box) / POINTS_PER_SIDE)
        xy = np.column_stack(grid.transform * tuple(shapely.get_coordinates(ring).T))
        pixels = to_pixels(xy, grid.crs, self.grids[on]).round(4)
        return shapely.make_valid(shapely.Polygon(pixels[np.isfinite(pixels).all(axis=1)]))


def rectangle(box: Box) -> shapely.Polygon:
    return shapely.box(box.left, box.top, box.right, box.bottom)


def tiles_over(area: shapely.Geometry, grid: Grid, tile_shape: tuple[int, int]) -> list[Box]:
    """The grid's tiles, each cut down to the part of `area`, in columns and rows, that lies in it."""
    boxes = []
    for tile in grid.box.tiles(*tile_shape):
        part = area.intersection(rectangle(tile))
        if part.area >= SLIVER_PIXELS:
            left, top, right, bottom = part.bounds
            boxes.append(Box(int(top), int(left), int(np.ceil(bottom)), int(np.ceil(right))))
    return boxes
