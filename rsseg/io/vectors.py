"""Reads a user's vector file: any format that GDAL knows, with one layer of geometries.

`read_vector` is the entry point. It reads the whole layer into memory, and imports geopandas only when called.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from rasterio.crs import CRS

from rsseg.config.credentials import display_name, is_remote
from rsseg.errors import InputError
from rsseg.io.crs import FULL_TURN
from rsseg.io.datasets import FilePath, require_file
from rsseg.io.tables import printable

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

_MAX_DEGREES = 2 * FULL_TURN
"""Larger coordinates are metres in a file that is wrongly marked as degrees."""


def read_vector(path: FilePath) -> GeoDataFrame:
    """The features of the file's one layer that have a geometry, in two dimensions. There is at least one."""
    require_file(path)
    features = _read_layer(path)
    if features is not None:
        is_blank = features.geometry.isna() | features.geometry.is_empty
        features = features[~is_blank].reset_index(drop=True)
    if features is None or features.empty:
        raise InputError(f"{display_name(path)} holds no points, lines or polygons; check that the layer was saved.")
    if features.crs and features.crs.is_geographic:
        reach = abs(features.total_bounds).max()
        if reach > _MAX_DEGREES:
            raise InputError(
                f"{display_name(path)} states degrees ({features.crs.name}), but its coordinates reach "
                f"{reach:.0f}; assign its true CRS in a GIS and save it as a GeoPackage."
            )
    return features


def crs_of(features: GeoDataFrame) -> CRS | None:
    """The CRS that a layer states, if any."""
    # A GeoPackage saved without a CRS names a placeholder.
    if features.crs is None or features.crs.name.startswith("Undefined"):
        return None
    return CRS.from_wkt(features.crs.to_wkt())


def attributes_as_text(features: GeoDataFrame) -> dict[str, list[str]]:
    """Each attribute's cells by its heading; a missing value is an empty string."""
    columns = {}
    for heading, column in features.drop(columns=features.geometry.name).items():
        cells = column.astype(object).where(column.notna(), "")
        columns[heading] = [printable(str(cell)) for cell in cells.tolist()]
    return columns


def _read_layer(path: FilePath) -> GeoDataFrame | None:
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError
    from shapely.errors import GEOSException

    try:
        # Layers without geometry, such as the styles that QGIS saves, do not count.
        layers = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
        if len(layers) > 1:
            raise InputError(
                f"{display_name(path)} holds several layers ({', '.join(layers)}); "
                "export the one to use to a file of its own."
            )
        return pyogrio.read_dataframe(path, layer=layers[0], force_2d=True) if layers else None
    except (DataSourceError, DataLayerError, GEOSException, UnicodeError) as error:
        may_quote_credentials = is_remote(os.fspath(path))
        reason = str(error).partition(";")[0].rstrip(".")
        cause = "" if may_quote_credentials else f" ({reason})"
        raise InputError(
            f"{display_name(path)} cannot be read as a vector file{cause}; "
            "give a GeoPackage, GeoJSON or a shapefile with its .shx and .dbf."
        ) from (None if may_quote_credentials else error)
