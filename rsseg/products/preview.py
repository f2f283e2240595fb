"""The evenly spaced pixels that stand for a scene in the report."""

from pathlib import Path

from rsseg.core.grid import Grid
from rsseg.products import quantise
from rsseg.products.thinning import Thinning
from rsseg.products.tiled import TiledRaster

PREVIEW_SIDE = 1000


def preview_of(grid: Grid) -> Thinning:
    return Thinning.to_fit(grid, PREVIEW_SIDE)


def uncertainty_preview(scratch: Path) -> TiledRaster:
    return TiledRaster(scratch, "uncertainty-preview", (*quantise.UNCERTAINTY_BANDS, "class"), nodata=quantise.NODATA)
