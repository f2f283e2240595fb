"""A painter of a given class array, for testing the products without a model."""

from dataclasses import dataclass

import numpy as np
from rasterio.crs import CRS
from synthetic import UTM

from rsseg.core.grid import Box, Grid
from rsseg.core.legend import LandClass
from rsseg.core.workers import Workers
from rsseg.model.painted import PaintedTile
from rsseg.products.base import SceneJob
from rsseg.products.catalogue import scene_products
from rsseg.products.rasters import write_maps

LEGEND = (
    LandClass(1, "Water", "#1f78b4"),
    LandClass(2, "Rừng tự nhiên", "#1b7837"),
    LandClass(3, '<script>alert("&\'")</script>', "#e6c229"),
    LandClass(4, "=1+1", "#d7301f"),
)


@dataclass(frozen=True)
class ArrayPainter:
    """Each pixel is a unit."""

    classes: np.ndarray
    memberships: np.ndarray
    """(class, row, column)"""
    tile: tuple[int, int]

    @classmethod
    def of(cls, classes, legend=LEGEND, tile=(37, 50), lead=0.3):
        weights = np.random.default_rng(0).random((len(legend), *classes.shape), np.float32)
        own = np.array([entry.value for entry in legend])[:, None, None] == classes
        weights = np.where(own, weights.max(0) + np.float32(lead), weights)
        return cls(classes, weights / weights.sum(0) * (classes > 0), tile)

    @property
    def boxes(self):
        return Box(0, 0, *self.classes.shape).tiles(*self.tile)

    @property
    def interval_widths(self):
        return self.memberships[0] / 2

    @property
    def granule_ids(self):
        return np.arange(70_000, 70_000 + self.classes.size, dtype="uint32").reshape(self.classes.shape)

    def __call__(self, box):
        cut = box.within(Box(0, 0, *self.classes.shape))
        valid = self.classes[cut] > 0

        def by_unit(pixels):
            return np.insert(pixels[..., *cut][..., valid], 0, 0, axis=-1)

        units = (valid.cumsum().reshape(valid.shape) * valid).astype("int32")
        return PaintedTile(
            units, *map(by_unit, (self.classes, self.memberships, self.interval_widths, self.granule_ids))
        )


def utm_grid(shape):
    return Grid(*shape, UTM["transform"], CRS.from_string(UTM["crs"]))


def mapped(folder, painter, products=(), min_area_ha=0, grid=None, legend=LEGEND, workers=None, scene=None):
    """Run `write_maps` into `folder`, with its subfolders "scratch" and "pictures" as the job's other two."""
    scratch, kept = folder / "scratch", folder / "pictures"
    scratch.mkdir(parents=True)
    job = SceneJob(painter, grid or utm_grid(painter.classes.shape), legend, folder, scratch, kept, scene)
    write_maps(job, scene_products(products), min_area_ha, workers or Workers())
    return folder
