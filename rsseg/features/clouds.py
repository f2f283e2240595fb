"""Finds unmasked cloud in a training scene, so that it takes no class of the legend.

Cloud shows as ground that is far brighter, in every band, than on the other dates of the batch. So this needs dates
that overlap, and finds nothing in a lone scene. The cloud is only kept out of the fit: it is still mapped.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.features.gain_offset import GainOffset
from rsseg.granules.graph import Graph
from rsseg.granules.sample import GranuleSample
from rsseg.granules.store import Store
from rsseg.io.crs import to_pixels

_OTHER_DATES = 3
"""Enough to compare each granule with."""
_BRIGHTER_SPREADS = 2.0
_MOST_CLOUD = 0.5
"""If more of a scene is brighter, the cause is rather season or calibration."""
_SPREADS_A_MAD = 1.48
"""A normal distribution's standard deviation, in median absolute deviations."""


def passing_clouds(sample: GranuleSample, own: Store, others: Sequence[tuple[Store, GainOffset]]) -> NDArray[np.bool_]:
    """Which sampled granules are brighter in every band than on all other dates, or touch such."""
    cloudy = np.zeros((1, sample.granules.weight.size), np.float32)
    cloudy[0, sample.chosen] = _are_brighter(sample, own, others)
    touched = sample.pick(Graph.of(sample.granules).average(cloudy, own=1.0))[0] > 0
    return touched & (touched.mean() < _MOST_CLOUD)


def _are_brighter(sample: GranuleSample, own: Store, others: Sequence[tuple[Store, GainOffset]]) -> NDArray[np.bool_]:
    grid = own.tiling.scene.grid
    means = sample.pick(sample.granules.mean)
    spread = _SPREADS_A_MAD * np.median(np.abs(means - np.median(means, axis=1, keepdims=True)), axis=1)
    varies = spread > 0
    if not (grid.crs and varies.any()):
        return np.zeros(means.shape[1], bool)

    rows, columns = own.tiling.centres_of(sample.cells.T).T
    places = np.array(grid.transform * (columns, rows)).T
    dates, darker_dates = np.zeros((2, len(places)), int)
    for store, gain_offset in others:
        other = store.tiling.scene.grid
        if not other.crs:
            continue
        pixels = to_pixels(places, grid.crs, other)[:, ::-1]
        is_inside = ((pixels >= 0) & (pixels < other.box.shape)).all(1)
        compared = np.flatnonzero(is_inside & (dates < _OTHER_DATES))
        values, is_valid = store.means_at(store.tiling.cells_at(pixels[compared]))
        excess = (means[:, compared] - gain_offset(values))[varies] / spread[varies, None]
        dates[compared] += is_valid
        darker_dates[compared] += is_valid & (excess.min(0) > 0) & (np.median(excess, axis=0) > _BRIGHTER_SPREADS)
    return (dates > 0) & (darker_dates == dates)
