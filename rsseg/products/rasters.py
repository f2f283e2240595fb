"""Paints a scene once, tile by tile, and writes its map and its products.

`write_maps` is the entry point. Workers write their tiles to scratch, from which each raster is copied into a COG, so
no pixel passes through the calling process and memory does not grow with the scene.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from rsseg.assess.pixel_area import pixel_areas
from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.errors import InputError
from rsseg.products import styles
from rsseg.products.base import RasterProduct, SceneJob, SceneProduct
from rsseg.products.cog import block_size, unwritable, write_cog
from rsseg.products.tiled import TiledRaster, for_each


def write_maps(
    job: SceneJob, products: Sequence[SceneProduct], min_area_ha: float, workers: Workers, is_map_wanted: bool = True
) -> None:
    """Write landcover.tif with its styles, and the `products`, into `job.folder`. Only painting counts as progress.

    The map can then also be read at `job.classes.vrt`, for as long as the job's scratch lasts.
    """
    try:
        if min_area_ha:
            _paint_and_sieve(job, products, min_area_ha, workers)
        else:
            for_each(workers, partial(_paint_tile, job, job.classes, products), job.painter.boxes)
        rasters = [product.raster(job) for product in products if isinstance(product, RasterProduct)]
        for_each(
            workers.quiet, partial(assemble, job, workers.count), [job.classes, *rasters] if is_map_wanted else rasters
        )
        for product in products:
            product.finish(job, workers.quiet)
    except OSError as error:
        raise unwritable(error.filename or job.folder, error.strerror or error) from error


def _paint_and_sieve(job: SceneJob, products: Sequence[SceneProduct], min_area_ha: float, workers: Workers) -> None:
    from rsseg.products.sieve import Sieve

    areas = pixel_areas(job.grid)
    if areas is None:
        raise InputError(
            "`min_area_ha` needs the pixels' size on the ground, but the scene has no CRS and transform; "
            "georeference it, or leave `min_area_ha` out."
        )
    boxes = job.painter.boxes
    unsieved = replace(job.classes, name="unsieved", overview_strides=())
    for_each(workers, partial(_paint_tile, job, unsieved, products), boxes)
    Sieve(unsieved, job.classes, job.grid, areas, min_area_ha).run(boxes, workers.quiet)


def _paint_tile(job: SceneJob, classes: TiledRaster, products: Sequence[SceneProduct], box: Box) -> None:
    tile = job.painter(box)
    classes.paint(box, tile.values, tile.unit_of_pixel)
    for product in products:
        product.paint(job, box, tile)


def assemble(job: SceneJob, threads: int, raster: TiledRaster) -> None:
    """Copy a raster's tiles into its COG. The map also gets the legend's colours and names."""
    is_map = raster == job.classes
    source = raster.join(job.grid, job.painter.boxes, styles.color_table(job.legend) if is_map else ())
    with job.delivering() as folder:
        target = folder / f"{raster.name}.tif"
        write_cog(source, target, block_size(len(raster.band_names)), threads)
        if is_map:
            styles.write_sidecar(target, job.legend)
            styles.write_qgis_style(target.with_suffix(".qml"), job.legend)
