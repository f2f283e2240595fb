"""The parts of GDAL's virtual rasters."""

from xml.etree.ElementTree import Element

from rsseg.core.grid import Grid
from rsseg.products.markup import element


def vrt_dataset(grid: Grid, *children: Element) -> Element:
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
    parts = [
        element("SourceFilename", text=source, relativeToVRT=int(not source.startswith("<VRTDataset"))),
        element("SourceBand", text=band),
        element("SourceProperties", RasterXSize=width, RasterYSize=height, DataType=data_type),
        element("SrcRect", xOff=0, yOff=0, xSize=width, ySize=height),
        element("DstRect", xOff=place[0], yOff=place[1], xSize=place[2], ySize=place[3]),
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
