"""A bounded sample of a scene's granules, in patches so that each keeps its neighbours."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.granules.store import Occupancy, Store, occupied_patches
from rsseg.granules.table import GranuleTable
from rsseg.granules.tiles import PATCH

CONTEXT = 2
"""The cells kept around each patch, for features that look at neighbours."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class GranuleSample(NamedTuple):
    granules: GranuleTable
    """The patches with their context, one below the other."""
    chosen: NDArray[np.intp]
    """The flat indices in `granules` of the sampled granules."""
    cells: NDArray[np.intp]
    """(2, chosen): their rows and columns among the scene's cells."""
    weights: NDArray[np.float32]
    """(chosen,): the pixels of the scene that each stands for."""

    def pick(self, planes: NDArray) -> NDArray:
        """(plane, chosen), from values for all of `granules`."""
        return planes.reshape(len(planes), -1)[:, self.chosen]

    def among(self, kept: NDArray[np.bool_]) -> "GranuleSample":
        return GranuleSample(self.granules, self.chosen[kept], self.cells[:, kept], self.weights[kept])

    @classmethod
    def pooled(cls, samples: Sequence["GranuleSample"]) -> "GranuleSample":
        tables, chosen, cells, weights = zip(*samples, strict=True)
        starts = np.cumsum([0, *(table.weight.size for table in tables[:-1])])
        chosen = tuple(own + start for own, start in zip(chosen, starts, strict=True))
        return cls(GranuleTable.stacked(tables), np.hstack(chosen), np.hstack(cells), np.hstack(weights))


def draw_sample(store: Store, occupancy: Sequence[Occupancy], budget: int, workers: Workers) -> GranuleSample:
    """About `budget` granules, evenly spread. It takes no seed, so that seeds change the map as little as possible."""
    granules, patches, pixels = np.sum(occupancy, axis=0)
    count = int(np.clip(round(patches * budget / granules), 1, patches))
    # One patch from each run of patches, at a place in the run that cannot fall in step with the scene's width.
    runs = np.arange(count + 1) * patches // count
    picks = runs[:-1] + (np.diff(runs) * ((0.5 + np.arange(count) * _GOLDEN_RATIO) % 1)).astype(int)
    ends = np.cumsum([tile.patches for tile in occupancy])
    shares = zip(store.tiling.tiles(), np.split(picks, np.searchsorted(picks, ends[:-1])), ends, occupancy, strict=True)
    tasks = [(tile, own - end + held.patches) for tile, own, end, held in shares if len(own)]
    corners, tables = zip(*workers.map(partial(_read_patches, store), tasks), strict=True)

    table, side = GranuleTable.stacked(tables), PATCH + 2 * CONTEXT
    in_patch = np.pad(np.ones((PATCH, PATCH), bool), CONTEXT)
    patch, rows, columns = np.nonzero(in_patch & (table.weight.reshape(-1, side, side) > 0))
    chosen = (patch * side + rows) * side + columns
    cells = np.concatenate(corners)[patch].T + np.array([rows, columns]) - CONTEXT
    weights = table.weight.ravel()[chosen]
    return GranuleSample(table, chosen, cells, weights * np.float32(pixels / weights.sum(dtype=float)))


def _read_patches(store: Store, task: tuple[Box, NDArray]) -> tuple[NDArray, GranuleTable]:
    tile, picks = task
    corners = occupied_patches(store.weights(tile))[picks] + (tile.top, tile.left)
    boxes = [Box(top, left, top + PATCH, left + PATCH).grown(CONTEXT) for top, left in corners.tolist()]
    return corners, GranuleTable.stacked(store.windows(boxes))
