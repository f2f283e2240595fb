"""Class names and colours, in the forms that GDAL and QGIS read."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rsseg.core.legend import Legend
from rsseg.products.markup import element, write_xml

# Name, type and usage, as gdal.h numbers them.
_ATTRIBUTE_FIELDS = (("Value", 0, 5), ("Name", 2, 2), ("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8), ("Alpha", 0, 9))


def rgb(color: str) -> tuple[int, int, int]:
    red, green, blue = bytes.fromhex(color[1:])
    return red, green, blue


def palette(legend: Legend) -> list[tuple[int, int, int, int]]:
    """RGBA for each value from 0 to the legend's highest; those without a class are transparent."""
    colors = {entry.value: (*rgb(entry.color), 255) for entry in legend}
    return [colors.get(value, (0, 0, 0, 0)) for value in range(max(colors) + 1)]


def color_table(legend: Legend) -> list[Element]:
    """Children of a VRT band."""
    entries = (element("Entry", c1=red, c2=green, c3=blue, c4=alpha) for red, green, blue, alpha in palette(legend))
    return [element("ColorInterp", text="Palette"), element("ColorTable", *entries)]


def class_names(legend: Legend) -> list[Element]:
    """Category names and an attribute table, as children of a VRT or sidecar band."""
    names = {entry.value: entry.name for entry in legend}
    categories = (element("Category", text=names.get(value, "")) for value in range(max(names) + 1))
    fields = (
        element(
            "FieldDefn", element("Name", text=name), element("Type", text=kind), element("Usage", text=usage), index=at
        )
        for at, (name, kind, usage) in enumerate(_ATTRIBUTE_FIELDS)
    )
    rows = (
        element(
            "Row", *(element("F", text=cell) for cell in (entry.value, entry.name, *rgb(entry.color), 255)), index=at
        )
        for at, entry in enumerate(legend)
    )
    return [
        element("CategoryNames", *categories),
        element("GDALRasterAttributeTable", *fields, *rows, tableType="thematic"),
    ]


def write_sidecar(raster: Path, legend: Legend) -> None:
    """A TIFF has no place for class names, so GDAL looks for them beside it."""
    path = raster.with_name(f"{raster.name}.aux.xml")
    # GDAL has put the CRS there if GeoTIFF cannot express it.
    root = ElementTree.parse(path).getroot() if path.exists() else element("PAMDataset")
    root.append(element("PAMRasterBand", *class_names(legend), band=1))
    write_xml(path, root)


def write_qgis_style(path: Path, legend: Legend) -> None:
    entries = (
        element("paletteEntry", value=entry.value, label=entry.name, color=entry.color, alpha=255) for entry in legend
    )
    renderer = element("rasterrenderer", element("colorPalette", *entries), type="paletted", band=1, opacity=1)
    style = element("qgis", element("pipe", renderer), version="3.22.0", styleCategories="Symbology")
    write_xml(path, style)
