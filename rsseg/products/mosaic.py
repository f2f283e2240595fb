"""One virtual raster of all scenes' maps."""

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
from rsseg.products.markup import element, write_xml
from rsseg.products.vrt import vrt_dataset, vrt_source

NEARBY_DEGREES = 20
"""Scenes this close together can share the projection of one of them."""
_LARGEST_SIDE = 2**31 - 1
_DEGREES = "EPSG:4326"


class _Piece(NamedTuple):
    source: str
    """A relative path, or the text of a VRT that warps one."""
    grid: Grid
    """North-up, in the mosaic's CRS."""


def write_mosaic(path: Path, maps: Sequence[Path], legend: Legend, final_folder: Path | None = None) -> None:
    """Write `path` and its QGIS style, at the finest resolution among `maps`. Earlier maps cover later ones.

    Its paths are relative to `final_folder`, if it is to be moved there.
    """
    grids = [_grid_of(map_path) for map_path in maps]
    crs = _shared_crs(grids)
    pieces = [
        _piece(map_path, grid, crs, final_folder or path.parent) for map_path, grid in zip(maps, grids, strict=True)
    ]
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
    reach = max(max(abs(wrap_longitude(x, longitude) - longitude), abs(y - latitude)) for x, y in others)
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
    if grid.crs == crs and grid.transform.b == grid.transform.d == 0 and grid.transform.a > 0 > grid.transform.e:
        return _Piece(relative, grid)
    with rasterio.open(path) as raster, WarpedVRT(raster, crs=crs) as warped:
        text, grid = warped.tags(ns="xml:VRT")["xml:VRT"], Grid.of(warped)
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
    left, top = (math.floor(min(place[axis] for place in places)) for axis in (0, 1))
    right, bottom = (math.ceil(round(max(place[axis] + place[axis + 2] for place in places), 5)) for axis in (0, 1))
    step = finest.transform
    corner = Affine(step.a, 0, step.c + left * step.a, 0, step.e, step.f + top * step.e)
    return Grid(bottom - top, right - left, corner, finest.crs)


def _place(grid: Grid, whole: Grid) -> tuple[float, float, float, float]:
    """Left, top, width and height in the pixels of `whole`."""
    west, south, east, north = array_bounds(grid.height, grid.width, grid.transform)
    step = whole.transform
    place = (west - step.c) / step.a, (north - step.f) / step.e, (east - west) / step.a, (south - north) / step.e
    left, top, width, height = (round(float(number), 6) for number in place)
    return left, top, width, height
