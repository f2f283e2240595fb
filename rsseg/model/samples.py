"""The granules under a scene's samples. However many pixels are labelled, each tile gives a bounded number."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.classifier import MAX_EXAMPLES, TrainingSamples, in_turn
from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.errors import InputError
from rsseg.features.normalise import GainOffset
from rsseg.features.views import FeatureSpace
from rsseg.granules.connect import SPAN
from rsseg.granules.measure import cells_of
from rsseg.granules.store import Store
from rsseg.labels.opening import Labels


@dataclass(frozen=True)
class LabelledScene:
    number: int
    store: Store
    calibration: GainOffset


def gather_examples(
    samples: Labels, scenes: Sequence[LabelledScene], space: FeatureSpace, workers: Workers
) -> TrainingSamples:
    tasks = [
        (scene, tile)
        for scene in scenes
        for tile in scene.store.tiling.tiles()
        if samples.touches(scene.store.tiling.scene.grid, scene.store.tiling.pixels_of(tile))
    ]
    limit = max(MAX_EXAMPLES, 10 * len(samples.classes))
    kept: list[tuple[TrainingSamples, NDArray]] = []
    for found in filter(None, workers.map(partial(_of_tile, samples, space, limit), tasks)):
        examples, lots = (
            TrainingSamples.joined([part for part, _ in [*kept, found]]),
            np.hstack([lot for _, lot in [*kept, found]]),
        )
        chosen = in_turn(examples.classes, lots, limit)
        kept = [(examples.take(chosen), lots[chosen])]
    present = set(kept[0][0].classes.tolist()) if kept else set()
    if len(present) < 2:
        raise InputError(
            f"{samples.source} labels valid pixels of {len(present)} class(es), and a map needs at least 2: "
            "the other samples lie outside the scene, or on nodata or cloud. Check their places and CRS."
        )
    return kept[0][0]


def _of_tile(
    samples: Labels, space: FeatureSpace, limit: int, task: tuple[LabelledScene, Box]
) -> tuple[TrainingSamples, NDArray] | None:
    scene, tile = task
    tiling = scene.store.tiling
    codes = samples.read(tiling.scene.grid, tiling.pixels_of(tile))
    if not codes.any():
        return None
    window = tile.grown(SPAN + space.reach).clipped(tiling.cells)
    units = cells_of(scene.store.pixels(tile)[0], tiling.cell_size, tile, window)[: codes.shape[0], : codes.shape[1]]
    labelled = (codes > 0) & (units > 0)
    classes, cells = codes[labelled].astype(np.intp) - 1, units[labelled] - 1
    lots = np.random.default_rng([scene.number, tile.top, tile.left]).random(len(classes))
    likely = np.flatnonzero(lots * np.bincount(classes, minlength=1)[classes] < 2 * limit)
    chosen = likely[in_turn(classes[likely], lots[likely], limit)]
    features = space.features(scene.calibration.apply(scene.store.windows([window])[0])).values[:, cells[chosen]]
    rows, columns = np.divmod(cells[chosen].astype(np.intp), window.shape[1])
    places = np.array([np.full(len(chosen), scene.number), rows + window.top, columns + window.left])
    return TrainingSamples(features, classes[chosen], places), lots[chosen]
