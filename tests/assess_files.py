"""Small maps, references and tables for the assessment's tests."""

from pathlib import Path
from xml.sax.saxutils import escape

import geopandas
import shapely
from rasterio.crs import CRS
from synthetic import UTM

from rsseg.assess.reference import open_reference
from rsseg.config.schema import Reference
from rsseg.core.grid import Grid
from rsseg.core.legend import LandClass


def utm_grid(height, width):
    return Grid(height, width, UTM["transform"], CRS.from_string(UTM["crs"]))


def legend_of(*names):
    return tuple(
        LandClass(value, name, "#000000", not name.startswith("Cluster")) for value, name in enumerate(names, 1)
    )


def reference_of(**settings):
    return open_reference(Reference(**settings))


def ground(top, left, bottom, right):
    """The rectangle between these rows and columns of the UTM grid."""
    return shapely.box(*(UTM["transform"] * (left, bottom)), *(UTM["transform"] * (right, top)))


def centre(row, column):
    return shapely.Point(UTM["transform"] * (column + 0.5, row + 0.5))


def write_vector(path, geometries, crs=UTM["crs"], **columns):
    """`geometries` are in UTM, and are saved in `crs`."""
    geopandas.GeoDataFrame(columns, geometry=list(geometries), crs=UTM["crs"]).to_crs(crs).to_file(path)
    return path


def write_text(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def name_categories(path, *names):
    """Names for the values from 0."""
    categories = "".join(f"<Category>{escape(name)}</Category>" for name in names)
    band = f'<PAMRasterBand band="1"><CategoryNames>{categories}</CategoryNames></PAMRasterBand>'
    write_text(Path(f"{path}.aux.xml"), f"<PAMDataset>{band}</PAMDataset>")
    return path


def by_name(entries, key):
    return {entry["name"]: entry[key] for entry in entries}
