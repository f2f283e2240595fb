"""Builds GDAL's XML: virtual rasters (VRT), and the elements of sidecars and styles.

All of it is made with `element`, so that users' text, such as class names and paths, stays text.
"""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rsseg.core.grid import Grid

_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def element(tag: str, *children: Element, text: object = None, **attributes: object) -> Element:
    """An XML element. Text and attributes may be anything; characters that XML cannot hold are replaced."""
    node = Element(tag, {key: _legal(value) for key, value in attributes.items()})
    node.text = None if text is None else _legal(text)
    node.extend(children)
    return node


def write_xml(path: Path, root: Element) -> None:
    """Write an indented document in UTF-8."""
    ElementTree.indent(root)
    path.write_text(ElementTree.tostring(root, encoding="unicode") + "\n", "utf-8")


def vrt_dataset(grid: Grid, *children: Element) -> Element:
    """The root of a VRT on `grid`; the children are its bands."""
    return element("VRTDataset", *_georeferencing(grid), *children, rasterXSize=grid.width, rasterYSize=grid.height)


def vrt_source(
    source: str,
    shape: tuple[int, int],
    place: tuple[float, float, float, float],
    *,
    band: int = 1,
    data_type: str = "Byte",
    see_through: int | None = None,
) -> Element:
    """A relative path or the text of a VRT, drawn at `place` (left, top, width, height) except for `see_through`."""
    height, width = shape
    left, top, placed_width, placed_height = place
    is_path = not source.startswith("<VRTDataset")
    parts = [
        element("SourceFilename", text=source, relativeToVRT=int(is_path)),
        element("SourceBand", text=band),
        element("SourceProperties", RasterXSize=width, RasterYSize=height, DataType=data_type),
        element("SrcRect", xOff=0, yOff=0, xSize=width, ySize=height),
        element("DstRect", xOff=left, yOff=top, xSize=placed_width, ySize=placed_height),
    ]
    if see_through is None:
        return element("SimpleSource", *parts)
    return element("ComplexSource", *parts, element("NODATA", text=see_through))


def _georeferencing(grid: Grid) -> list[Element]:
    if grid.gcps:
        points = (element("GCP", Id=p.id, Pixel=p.col, Line=p.row, X=p.x, Y=p.y, Z=p.z or 0) for p in grid.gcps)
        return [element("GCPList", *points, Projection=grid.gcp_crs.to_wkt() if grid.gcp_crs else "")]
    parts = [element("SRS", text=grid.crs.to_wkt())] if grid.crs else []
    if grid.crs or not grid.transform.is_identity:
        parts.append(element("GeoTransform", text=", ".join(map(str, grid.transform.to_gdal()))))
    return parts


def _legal(value: object) -> str:
    return _ILLEGAL_IN_XML.sub("\ufffd", str(value))
