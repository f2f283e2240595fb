"""The area of interest on a scene's grid: the window to read, and the pixels inside its outline."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio import Env, warp
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.features import rasterize
from shapely.affinity import affine_transform, translate

from rsseg.config.schema import Aoi
from rsseg.core.grid import Box, Grid
from rsseg.errors import InputError
from rsseg.io.crs import bounds_of, crs_name, describe_grid
from rsseg.io.datasets import shown

_EDGE_POINTS = 200
"""Straight edges bend in another CRS, so they get this many points across the scene."""


@dataclass(frozen=True)
class Outline:
    wkb: bytes
    """Polygons in the columns and rows of the cropped grid."""

    def covers(self, box: Box) -> NDArray[np.bool_]:
        """Whether each pixel's centre lies inside."""
        near = box.grown(2)
        part = shapely.clip_by_rect(shapely.from_wkb(self.wkb), near.left, near.top, near.right, near.bottom)
        if part.is_empty:
            return np.zeros(box.shape, bool)
        return rasterize([part], box.shape, transform=Affine.translation(box.left, box.top), dtype="uint8").view(bool)


def locate(aoi: Aoi, grid: Grid, source: str) -> tuple[Box, Outline | None]:
    """The smallest window around the area, and its outline there unless it fills the window."""
    if grid.gcps:
        raise InputError(f"{source} is placed by control points only, so `aoi` cannot be found on it. Warp it first.")
    readings = _polygons(aoi.path) if aoi.path else _boxes(aoi, grid)
    for area, crs in readings:
        if crs and not grid.crs:
            raise InputError(f"{source} has no CRS, so `aoi` cannot be found on it. Give a box in its own coordinates.")
        inside = _in_pixels(area, crs, grid)
        if inside.is_empty:
            continue
        left, top, right, bottom = inside.bounds
        window = Box(*(math.ceil(round(edge, 6) - 0.5) for edge in (top, left, bottom, right)))
        if window.is_empty:
            raise InputError(f"`aoi` covers no pixel's centre in {source}. Give a larger area.")
        centres = shapely.box(window.left + 0.49, window.top + 0.49, window.right - 0.49, window.bottom - 0.49)
        return window, None if inside.covers(centres) else Outline(translate(inside, -window.left, -window.top).wkb)
    area, crs = readings[0]
    corners = ", ".join(f"{edge:.8g}" for edge in area.bounds)
    raise InputError(
        f"`aoi` spans [{corners}] in {crs_name(crs or grid.crs)} and does not meet {source}, which is {describe_grid(grid)}. "
        "Check its CRS; a box runs west, south, east, north."
    )


def _polygons(path: str) -> list[tuple[Any, CRS | None]]:
    from rsseg.io.vectors import read_vector

    table = read_vector(path)
    area = _polygonal(shapely.force_2d(table.geometry.to_numpy()))
    if area.is_empty:
        raise InputError(f"The aoi {shown(path)} holds no polygon. Give polygons, or a box.")
    return [(area, CRS.from_wkt(table.crs.to_wkt()) if table.crs else None)]


def _boxes(aoi: Aoi, grid: Grid) -> list[tuple[Any, CRS | None]]:
    """What the box may mean, likeliest first."""
    assert aoi.bbox is not None
    west, south, east, north = aoi.bbox
    try:
        with Env():
            stated = CRS.from_user_input(int(aoi.crs) if aoi.crs.isdecimal() else aoi.crs) if aoi.crs else None
    except (CRSError, ValueError):
        raise InputError(f"`aoi.crs` is {aoi.crs}, which is no known CRS. Write it as in EPSG:4326.") from None
    systems = [stated or grid.crs]
    if not stated and grid.crs and max(abs(west), abs(east)) <= 360 and max(abs(south), abs(north)) <= 90:
        systems.append(CRS.from_epsg(4326))
    readings = []
    for crs in systems:
        crosses_antimeridian = crs and crs.is_geographic and west > 0 > east
        if south < north and (west < east or crosses_antimeridian):
            readings.append((shapely.box(west, south, east + 360 * (east < west), north), crs))
    if not readings:
        raise InputError(f"The `aoi` box {list(aoi.bbox)} is empty. Write it as west, south, east, north.")
    return readings


def _in_pixels(area: Any, crs: CRS | None, grid: Grid) -> Any:
    if crs and crs != grid.crs:
        try:
            area = _reprojected(area, crs, grid)
        except CPLE_BaseError:
            return shapely.Polygon()
    if grid.crs and grid.crs.is_geographic:
        area = _with_neighbouring_turns(area)
    area = affine_transform(area, (~grid.transform).to_shapely())
    return _polygonal(shapely.intersection(_polygonal(area), shapely.box(0, 0, grid.width, grid.height)))


def _reprojected(area: Any, crs: CRS, grid: Grid) -> Any:
    """Only the part near the scene, since far points may have no place in the scene's CRS."""
    with Env():
        west, south, east, north = warp.transform_bounds(grid.crs, crs, *bounds_of(grid))
        if crs.is_geographic:
            area, east = _with_neighbouring_turns(area), east + 360 * (east < west)
        span = max(east - west, north - south)
        if np.isfinite(span) and not (grid.crs and grid.crs.is_geographic and not crs.is_geographic):
            area = _polygonal(area & shapely.box(west, south, east, north).buffer(span / 100, join_style="mitre"))
        if area.is_empty:
            return area
        west, south, east, north = area.bounds
        return shapely.transform(
            shapely.segmentize(area, max(east - west, north - south) / _EDGE_POINTS),
            lambda points: np.transpose(warp.transform(crs, grid.crs, points[:, 0], points[:, 1])),
        )


def _with_neighbouring_turns(area: Any) -> Any:
    return _polygonal([translate(area, shift) for shift in (-360, 0, 360)])


def _polygonal(geometries: Any) -> Any:
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(geometries)))
    return shapely.union_all(parts[shapely.get_dimensions(parts) == 2])
