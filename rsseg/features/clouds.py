"""Unmasked cloud, which must not take a legend's class. It shows as ground far brighter than on other dates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.features.normalise import GainOffset
from rsseg.granules.graph import Graph
from rsseg.granules.sample import GranuleSample
from rsseg.granules.store import Store
from rsseg.io.crs import to_pixels

_OTHER_DATES = 3
_BRIGHTER_SPREADS = 2.0
_MOST_CLOUD = 0.5


def passing_clouds(sample: GranuleSample, own: Store, others: Sequence[tuple[Store, GainOffset]]) -> NDArray[np.bool_]:
    """Which sampled granules are brighter in every band than on all other dates, or touch such."""
    grid, means = own.tiling.scene.grid, sample.pick(sample.granules.mean)
    places = np.array(grid.transform * ((sample.cells[::-1] + 0.5) * own.tiling.cell_size)).T
    spread = 1.48 * np.median(np.abs(means - np.median(means, axis=1, keepdims=True)), axis=1, keepdims=True)
    dates, brighter = np.zeros((2, len(places)), int)
    for store, calibration in others if grid.crs and spread.any() else ():
        other = store.tiling.scene.grid
        if other.crs:
            pixels = to_pixels(places, grid.crs, other)[:, ::-1]
            inside = np.flatnonzero(((pixels >= 0) & (pixels < other.box.shape)).all(1) & (dates < _OTHER_DATES))
            values, is_valid = store.means_at(pixels[inside].astype(int) // store.tiling.cell_size)
            excess = ((means[:, inside] - calibration(values)) / np.maximum(spread, 1e-30))[spread[:, 0] > 0]
            dates[inside] += is_valid
            brighter[inside] += is_valid & (excess.min(0) > 0) & (np.median(excess, axis=0) > _BRIGHTER_SPREADS)
    cloudy = np.zeros((1, sample.granules.weight.size), np.float32)
    cloudy[0, sample.chosen] = (dates > 0) & (brighter == dates)
    touched = sample.pick(Graph.of(sample.granules).average(cloudy, own=1.0))[0] > 0
    return touched & (touched.mean() < _MOST_CLOUD)
