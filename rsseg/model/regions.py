"""Regions as sites: the form in which a model keeps them, and dealing a scene's sampled granules to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from rsseg.config.schema import Sites
from rsseg.labels.regions import GridRegions, PolygonRegions, Regions, open_regions


@dataclass(frozen=True)
class RegionGrid:
    rows: int
    columns: int

    def open(self) -> Regions | None:
        return open_regions(Sites(by="regions", grid=(self.rows, self.columns)))


@dataclass(frozen=True)
class RegionPolygons:
    names: tuple[str, ...]
    fingerprint: str
    crs: str | None
    """As WKT."""
    wkb: NDArray[np.uint8]
    """The polygons, as one geometry collection."""
    numbers: NDArray[np.uint16]
    """Each polygon's region, from 1."""

    def open(self) -> Regions:
        import shapely

        from rsseg.io.shapes import Shapes

        polygons = shapely.get_parts(shapely.from_wkb(self.wkb.tobytes()))
        crs = CRS.from_wkt(self.crs) if self.crs else None
        shapes = Shapes(polygons, self.numbers, crs, self.fingerprint, keep_specks=False)
        return PolygonRegions(
            names=self.names, fingerprint=self.fingerprint, source="the model", shapes=shapes, areas_m2=None
        )


def saved_regions(regions: Regions | None) -> RegionGrid | RegionPolygons | None:
    """`regions` without the file that they came from."""
    if isinstance(regions, GridRegions):
        return RegionGrid(regions.rows, regions.columns)
    if not isinstance(regions, PolygonRegions):
        return None
    import shapely

    shapes = regions.shapes
    wkb = np.frombuffer(shapely.to_wkb(shapely.geometrycollections(shapes.geometries)), np.uint8)
    crs = shapes.crs.to_wkt() if shapes.crs else None
    return RegionPolygons(regions.names, regions.fingerprint, crs, wkb, shapes.numbers)
