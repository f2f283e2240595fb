"""Where a grid lies in another CRS, and where another CRS's coordinates lie in the grid."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.transform import GCPTransformer

from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError

if TYPE_CHECKING:
    from pyproj import Transformer

Bounds = tuple[float, float, float, float]
"""West, south, east and north."""
EVERYWHERE: Bounds = (-math.inf, -math.inf, math.inf, math.inf)
EARTH_RADIUS_M = 6_371_000


def bounds_of(grid: Grid, box: Box | None = None) -> Bounds:
    top, left, bottom, right = grid.box if box is None else box
    a, b, c, d, e, f = grid.transform[:6]
    corners = [(column, row) for column in (left, right) for row in (top, bottom)]
    xs, ys = (
        [a * column + b * row + c for column, row in corners],
        [d * column + e * row + f for column, row in corners],
    )
    return min(xs), min(ys), max(xs), max(ys)


def footprints(grid: Grid, box: Box, crs: CRS | None) -> list[Bounds]:
    """Rectangles in `crs` that cover the box; in degrees, one for each way of writing its longitudes.

    Where either side has no CRS, both are taken to use the same coordinates; but bare pixels lie in no CRS.
    """
    if crs and grid.transform.is_identity:
        return [EVERYWHERE] if grid.gcps else []
    west, south, east, north = bounds_of(grid, box)
    if crs and grid.crs and crs != grid.crs:
        from pyproj.exceptions import ProjError

        try:
            west, south, east, north = _transformer(grid.crs, crs).transform_bounds(west, south, east, north)
        except ProjError:
            return [EVERYWHERE]
        if not math.isfinite(west + south + east + north):
            return [EVERYWHERE]
    if crs and crs.is_geographic:
        east += 360 if east < west else 0
        return [(west + turn, south, east + turn, north) for turn in (-360, 0, 360)]
    return [(west, south, east, north)]


def overlap(first: Bounds, second: Bounds) -> bool:
    return first[0] < second[2] and second[0] < first[2] and first[1] < second[3] and second[1] < first[3]


def to_pixels(xy: NDArray[np.float64], crs: CRS | None, grid: Grid) -> NDArray[np.float64]:
    """(n, 2) coordinates in `crs` as the grid's columns and rows; not finite where its CRS cannot hold them."""
    x, y = xy.T
    target = grid.crs or grid.gcp_crs
    if crs and target and crs != target:
        x, y = _transformer(crs, target).transform(x, y)
    if crs and grid.gcps and len(xy):
        with GCPTransformer(list(grid.gcps)) as control:
            return np.column_stack(control.rowcol(x, y, op=np.positive)[::-1])
    with np.errstate(invalid="ignore"):
        if grid.crs and grid.crs.is_geographic:
            west, _, east, _ = bounds_of(grid)
            x = x - 360 * np.round((x - (west + east) / 2) / 360)
        a, b, c, d, e, f = (~grid.transform)[:6]
        return np.column_stack([a * x + b * y + c, d * x + e * y + f])


def metres_per_unit(crs: CRS) -> float:
    """Roughly, for choosing margins and steps."""
    return float(crs.units_factor[1]) * (EARTH_RADIUS_M if crs.is_geographic else 1)


def describe_extent(bounds: Bounds, crs: CRS | None) -> str:
    west, south, east, north = bounds
    system = "no stated CRS" if not crs else ":".join(crs.to_authority() or ()) or crs.to_proj4() or "a local CRS"
    return f"x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g} ({system})"


def no_overlap_error(source: str, bounds: Bounds, crs: CRS | None, grid: Grid, remedy: str) -> InputError:
    """The refusal of a file that misses a scene, with the scene's extent also in the file's own CRS."""
    scene = describe_extent(bounds_of(grid), grid.crs)
    if crs and grid.crs and crs != grid.crs and (places := footprints(grid, grid.box, crs)):
        scene += f", which is {describe_extent(places[len(places) // 2], crs)}"
    return InputError(
        f"{source} does not overlap the scene: its extent is {describe_extent(bounds, crs)}, "
        f"and the scene's is {scene}; {remedy}."
    )


@lru_cache(maxsize=64)
def _transformer(source: CRS, target: CRS) -> Transformer:
    from pyproj import Transformer
    from pyproj.exceptions import ProjError

    try:
        return Transformer.from_crs(source.to_wkt(), target.to_wkt(), always_xy=True)
    except ProjError as error:
        raise InputError(
            f"Coordinates cannot be converted from {source} to {target}; give both files a standard CRS."
        ) from error


def describe_grid(grid: Grid) -> str:
    corners = ", ".join(f"{edge:.8g}" for edge in bounds_of(grid))
    return f"{grid.width} x {grid.height} pixels over [{corners}] in {crs_name(grid.crs)}"


@lru_cache(maxsize=128)  # a CRS without a code sets off a search of PROJ's database
def crs_name(crs: CRS | None) -> str:
    if not crs:
        return "no CRS"
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.to_wkt().split('"')[1]


def grids_overlap(one: Grid, other: Grid) -> bool:
    # The scene goes into the other's CRS, since a global mask has no bounds in a local one.
    return any(overlap(bounds_of(one), place) for place in footprints(other, other.box, one.crs))
