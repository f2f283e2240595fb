"""Dealing a scene's sampled granules to its regions."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points
from rsseg.core.grid import Box
from rsseg.features.views import GranuleFeatures
from rsseg.granules.sample import CONTEXT, GranuleSample
from rsseg.granules.tiles import PATCH, Tiling
from rsseg.labels.regions import Regions

LEAST_GRANULES_A_CLASS = 10


def site_members(
    sample: GranuleSample, tiling: Tiling, regions: Regions | None, classes: int
) -> list[tuple[list[int], NDArray]]:
    """Each site's region numbers, and its places in the sample. Regions with too few granules share a site."""
    if regions is None:
        return [([0], np.arange(len(sample.chosen)))]
    numbers = np.empty(len(sample.chosen), np.intp)
    patches = sample.chosen // (PATCH + 2 * CONTEXT) ** 2
    for members in np.split(np.arange(len(patches)), np.flatnonzero(np.diff(patches)) + 1):
        cells = sample.cells[:, members]
        (top, left), (bottom, right) = cells.min(1).tolist(), (cells.max(1) + 1).tolist()
        numbers[members] = regions.read(tiling.scene.grid, Box(top, left, bottom, right), tiling.cell_size)[
            cells[0] - top, cells[1] - left
        ]
    counts = np.bincount(numbers)
    is_large = counts >= LEAST_GRANULES_A_CLASS * classes
    groups = [[int(number)] for number in np.flatnonzero(is_large)] + [
        np.flatnonzero(~is_large & (counts > 0)).tolist()
    ]
    return [(group, np.flatnonzero(np.isin(numbers, group))) for group in groups if group]


def site_points(sample: GranuleSample, features: GranuleFeatures, members: NDArray | slice = slice(None)) -> Points:
    """The points at `members` of the sample, whose neighbours are each other."""
    cells = sample.chosen[members]
    return replace(
        Points.of(features.values[:, cells], sample.weights[members]),
        links=features.links.among(cells, features.points.count),
    )
