"""Opening samples and references: a label raster, points, lines, polygons or a table of points."""

from pathlib import Path

from rasterio.crs import CRS
from rasterio.errors import CRSError

from rsseg.errors import ConfigError
from rsseg.io.tables import WORKBOOK_SUFFIXES
from rsseg.io.vectors import FilePath, require_file, shown
from rsseg.labels.base import LabelClass, Labels
from rsseg.labels.points import PointLabels, read_point_table
from rsseg.labels.raster import open_raster_labels

__all__ = ["LabelClass", "Labels", "PointLabels", "open_labels"]

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".ods", *WORKBOOK_SUFFIXES)
VECTOR_SUFFIXES = (
    ".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".fgb", ".kml", ".kmz", ".gml", ".gpx", ".gdb", ".sqlite",
    ".tab", ".mif", ".zip", ".shz", ".parquet", ".dbf", ".shx",
)  # fmt: skip


def open_labels(
    path: FilePath, field: str | None = None, crs: str | None = None, zero_is_class: bool = False
) -> Labels:
    """`field` names the class column, and `crs` is that of a table or a vector file that states none.

    `zero_is_class` keeps the 0 of a raster that declares no nodata value.
    """
    require_file(path)
    suffix = Path(shown(path)).suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return read_point_table(Path(path), field, _parse_crs(path, crs))
    if suffix in VECTOR_SUFFIXES:
        from rsseg.labels.vector import open_vector_labels

        return open_vector_labels(path, field, _parse_crs(path, crs))
    return open_raster_labels(path, field, zero_is_class)


def _parse_crs(path: FilePath, crs: str | None) -> CRS | None:
    try:
        return None if crs is None else CRS.from_user_input(int(crs) if crs.isdecimal() else crs)
    except (CRSError, ValueError) as error:
        raise ConfigError(f'The `crs` of {shown(path)}, "{crs}", is not known; write it like EPSG:32648.') from error
