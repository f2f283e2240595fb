"""Paints a scene once, tile by tile, and assembles its rasters and polygons."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.assess.pixel_area import pixel_areas
from rsseg.core.grid import Box, Grid
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers
from rsseg.errors import InputError
from rsseg.model.painted import PaintedTile, Painter
from rsseg.products import quantise, styles
from rsseg.products.cog import block_size, overview_steps, unwritable, write_cog
from rsseg.products.preview import preview_of, uncertainty_preview
from rsseg.products.tiled import TiledRaster, TileNotes, for_each


def write_maps(
    painter: Painter,
    grid: Grid,
    legend: Legend,
    products: Collection[str],
    min_area_ha: float,
    folder: Path,
    scratch: Path,
    workers: Workers,
) -> Path:
    """Write landcover.tif and the `products` into `folder`, and return a copy of the map that is quicker to read.

    Both folders must be empty and visible to all workers. The copy lasts as long as `scratch`, as does the sample of
    uncertainty that the product `report` leaves there for `report.pictures.draw_scene`.
    """
    areas = pixel_areas(grid) if min_area_ha or "polygons" in products else None
    if min_area_ha and areas is None:
        raise InputError(
            "`min_area_ha` needs the pixels' size on the ground, but the scene has no CRS and transform; "
            "georeference it, or leave `min_area_ha` out."
        )
    job = _Job(painter, grid, legend, frozenset(products), bool(min_area_ha), folder, scratch)
    boxes = painter.boxes
    painting, workers = workers, workers.quiet
    try:
        for_each(painting, job.paint, boxes)
        if min_area_ha and areas:
            from rsseg.products.sieve import Sieve

            Sieve(job.painted_classes, job.classes, grid, areas, min_area_ha).run(boxes, workers)
        for_each(workers, partial(job.assemble, boxes, workers.count), [job.classes, *job.extras])
        if "polygons" in products:
            from rsseg.products.polygons import Polygons

            Polygons(job.classes, job.memberships, grid, areas, legend).write(folder / "polygons.gpkg", boxes, workers)
    except OSError as error:
        raise unwritable(error.filename or folder, error.strerror or error) from error
    return job.classes.vrt


@dataclass(frozen=True)
class _Job:
    painter: Painter
    grid: Grid
    legend: Legend
    products: frozenset[str]
    sieved: bool
    folder: Path
    scratch: Path

    @property
    def classes(self) -> TiledRaster:
        return self._raster("landcover", ("land cover",))

    @property
    def painted_classes(self) -> TiledRaster:
        return replace(self.classes, name="unsieved", overview_steps=()) if self.sieved else self.classes

    @property
    def memberships(self) -> TileNotes:
        return TileNotes(self.scratch, "memberships")

    @property
    def extras(self) -> list[TiledRaster]:
        names = tuple(entry.name for entry in self.legend)
        rasters = [
            self._raster("memberships", names, nodata=quantise.NODATA, scale=1 / quantise.ONE),
            self._raster("uncertainty", quantise.UNCERTAINTY_BANDS, nodata=quantise.NODATA, scale=1 / quantise.ONE),
            self._raster("granules", ("granule",), dtype="uint32"),
        ]
        return [raster for raster in rasters if raster.name in self.products]

    def paint(self, box: Box) -> None:
        tile = self.painter(box)
        self.painted_classes.paint(box, tile.values, tile.unit_of_pixel)
        tables: dict[str, Callable[[], NDArray[Any]]] = {
            "memberships": lambda: quantise.membership_bytes(tile, self.legend),
            "uncertainty": lambda: quantise.uncertainty_bytes(tile),
            "granules": lambda: tile.granule_ids,
        }
        for raster in self.extras:
            raster.paint(box, tables[raster.name](), tile.unit_of_pixel)
        if "polygons" in self.products:
            self.memberships.write(box, (tile.unit_of_pixel, tile.memberships))
        if "report" in self.products:
            self._sample_uncertainty(box, tile)

    def assemble(self, boxes: list[Box], threads: int, raster: TiledRaster) -> None:
        is_map = raster == self.classes
        style = styles.color_table(self.legend) if is_map else []
        target = self.folder / f"{raster.name}.tif"
        write_cog(raster.join(self.grid, boxes, style), target, block_size(len(raster.band_names)), threads)
        if is_map:
            styles.write_sidecar(target, self.legend)
            styles.write_qgis_style(target.with_suffix(".qml"), self.legend)
            if "report" in self.products:
                self._join_uncertainty(boxes)

    def _raster(self, name: str, bands: tuple[str, ...], **options: Any) -> TiledRaster:
        steps = overview_steps(self.grid, block_size(len(bands)))
        return TiledRaster(self.scratch, name, bands, overview_steps=steps, **options)

    def _sample_uncertainty(self, box: Box, tile: PaintedTile) -> None:
        preview = preview_of(self.grid)
        units = tile.unit_of_pixel[preview.picks(box)]
        if units.size:
            table = np.column_stack([quantise.uncertainty_bytes(tile, units.ravel()), tile.values[units.ravel()]])
            row_of_pixel = np.arange(units.size, dtype=np.int32).reshape(units.shape)
            uncertainty_preview(self.scratch).paint(preview.box(box), table, row_of_pixel)

    def _join_uncertainty(self, boxes: list[Box]) -> None:
        preview = preview_of(self.grid)
        uncertainty_preview(self.scratch).join(preview.grid(self.grid), preview.boxes(boxes))
