"""The evenly spaced pixels that stand for a scene in the report."""

from dataclasses import dataclass
from pathlib import Path

from affine import Affine

from rsseg.grid import Box, Grid
from rsseg.products import fuzzy
from rsseg.products.tiled import TiledRaster

PREVIEW_SIDE = 1000


@dataclass(frozen=True)
class Preview:
    """Every `step`th row and column of a grid, from the first."""

    step: int

    @classmethod
    def of(cls, grid: Grid, side: int = PREVIEW_SIDE) -> "Preview":
        return cls(-(-max(grid.height, grid.width) // side))

    def box(self, box: Box) -> Box:
        """Where the pixels of `box` lie in the preview; empty if it holds none."""
        return Box(*(-(-edge // self.step) for edge in box))

    def grid(self, whole: Grid) -> Grid:
        """Placed in the pixels of `whole`, with y upwards."""
        return Grid(*self.box(whole.box).shape, Affine(self.step, 0, 0, 0, -self.step, whole.height))

    def picks(self, box: Box) -> tuple[slice, slice]:
        """The slices that take them from an array covering `box`."""
        return slice(-box.top % self.step, None, self.step), slice(-box.left % self.step, None, self.step)


def uncertainty_preview(scratch: Path) -> TiledRaster:
    return TiledRaster(scratch, "uncertainty-preview", (*fuzzy.UNCERTAINTY_BANDS, "class"), nodata=fuzzy.NODATA)
