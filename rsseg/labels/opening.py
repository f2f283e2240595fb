"""Opens samples and references: a label raster, points, lines, polygons or a table of points.

`open_labels` is the entry point. It chooses the reader by the file's suffix, and takes any unknown one for a raster.
"""

from pathlib import Path

from rasterio.crs import CRS

from rsseg.config.credentials import display_name
from rsseg.errors import ConfigError
from rsseg.io.crs import parse_crs
from rsseg.io.datasets import FilePath, require_file
from rsseg.io.tables import WORKBOOK_SUFFIXES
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
    """A file's labelled places.

    `field` names the class column, and `crs` is that of a table or a vector file that states none.
    `zero_is_class` keeps the 0 of a raster that declares no nodata value.
    """
    require_file(path)
    suffix = Path(display_name(path)).suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return read_point_table(Path(path), field, _stated_crs(path, crs))
    if suffix in VECTOR_SUFFIXES:
        from rsseg.labels.vector import open_vector_labels

        return open_vector_labels(path, field, _stated_crs(path, crs))
    return open_raster_labels(path, field, zero_is_class)


def _stated_crs(path: FilePath, text: str | None) -> CRS | None:
    if text is None:
        return None
    crs = parse_crs(text)
    if crs is None:
        raise ConfigError(f'The `crs` of {display_name(path)}, "{text}", is not known; write it like EPSG:32648.')
    return crs
