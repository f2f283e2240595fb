"""Writes one virtual raster of all scenes' maps.

`write_mosaic` is the entry point. No pixel is copied: a map in another CRS, or one that is not north-up, is warped by
nearest neighbour as it is read. Every map needs a CRS.
"""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.transform import array_bounds
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform as transform_points

from rsseg.core.files import replacing
from rsseg.core.grid import Grid
from rsseg.core.legend import Legend
from rsseg.errors import InputError
from rsseg.io.crs import wrap_longitude
from rsseg.products import styles
from rsseg.products.vrt import element, vrt_dataset, vrt_source, write_xml

NEARBY_DEGREES = 20
"""Scenes this close together can share the projection of one of them."""
_LARGEST_SIDE = 2**31 - 1
"""GDAL counts rows and columns in 32 bits."""
_PLACE_DECIMALS = 6
"""Rounding places to these puts aligned maps on whole pixels."""
_DEGREES = "EPSG:4326"


class _Piece(NamedTuple):
    source: str
    """A relative path, or the text of a VRT that warps one."""
    grid: Grid
    """North-up, in the mosaic's CRS."""


class _Place(NamedTuple):
    """Where a grid lies in the pixels of another."""

    left: float
    top: float
    width: float
    height: float


def write_mosaic(path: Path, maps: Sequence[Path], legend: Legend, final_folder: Path | None = None) -> None:
    """Write `path` and its QGIS style, at the finest resolution among `maps`. Earlier maps cover later ones.

    Its paths are relative to `final_folder`, if it is to be moved there.
    """
    grids = [_grid_of(map_path) for map_path in maps]
    crs = _shared_crs(grids)
    folder = final_folder or path.parent
    pieces = [_piece(map_path, grid, crs, folder) for map_path, grid in zip(maps, grids, strict=True)]
    whole = _covering([piece.grid for piece in pieces])
    if max(whole.height, whole.width) > _LARGEST_SIDE:
        raise InputError(
            f"{path.name} would be {whole.width} x {whole.height} pixels, more than GDAL can hold; "
            "leave `mosaic` out of `products`, or map distant scenes in separate runs."
        )
    band = element(
        "VRTRasterBand",
        element("NoDataValue", text=0),
        *styles.color_table(legend),
        *styles.class_names(legend),
        *(vrt_source(source, grid.box.shape, _place(grid, whole), see_through=0) for source, grid in pieces[::-1]),
        band=1,
        dataType="Byte",
    )
    with replacing(path) as partial:
        write_xml(partial, vrt_dataset(whole, band))
    with replacing(path.with_suffix(".qml")) as partial:
        styles.write_qgis_style(partial, legend)


def _grid_of(path: Path) -> Grid:
    with rasterio.open(path) as raster:
        grid = Grid.of(raster)
    if grid.crs is None:
        raise InputError(
            f"{path} has no CRS, so it has no place in a mosaic; "
            "georeference its scene, or leave `mosaic` out of `products`."
        )
    return grid


def _shared_crs(grids: list[Grid]) -> CRS:
    """The commonest CRS, or degrees if that would distort scenes far from it."""
    counts = Counter(grid.crs for grid in grids)
    commonest = counts.most_common(1)[0][0]
    if len(counts) == 1:
        return commonest
    (longitude, latitude), *others = map(_centre_in_degrees, grids)
    east_west = max(abs(wrap_longitude(x, longitude) - longitude) for x, _ in others)
    north_south = max(abs(y - latitude) for _, y in others)
    reach = max(east_west, north_south)
    return commonest if reach <= NEARBY_DEGREES else CRS.from_string(_DEGREES)


def _centre_in_degrees(grid: Grid) -> tuple[float, float]:
    if not grid.crs or not (grid.crs.is_projected or grid.crs.is_geographic):
        raise InputError(
            "A scene on a local grid cannot share a mosaic with scenes in another CRS; "
            "reproject it, or leave `mosaic` out of `products`."
        )
    x, y = rasterio.transform.xy(grid.transform, grid.height / 2, grid.width / 2)
    longitudes, latitudes = transform_points(grid.crs, _DEGREES, [x], [y])
    return longitudes[0], latitudes[0]


def _piece(path: Path, grid: Grid, crs: CRS, folder: Path) -> _Piece:
    relative = Path(os.path.relpath(path, folder)).as_posix()
    is_north_up = grid.transform.b == grid.transform.d == 0 and grid.transform.a > 0 > grid.transform.e
    if grid.crs == crs and is_north_up:
        return _Piece(relative, grid)
    with rasterio.open(path) as raster, WarpedVRT(raster, crs=crs) as warped:
        text = warped.tags(ns="xml:VRT")["xml:VRT"]
        grid = Grid.of(warped)
    root = ElementTree.fromstring(text)
    for band in root.iter("VRTRasterBand"):
        band[:] = band.findall("NoDataValue")  # the mosaic holds the colours and names, once
    for source in root.iter("SourceDataset"):
        source.text = relative
        source.set("relativeToVRT", "1")
    return _Piece(ElementTree.tostring(root, encoding="unicode"), grid)


def _covering(grids: list[Grid]) -> Grid:
    """On the pixel lattice of the finest grid."""
    finest = min(grids, key=lambda grid: abs(grid.transform.determinant))
    places = [_place(grid, finest) for grid in grids]
    left = math.floor(min(place.left for place in places))
    top = math.floor(min(place.top for place in places))
    # A sum of two rounded numbers is exact to one decimal less.
    right = math.ceil(round(max(place.left + place.width for place in places), _PLACE_DECIMALS - 1))
    bottom = math.ceil(round(max(place.top + place.height for place in places), _PLACE_DECIMALS - 1))
    lattice = finest.transform
    transform = Affine(lattice.a, 0, lattice.c + left * lattice.a, 0, lattice.e, lattice.f + top * lattice.e)
    return Grid(bottom - top, right - left, transform, finest.crs)


def _place(grid: Grid, whole: Grid) -> _Place:
    west, south, east, north = array_bounds(grid.height, grid.width, grid.transform)
    lattice = whole.transform
    exact = _Place(
        left=(west - lattice.c) / lattice.a,
        top=(north - lattice.f) / lattice.e,
        width=(east - west) / lattice.a,
        height=(south - north) / lattice.e,
    )
    return _Place(*(round(float(number), _PLACE_DECIMALS) for number in exact))
