"""Opening a user's vector file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from rsseg.config.values import is_remote
from rsseg.errors import InputError

if TYPE_CHECKING:
    from geopandas import GeoDataFrame

FilePath = str | os.PathLike[str]


def shown(path: FilePath) -> str:
    """How messages name a file. A URL may hold credentials, so only its last part is shown."""
    location = os.fspath(path)
    return urlsplit(location).path.rpartition("/")[2] if is_remote(location) else location


def require_file(path: FilePath) -> None:
    if not is_remote(os.fspath(path)) and not Path(path).exists():
        raise InputError(f"{path} does not exist; check the path.")


def read_vector(path: FilePath) -> GeoDataFrame:
    """The features of the file's one layer that have a geometry, in two dimensions. There is at least one."""
    require_file(path)
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError
    from shapely.errors import GEOSException

    try:
        # Layers without geometry, such as the styles that QGIS saves, are no rivals.
        layers = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
        if len(layers) > 1:
            raise InputError(
                f"{shown(path)} holds several layers ({', '.join(layers)}); export the one to use to a file of its own."
            )
        features = pyogrio.read_dataframe(path, layer=layers[0], force_2d=True) if layers else None
    except (DataSourceError, DataLayerError, GEOSException, UnicodeError) as error:
        cause = "" if is_remote(os.fspath(path)) else f" ({str(error).split(';')[0].rstrip('.')})"
        raise InputError(
            f"{shown(path)} cannot be read as a vector file{cause}; "
            "give a GeoPackage, GeoJSON or a shapefile with its .shx and .dbf."
        ) from error
    if features is not None:
        features = features[~(features.geometry.isna() | features.geometry.is_empty)].reset_index(drop=True)
    if features is None or features.empty:
        raise InputError(f"{shown(path)} holds no points, lines or polygons; check that the layer was saved.")
    if features.crs and features.crs.is_geographic and abs(features.total_bounds).max() > 720:
        raise InputError(
            f"{shown(path)} states degrees ({features.crs.name}), but its coordinates reach "
            f"{abs(features.total_bounds).max():.0f}; assign its true CRS in a GIS and save it as a GeoPackage."
        )
    return features
