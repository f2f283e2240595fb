"""Every so many rows and columns of a grid, picked tile by tile."""

from __future__ import annotations

from dataclasses import dataclass

from affine import Affine

from rsseg.core.grid import Box, Grid


@dataclass(frozen=True)
class Thinning:
    """Picked pixels never blend: class codes stay codes, and memberships still sum to 1."""

    step: int

    @classmethod
    def to_fit(cls, grid: Grid, side: int) -> Thinning:
        return cls(-(-max(grid.height, grid.width) // side))

    def box(self, box: Box) -> Box:
        """Where the pixels picked from `box` lie among all that are picked; empty if it holds none."""
        return Box(*(-(-edge // self.step) for edge in box))

    def boxes(self, boxes: list[Box]) -> list[Box]:
        return [box for box in map(self.box, boxes) if not box.is_empty]

    def grid(self, whole: Grid) -> Grid:
        """Placed in the pixels of `whole`, with y upwards."""
        return Grid(*self.box(whole.box).shape, Affine(self.step, 0, 0, 0, -self.step, whole.height))

    def picks(self, box: Box) -> tuple[slice, slice]:
        """The slices that take them from an array covering `box`."""
        return slice(-box.top % self.step, None, self.step), slice(-box.left % self.step, None, self.step)
