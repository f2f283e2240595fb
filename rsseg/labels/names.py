"""Reads the class names that a raster carries.

`class_names` is the entry point. It takes GDAL's category names, or else a raster attribute table: GDAL's own, or the
`.vat.dbf` that ArcGIS writes beside the file.
"""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import DatasetReader, MemoryFile

from rsseg.config.credentials import display_name
from rsseg.core.legend import name_key
from rsseg.errors import InputError
from rsseg.io.tables import whole_number
from rsseg.labels.fields import is_class_heading

# GDAL's numbers for a column's type and usage.
_TEXT_TYPE = "2"
_NAME_USAGE = "2"
_VALUE_USAGES = ("5", "3")

Columns = dict[str, list[str]]


def class_names(dataset: DatasetReader, field: str | None = None) -> dict[int, str]:
    """Names by pixel value. `field` chooses among an attribute table's text columns."""
    # rasterio has no call for either, but a VRT copy spells out both, whatever the format.
    with MemoryFile(ext=".vrt") as copy:
        rasterio.shutil.copy(dataset, copy.name, driver="VRT")
        band = ElementTree.fromstring(copy.read().decode(errors="replace")).find("VRTRasterBand")
    assert band is not None
    names: dict[int | None, str] = {
        value: entry.text or "" for value, entry in enumerate(band.iterfind("CategoryNames/Category"))
    }
    values, columns = _gdal_table(band)
    if not columns:
        values, columns = _arcgis_table(Path(f"{dataset.name}.vat.dbf"))
    if columns and (field or not names):
        names = dict(zip(values, columns[_name_column(dataset, list(columns), field)], strict=True))
    return {value: name.strip() for value, name in names.items() if value is not None and name.strip()}


def _name_column(dataset: DatasetReader, headings: Sequence[str], field: str | None) -> str:
    if field is None:
        return next(filter(is_class_heading, headings), headings[0])
    for heading in headings:
        if name_key(heading) == name_key(field):
            return heading
    raise InputError(
        f'The attribute table of {display_name(dataset.name)} has no text column "{field}"; '
        f"leave `field` out, or set it to one of: {', '.join(headings)}."
    )


def _gdal_table(band: ElementTree.Element) -> tuple[list[int | None], Columns]:
    """Each row's pixel value, and the text columns, with one that is marked as the names first."""
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    rows = band.findall("GDALRasterAttributeTable/Row")
    values: list[int | None] = list(range(len(rows)))
    columns: Columns = {}
    for position, field in enumerate(fields):
        heading = field.findtext("Name", "")
        usage = field.findtext("Usage")
        cells = [row[position].text or "" for row in rows]
        if usage in _VALUE_USAGES or heading.casefold() == "value":
            values = [whole_number(cell) for cell in cells]
        elif field.findtext("Type") == _TEXT_TYPE:
            columns = {heading: cells, **columns} if usage == _NAME_USAGE else {**columns, heading: cells}
    return values, columns


def _arcgis_table(path: Path) -> tuple[list[int | None], Columns]:
    if not path.is_file():
        return [], {}
    import pyogrio.raw
    from pyogrio.errors import DataSourceError

    try:
        layer, _, _, cells = pyogrio.raw.read(path, read_geometry=False)
    except DataSourceError as error:
        raise InputError(f"The attribute table {path} is damaged; restore or remove it.") from error
    texts = {}
    for heading, column in zip(layer["fields"], cells, strict=True):
        if column.dtype == object:
            texts[heading] = [cell or "" for cell in column]
    return [int(value) for value in cells[0]], texts
