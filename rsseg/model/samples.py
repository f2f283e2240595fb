"""Gathers the features under the user's samples. The entry point is `gather_samples`.

Every labelled pixel draws a lot, and each class keeps its lowest. So however many pixels are labelled, a tile gives a
bounded number, and the choice does not depend on the workers.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.classifier import MAX_EXAMPLES, TrainingSamples, in_turn
from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.errors import InputError
from rsseg.features.gain_offset import GainOffset
from rsseg.features.views import FeatureSpace
from rsseg.granules.connect import SPAN
from rsseg.granules.measure import cells_of
from rsseg.granules.store import Store
from rsseg.labels.base import Labels
from rsseg.model.training_set import NormalisedScene

_LEAST_A_CLASS = 10
"""With very many classes, the limit rises to allow each so many."""


class _Task(NamedTuple):
    scene: int
    store: Store
    gain_offset: GainOffset
    tile: Box


class _Drawn(NamedTuple):
    samples: TrainingSamples
    lots: NDArray

    def with_best_of(self, other: "_Drawn", limit: int) -> "_Drawn":
        samples = TrainingSamples.joined([self.samples, other.samples])
        lots = np.hstack([self.lots, other.lots])
        chosen = in_turn(samples.classes, lots, limit)
        return _Drawn(samples.take(chosen), lots[chosen])


def gather_samples(
    labels: Labels, scenes: Mapping[int, NormalisedScene], feature_space: FeatureSpace, workers: Workers
) -> TrainingSamples:
    """Raises InputError unless two classes or more lie on valid pixels."""
    tasks = []
    for number, (granulated, gain_offset) in scenes.items():
        tiling = granulated.store.tiling
        touched = [tile for tile in tiling.tiles() if labels.touches(tiling.scene.grid, tiling.pixels_of(tile))]
        tasks += [_Task(number, granulated.store, gain_offset, tile) for tile in touched]

    limit = max(MAX_EXAMPLES, _LEAST_A_CLASS * len(labels.classes))
    kept = None
    for drawn in filter(None, workers.map(partial(_draw_in_tile, labels, feature_space, limit), tasks)):
        kept = kept.with_best_of(drawn, limit) if kept else drawn
    present = len(np.unique(kept.samples.classes)) if kept else 0
    if kept is None or present < 2:
        raise InputError(
            f"{labels.source} labels valid pixels of {present} class(es), and a map needs at least 2: "
            "the other samples lie outside the scene, or on nodata or cloud. Check their places and CRS."
        )
    return kept.samples


def _draw_in_tile(labels: Labels, feature_space: FeatureSpace, limit: int, task: _Task) -> _Drawn | None:
    scene, store, gain_offset, tile = task
    tiling = store.tiling
    codes = labels.read(tiling.scene.grid, tiling.pixels_of(tile))
    if not codes.any():
        return None
    window = tile.grown(SPAN + feature_space.reach).clipped(tiling.cells)
    owners, _ = store.pixels(tile)
    units = cells_of(owners, tiling.cell_size, tile, window)[: codes.shape[0], : codes.shape[1]]
    is_labelled = (codes > 0) & (units > 0)
    classes = codes[is_labelled].astype(np.intp) - 1

    lots = np.random.default_rng([scene, tile.top, tile.left]).random(len(classes))
    # Sorting a million lots would be slow, and those this high are all but sure to lose.
    likely = np.flatnonzero(lots * np.bincount(classes, minlength=1)[classes] < 2 * limit)
    chosen = likely[in_turn(classes[likely], lots[likely], limit)]

    cells = units[is_labelled][chosen].astype(np.intp) - 1
    (granules,) = store.windows([window])
    features = feature_space.features(gain_offset.apply(granules)).values[:, cells]
    rows, columns = np.divmod(cells, window.shape[1])
    places = np.array([np.full(len(chosen), scene), rows + window.top, columns + window.left])
    return _Drawn(TrainingSamples(features, classes[chosen], places), lots[chosen])
