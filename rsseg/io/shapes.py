"""Draws numbered points, lines and polygons on any grid.

`Shapes.of` takes a layer's features, and `Shapes.draw` rasterises them for one box. They are moved into a grid's
columns and rows once for each process, so every tile sees the same outline and tiles have no seams.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.features import rasterize

from rsseg.core.grid import Box, Grid
from rsseg.io.crs import EVERYWHERE, Bounds, footprints, metres_per_unit, to_pixels
from rsseg.io.vectors import crs_of

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

Geometries = NDArray[np.object_]

LONGEST_EDGE_M = 20_000
"""Longer edges are split, since a straight line in one CRS is a curve in another."""
MARGIN_PIXELS = 2_048
"""How far beyond a grid shapes are still drawn."""
SURELY_HOLDS_A_CENTRE_PIXELS = 250_000
"""A polygon with a larger bounding box is not searched for a pixel's centre."""
FARTHEST_PIXELS = 1e9
"""Coordinates that a grid's CRS cannot hold come out infinite, and are brought in to this."""


@dataclass(frozen=True)
class Shapes:
    """Geometries with a number each. Equal by fingerprint, so that a worker places its copies on a grid only once."""

    geometries: Geometries = field(compare=False)
    """Single parts. Where they overlap, the later one wins."""
    numbers: NDArray[np.uint16] = field(compare=False)
    crs: CRS | None = field(compare=False)
    fingerprint: str
    keep_specks: bool
    """A polygon that holds no pixel's centre still marks one pixel."""

    @classmethod
    def of(cls, features: GeoDataFrame, numbers: NDArray[np.uint16], keep_specks: bool = False) -> Shapes:
        """Features numbered 0 are left out."""
        kept = numbers > 0
        geometries, numbers = _single_parts(features.geometry.to_numpy()[kept], numbers[kept])
        crs = crs_of(features)
        digest = hashlib.sha256(b"".join([*shapely.to_wkb(geometries), numbers.tobytes(), str(crs).encode()]))
        return cls(geometries, numbers, crs, digest.hexdigest(), keep_specks)

    @property
    def bounds(self) -> Bounds:
        """The rectangle around all shapes, in their own CRS."""
        west, south, east, north = shapely.total_bounds(self.geometries)
        return west, south, east, north

    def touches(self, grid: Grid, box: Box) -> bool:
        """Whether any shape meets `box` of the grid."""
        outline = shapely.box(box.left, box.top, box.right, box.bottom)
        return len(_place(self, grid).index.query(outline, "intersects")) > 0

    def draw(self, grid: Grid, box: Box, cell_size: int = 1) -> NDArray[np.uint16]:
        """The number at the centre of each cell of `cell_size` x `cell_size` pixels; `box` counts such cells."""
        placed = _place(self, grid)
        top, left, bottom, right = box.scaled(cell_size)
        near = np.sort(placed.index.query(shapely.box(left, top, right, bottom)))
        drawn = np.zeros(box.shape, np.uint16)
        if len(near) and not box.is_empty:
            shapes = zip(placed.index.geometries[near], placed.numbers[near].tolist(), strict=True)
            rasterize(shapes, out=drawn, transform=Affine(cell_size, 0, left, 0, cell_size, top))
        return drawn


class _Placed(NamedTuple):
    index: shapely.STRtree
    """Of geometries in columns and rows."""
    numbers: NDArray[np.uint16]


@lru_cache(maxsize=8)
def _place(shapes: Shapes, grid: Grid) -> _Placed:
    geometries, numbers = _near(shapes, grid)
    if shapes.crs and grid.crs and shapes.crs != grid.crs:
        geometries = shapely.segmentize(geometries, LONGEST_EDGE_M / metres_per_unit(shapes.crs))
    geometries = shapely.transform(
        geometries, lambda xy: to_pixels(xy, shapes.crs, grid).clip(-FARTHEST_PIXELS, FARTHEST_PIXELS)
    )
    if shapes.keep_specks:
        specks = _specks(geometries)
        geometries = np.concatenate([geometries, shapely.point_on_surface(geometries[specks])])
        numbers = np.concatenate([numbers, numbers[specks]])
    return _Placed(shapely.STRtree(geometries), numbers)


def _near(shapes: Shapes, grid: Grid) -> tuple[Geometries, NDArray[np.uint16]]:
    """The shapes cut to the grid's surroundings, as its CRS may not hold the rest of the world."""
    margin = min(MARGIN_PIXELS, max(grid.height, grid.width))
    places = footprints(grid, grid.box.grown(margin), shapes.crs)
    if places == [EVERYWHERE]:
        return shapes.geometries, shapes.numbers
    surroundings = shapely.union_all([shapely.box(*place) for place in places])
    shapely.prepare(surroundings)
    envelopes = shapely.envelope(shapes.geometries)
    near = shapely.intersects(surroundings, envelopes)
    geometries = shapes.geometries[near]
    reaching_out = ~shapely.covers(surroundings, envelopes[near])
    geometries[reaching_out] = shapely.intersection(shapely.make_valid(geometries[reaching_out]), surroundings)
    parts, sources = _single_parts(geometries, np.arange(len(geometries)))
    # Cutting a polygon can leave stray lines and points.
    alike = shapely.get_dimensions(parts) == shapely.get_dimensions(shapes.geometries[near])[sources]
    return parts[alike], shapes.numbers[near][sources[alike]]


def _single_parts(geometries: Geometries, numbers: NDArray) -> tuple[Geometries, NDArray]:
    while (shapely.get_type_id(geometries) >= shapely.GeometryType.MULTIPOINT).any():
        geometries, sources = shapely.get_parts(geometries, return_index=True)
        numbers = numbers[sources]
    present = ~shapely.is_empty(geometries)
    return geometries[present], numbers[present]


def _specks(geometries: Geometries) -> NDArray[np.intp]:
    """The positions of the polygons that hold no pixel's centre."""
    polygons = np.flatnonzero(shapely.get_dimensions(geometries) == 2)
    inner = shapely.point_on_surface(geometries[polygons])
    centre_x = np.floor(shapely.get_x(inner)) + 0.5
    centre_y = np.floor(shapely.get_y(inner)) + 0.5
    doubtful = polygons[~shapely.contains_xy(geometries[polygons], centre_x, centre_y)]
    return np.array([position for position in doubtful if not _holds_a_centre(geometries[position])], np.intp)


def _holds_a_centre(polygon: shapely.Polygon) -> bool:
    left, top, right, bottom = np.floor(polygon.bounds)
    if (right - left) * (bottom - top) > SURELY_HOLDS_A_CENTRE_PIXELS:
        return True
    columns = np.arange(left, right + 1) + 0.5
    rows = np.arange(top, bottom + 1) + 0.5
    return bool(shapely.contains_xy(polygon, columns, rows[:, None]).any())
