"""Paints a scene's tiles from a model and the granule store."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points
from rsseg.cluster.rules import midpoint
from rsseg.core.grid import Box
from rsseg.features.views import FeatureSpace
from rsseg.granules.connect import SPAN
from rsseg.granules.measure import cells_of
from rsseg.granules.store import Store
from rsseg.granules.table import ThinPixels
from rsseg.labels.regions import Regions
from rsseg.model.legend import Styling
from rsseg.model.model import Model, SceneFit
from rsseg.model.painted import PaintedTile
from rsseg.model.smoothing import Smoothing

_MEMBERSHIPS = 1_200_000
"""The most that one tile holds."""
_BLEND_PIXELS, _LEAST_BLEND_CELLS = 64, 12
"""Neighbouring regions' memberships are blended this far to each side of their border."""


@dataclass(frozen=True)
class ScenePainter:
    store: Store
    space: FeatureSpace
    smoothing: Smoothing
    fit: SceneFit
    regions: Regions | None
    values: tuple[int, ...]
    class_of_cluster: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, fit: SceneFit, store: Store, regions: Regions | None, styling: Styling) -> Self:
        values = tuple(entry.value for entry in styling.legend)
        return cls(
            store, model.space, model.smoothing, fit, regions if fit.regions else None, values, styling.class_of_cluster
        )

    @property
    def boxes(self) -> list[Box]:
        """The store's tiles, cut smaller where there are many classes."""
        tiling = self.store.tiling
        side = math.ceil(tiling.side / math.ceil(tiling.side / math.isqrt(_MEMBERSHIPS // len(self.class_of_cluster))))
        return sorted(tiling.pixels_of(part) for tile in tiling.tiles() for part in tile.tiles(side, side))

    def __call__(self, box: Box) -> PaintedTile:
        tiling, step = self.store.tiling, self.store.tiling.cell_size
        tile = Box(box.top // step, box.left // step, -(-box.bottom // step), -(-box.right // step))
        window = tile.grown(SPAN + self.space.reach + self.smoothing.reach).clipped(tiling.cells)
        (owners, strays), (granules,) = self.store.pixels(tile), self.store.windows([window])
        units = cells_of(owners, step, tile, window)

        features, shares = self.space.features(self.fit.calibration.apply(granules)), self._region_shares(window)
        bounds = self._bounds(features.points, shares)
        memberships, pinned = midpoint(bounds), None
        if self.fit.surroundings:
            pinned = self.fit.surroundings.apply(memberships, features.values, window[:2], window.shape)
        memberships = self.smoothing(memberships, features, pinned)
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        ids = ((rows * tiling.cells.right + 1).astype(np.uint32) + columns.astype(np.uint32)).ravel()
        parts = [(memberships, bounds, ids)]

        places, spectra = strays if self.smoothing.stray_doubt else ThinPixels.none(0)
        hosts = units.take(places)
        if len(places):
            values, calibrated = features.values.take(hosts - 1, axis=1), self.fit.calibration(spectra)
            own_shares = {number: share[hosts - 1] for number, share in shares.items()}
            own_bounds = self._bounds(self.space.with_spectra(values, calibrated), own_shares)
            own = midpoint(own_bounds) * (memberships.take(hosts - 1, axis=1) + np.float32(self.smoothing.stray_doubt))
            parts.append((own / own.sum(0), own_bounds, ids[hosts - 1]))
            units.put(places, 1 + len(ids) + np.arange(len(places)))
        painted, clusters = self._tile(units, *(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
        is_lone = _are_lone(places, units, clusters)
        units.put(places[is_lone], hosts[is_lone])
        return painted._replace(unit_of_pixel=np.ascontiguousarray(units[: box.shape[0], : box.shape[1]]))

    def _region_shares(self, window: Box) -> dict[int, NDArray]:
        """Each nearby region's share in each cell; empty if one rule serves the whole scene."""
        if self.regions is None:
            return {}
        tiling = self.store.tiling
        radius = max(_BLEND_PIXELS // tiling.cell_size, _LEAST_BLEND_CELLS)
        numbers = self.regions.read(tiling.scene.grid, window.grown(radius), tiling.cell_size)
        return {
            number: _box_mean(numbers == number, radius).ravel()
            for number in np.flatnonzero(np.bincount(numbers.ravel())).tolist()
        }

    def _bounds(self, points: Points, shares: dict[int, NDArray]) -> NDArray:
        if len(shares) <= 1:
            return self.fit.rules[next(iter(shares), 0)].bounds(points)
        blended = np.zeros((2, len(self.class_of_cluster), points.count), np.float32)
        for number, share in shares.items():
            if len(near := np.flatnonzero(share)):
                blended[..., near] += self.fit.rules[number].bounds(points.take(near)) * share[near]
        return blended

    def _tile(self, units: NDArray, memberships: NDArray, bounds: NDArray, ids: NDArray) -> tuple[PaintedTile, NDArray]:
        """Also gives each unit's cluster from 1.

        A merged class takes its strongest cluster's membership, so that it is exactly those clusters' pixels.
        """
        count = memberships.shape[1]
        merged, widths = np.zeros((len(self.values), 1 + count), np.float32), np.zeros(1 + count, np.float32)
        clusters, strongest = np.zeros(1 + count, np.uint8), np.full(count, -1, np.float32)
        for cluster, place in enumerate(self.class_of_cluster):
            np.maximum(merged[place, 1:], memberships[cluster], out=merged[place, 1:])
            is_stronger = memberships[cluster] > strongest
            np.maximum(strongest, memberships[cluster], out=strongest)
            np.maximum(clusters[1:], is_stronger * np.uint8(cluster + 1), out=clusters[1:])
            widths[1:] += is_stronger * (bounds[-1, cluster] - bounds[0, cluster] - widths[1:])
        merged[:, 1:] /= merged[:, 1:].sum(0)
        values = np.array([0, *(self.values[place] for place in self.class_of_cluster)], np.uint8).take(clusters)
        return PaintedTile(units, values, merged, widths.clip(0), np.insert(ids, 0, 0)), clusters


def _are_lone(places: NDArray, units: NDArray, clusters: NDArray) -> NDArray[np.bool_]:
    """Which pixels share their cluster with none of their eight neighbours in the tile. They would be speckle."""
    (height, width), (rows, columns) = units.shape, np.divmod(places, units.shape[1])
    own, is_lone = clusters.take(units.take(places)), np.ones(len(places), bool)
    for down, across in set(product((-1, 0, 1), repeat=2)) - {(0, 0)}:
        others = (rows + down).clip(0, height - 1) * width + (columns + across).clip(0, width - 1)
        is_lone &= (others == places) | (clusters.take(units.take(others)) != own)
    return is_lone


def _box_mean(inside: NDArray[np.bool_], radius: int) -> NDArray[np.float32]:
    """The share of True in the square around each cell that has `radius` cells on every side."""
    side = 2 * radius + 1
    sums = np.pad(inside.cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32), ((1, 0), (1, 0)))
    counts = sums[side:, side:] - sums[side:, :-side] - sums[:-side, side:] + sums[:-side, :-side]
    return counts.astype(np.float32) / side**2
