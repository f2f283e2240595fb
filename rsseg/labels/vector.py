"""Labels from a vector file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.crs import CRS

from rsseg.core.files import key_of
from rsseg.core.grid import Box, Grid
from rsseg.io.shapes import Shapes, crs_of
from rsseg.io.tables import printable
from rsseg.io.vectors import FilePath, read_vector, shown
from rsseg.labels.base import Labels
from rsseg.labels.fields import classify
from rsseg.labels.points import PointLabels

if TYPE_CHECKING:
    from geopandas import GeoDataFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class ShapeLabels(Labels):
    shapes: Shapes

    def read(self, grid: Grid, box: Box) -> NDArray[np.uint16]:
        return self.shapes.draw(grid, box)

    def touches(self, grid: Grid, box: Box) -> bool:
        return self.shapes.touches(grid, box)


def open_vector_labels(path: FilePath, field: str | None, crs: CRS | None) -> Labels:
    features = read_vector(path)
    if crs and crs_of(features) is None:
        features = features.set_crs(crs.to_wkt(), allow_override=True)
    labels = classify(shown(path), attributes_as_text(features), field)
    if features.geom_type.isin(["Point", "MultiPoint"]).all():
        xy, sources = shapely.get_coordinates(features.geometry.to_numpy(), return_index=True)
        return PointLabels.of(shown(path), xy, labels._replace(codes=labels.codes[sources]), crs_of(features))
    shapes = Shapes.of(features, labels.codes, keep_specks=True)
    return ShapeLabels(
        source=shown(path), classes=labels.classes, code_of_value=labels.code_of_value, crs=shapes.crs,
        bounds=shapes.bounds, notes=labels.notes, shapes=shapes,
        fingerprint=key_of(repr((shapes.fingerprint, labels.classes))),
    )  # fmt: skip


def attributes_as_text(features: GeoDataFrame) -> dict[str, list[str]]:
    attributes = features.drop(columns=features.geometry.name)
    return {
        heading: [printable(str(cell)) for cell in column.astype(object).where(column.notna(), "").tolist()]
        for heading, column in attributes.items()
    }
