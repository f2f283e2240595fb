"""Where grids lie, for comparisons and messages."""

from functools import lru_cache

from rasterio.crs import CRS
from rasterio.transform import array_bounds
from rasterio.warp import transform_bounds

from rsseg.grid import Grid


def bounds(grid: Grid) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = array_bounds(grid.height, grid.width, grid.transform)
    return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)


def extent(grid: Grid) -> str:
    corners = ", ".join(f"{edge:.8g}" for edge in bounds(grid))
    return f"{grid.width} x {grid.height} pixels over [{corners}] in {crs_name(grid.crs)}"


@lru_cache(maxsize=128)  # a CRS without a code sets off a search of PROJ's database
def crs_name(crs: CRS | None) -> str:
    if not crs:
        return "no CRS"
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.to_wkt().split('"')[1]


def overlap(one: Grid, other: Grid) -> bool:
    west, south, east, north = bounds(one)
    if one.crs and other.crs and one.crs != other.crs:
        # The scene goes into the other's CRS, since a global mask has no bounds in a local one.
        left, bottom, right, top = transform_bounds(other.crs, one.crs, *bounds(other))
    else:
        left, bottom, right, top = bounds(other)
    return south < top and bottom < north and (left > right or (west < right and left < east))
