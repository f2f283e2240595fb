"""Gathers the features under the user's samples. The entry point is `gather_samples`.

Every labelled pixel draws a lot, and each class keeps its lowest. So however many pixels are labelled, a tile gives a
bounded number, and the choice does not depend on the workers. Lots are higher where labels are dense, so that a small
polygon is heard beside a large one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.samples import TrainingSamples, in_turn
from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.errors import InputError
from rsseg.features.gain_offset import GainOffset
from rsseg.features.pixels import PixelSpectra
from rsseg.features.views import FeatureSpace
from rsseg.granules.connect import SPAN
from rsseg.granules.measure import cells_of
from rsseg.granules.store import Store
from rsseg.labels.base import Labels
from rsseg.model.training_set import NormalisedScene

_MOST_SAMPLES = 1200
_LEAST_A_CLASS = 8
"""With very many classes, the limit rises to allow each so many."""
_BLOCK = 8
"""Every square of this many pixels a side that holds a class has the same chance to speak for it."""
_SPARE = 4
"""A tile sorts only about this many times the lots that could win."""


class Gathered(NamedTuple):
    samples: TrainingSamples
    lots: NDArray
    pixels: NDArray
    """(class,): all the labelled valid pixels, drawn or not."""

    def with_best_of(self, other: "Gathered", limit: int) -> "Gathered":
        samples = TrainingSamples.joined([self.samples, other.samples])
        lots = np.hstack([self.lots, other.lots])
        chosen = in_turn(samples.classes, lots, limit)
        return Gathered(samples.take(chosen), lots[chosen], self.pixels + other.pixels)


class _Task(NamedTuple):
    scene: int
    store: Store
    gain_offset: GainOffset
    tile: Box


def gather_samples(
    labels: Labels, scenes: Mapping[int, NormalisedScene], feature_space: FeatureSpace, by_pixel: bool, workers: Workers
) -> Gathered:
    """With the pixels' own features if `by_pixel`, or else their granules'.

    Raises InputError unless two classes or more lie on valid pixels.
    """
    tasks = []
    for number, (granulated, gain_offset) in scenes.items():
        tiling = granulated.store.tiling
        touched = [tile for tile in tiling.tiles() if labels.touches(tiling.scene.grid, tiling.pixels_of(tile))]
        tasks += [_Task(number, granulated.store, gain_offset, tile) for tile in touched]

    limit = max(_MOST_SAMPLES, _LEAST_A_CLASS * len(labels.classes))
    kept = None
    for drawn in filter(None, workers.map(_Drawing(labels, feature_space, by_pixel, limit), tasks)):
        kept = kept.with_best_of(drawn, limit) if kept else drawn
    present = np.count_nonzero(kept.pixels) if kept else 0
    if kept is None or present < 2:
        raise InputError(
            f"{labels.source} labels valid pixels of {present} class(es), and a map needs at least 2: "
            "the other samples lie outside the scene, or on nodata or cloud. Check their places and CRS."
        )
    return kept


@dataclass(frozen=True)
class _Drawing:
    labels: Labels
    feature_space: FeatureSpace
    by_pixel: bool
    limit: int

    def __call__(self, task: _Task) -> Gathered | None:
        scene, store, gain_offset, tile = task
        tiling = store.tiling
        codes = self.labels.read(tiling.scene.grid, tiling.pixels_of(tile))
        if not codes.any():
            return None
        window = tile.grown(SPAN + self.feature_space.reach).clipped(tiling.cells)
        owners, thin = store.pixels(tile)
        units = cells_of(owners, tiling.cell_size, tile, window)
        rows, columns = np.nonzero((codes > 0) & (units[: codes.shape[0], : codes.shape[1]] > 0))
        if not len(rows):
            return None
        classes = codes[rows, columns].astype(np.intp) - 1
        rng = np.random.default_rng([scene, tile.top, tile.left])
        chosen, lots = self._draw(classes, rows // _BLOCK * (1 + codes.shape[1] // _BLOCK) + columns // _BLOCK, rng)

        rows, columns = rows[chosen], columns[chosen]
        hosts = units[rows, columns] - 1
        box = tile.scaled(tiling.cell_size)
        (granules,) = store.windows([window])
        granule_features = self.feature_space.features(gain_offset.apply(granules)).values
        features = granule_features[:, hosts]
        if self.by_pixel:
            pixels = PixelSpectra.read(tiling.scene, box, gain_offset, self.feature_space, thin.places)
            features = pixels.points(rows * box.shape[1] + columns, granule_features, hosts).values
        places = np.array([np.full(len(chosen), scene), rows + box.top, columns + box.left])
        counts = np.bincount(classes, minlength=len(self.labels.classes))
        return Gathered(TrainingSamples(features, classes[chosen], places), lots, counts)

    def _draw(self, classes: NDArray, blocks: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """The indices of the winning pixels, and their lots."""
        blocks_of_class = blocks * len(self.labels.classes) + classes
        crowds = np.bincount(blocks_of_class)[blocks_of_class]
        lots = rng.random(len(classes)) * crowds
        # Sorting a million lots would be slow, and those this high are all but sure to lose.
        enough = _SPARE * self.limit
        is_likely = lots * np.bincount(classes, 1 / crowds)[classes] < enough
        likely = np.flatnonzero(is_likely | (np.bincount(classes) < enough)[classes])
        chosen = likely[in_turn(classes[likely], lots[likely], self.limit)]
        return chosen, lots[chosen]
