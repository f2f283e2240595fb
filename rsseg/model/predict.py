"""Paints a scene's tiles from a model and the granule store. The entry point is `ScenePainter`.

For each tile it reads the granules with a halo as wide as the features and the smoothing reach, so the result is that
of the whole scene. It gives them memberships under their region's rule and smooths those. Thin-feature pixels are then
classed by their own spectrum, with their granule's memberships as the prior.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points
from rsseg.cluster.rules import midpoint
from rsseg.core.grid import Box
from rsseg.features.views import FeatureSpace, GranuleFeatures
from rsseg.granules.connect import SPAN
from rsseg.granules.measure import cells_of
from rsseg.granules.store import Store
from rsseg.labels.regions import Regions
from rsseg.model.adapt import AdaptedScene
from rsseg.model.legend import Styling
from rsseg.model.model import Model, SceneFit
from rsseg.model.painted import PaintedTile
from rsseg.model.smoothing import Smoothing

_MEMBERSHIPS = 1_200_000
"""The most that one tile holds."""

RegionShares = dict[int, NDArray]
"""Each nearby region's share in each unit; empty if one rule serves the whole scene."""


class _Units(NamedTuple):
    """What is known of some granules or pixels, which lie along each array's last axis."""

    memberships: NDArray
    bounds: NDArray
    granule_ids: NDArray

    def followed_by(self, others: _Units) -> _Units:
        return _Units(*(np.concatenate(pair, axis=-1) for pair in zip(self, others, strict=True)))


@dataclass(frozen=True)
class ScenePainter:
    """It holds only the parts of a model that one scene needs, as it travels with every task."""

    store: Store
    feature_space: FeatureSpace
    smoothing: Smoothing
    fit: SceneFit
    regions: Regions | None
    values: tuple[int, ...]
    """The legend's pixel values."""
    class_of_cluster: tuple[int, ...]

    @classmethod
    def of(cls, model: Model, adapted: AdaptedScene, store: Store, styling: Styling) -> Self:
        return cls(
            store=store,
            feature_space=model.feature_space,
            smoothing=model.smoothing,
            fit=adapted.fit,
            regions=adapted.regions,
            values=tuple(entry.value for entry in styling.legend),
            class_of_cluster=styling.class_of_cluster,
        )

    @property
    def boxes(self) -> list[Box]:
        """The store's tiles, cut smaller where there are many classes."""
        tiling = self.store.tiling
        longest = math.isqrt(_MEMBERSHIPS // len(self.class_of_cluster))
        side = math.ceil(tiling.side / math.ceil(tiling.side / longest))
        return sorted(tiling.pixels_of(part) for tile in tiling.tiles() for part in tile.tiles(side, side))

    def __call__(self, box: Box) -> PaintedTile:
        tiling = self.store.tiling
        size = tiling.cell_size
        tile = Box(box.top // size, box.left // size, math.ceil(box.bottom / size), math.ceil(box.right / size))
        window = tile.grown(SPAN + self.feature_space.reach + self.smoothing.reach).clipped(tiling.cells)
        owners, thin = self.store.pixels(tile)
        unit_of_pixel = cells_of(owners, size, tile, window)

        (granules,) = self.store.windows([window])
        features = self.feature_space.features(self.fit.gain_offset.apply(granules))
        shares = self._region_shares(window)
        units = self._granule_units(features, shares, window)

        places = thin.places if self.smoothing.thin_prior else thin.places[:0]
        hosts = unit_of_pixel.take(places)
        if len(places):
            unit_of_pixel.put(places, 1 + len(units.granule_ids) + np.arange(len(places)))
            units = units.followed_by(self._thin_units(thin.values, hosts - 1, units, features, shares))

        clusters, widths = _strongest(units)
        is_lone = _are_lone(places, unit_of_pixel, clusters)
        unit_of_pixel.put(places[is_lone], hosts[is_lone])
        value_of_cluster = np.array([0, *(self.values[place] for place in self.class_of_cluster)], np.uint8)
        return PaintedTile(
            unit_of_pixel=np.ascontiguousarray(unit_of_pixel[: box.shape[0], : box.shape[1]]),
            values=value_of_cluster.take(clusters),
            memberships=self._class_memberships(units.memberships),
            interval_widths=widths,
            granule_ids=np.insert(units.granule_ids, 0, 0),
        )

    def _granule_units(self, features: GranuleFeatures, shares: RegionShares, window: Box) -> _Units:
        bounds = self._bounds(features.points, shares)
        memberships = midpoint(bounds)
        pinned = None
        if self.fit.local_residual:
            pinned = self.fit.local_residual.apply(memberships, features.values, window[:2], window.shape)
        rows, columns = np.ogrid[window.top : window.bottom, window.left : window.right]
        ids = (rows * self.store.tiling.cells.right + 1).astype(np.uint32) + columns.astype(np.uint32)
        return _Units(self.smoothing(memberships, features, pinned), bounds, ids.ravel())

    def _thin_units(
        self, stored: NDArray, hosts: NDArray, granules: _Units, features: GranuleFeatures, shares: RegionShares
    ) -> _Units:
        """For pixels with (band, pixel) `stored` values, which lie in the granules `hosts`."""
        points = self.feature_space.with_spectra(features.values.take(hosts, axis=1), self.fit.gain_offset(stored))
        bounds = self._bounds(points, {number: share[hosts] for number, share in shares.items()})
        prior = granules.memberships.take(hosts, axis=1) + np.float32(self.smoothing.thin_prior)
        posterior = midpoint(bounds) * prior
        return _Units(posterior / posterior.sum(0), bounds, granules.granule_ids[hosts])

    def _region_shares(self, window: Box) -> RegionShares:
        if self.regions is None:
            return {}
        tiling = self.store.tiling
        radius = max(self.smoothing.blend_pixels // tiling.cell_size, self.smoothing.least_blend_cells)
        numbers = self.regions.read(tiling.scene.grid, window.grown(radius), tiling.cell_size)
        present = np.flatnonzero(np.bincount(numbers.ravel())).tolist()
        return {number: _box_mean(numbers == number, radius).ravel() for number in present}

    def _bounds(self, points: Points, shares: RegionShares) -> NDArray:
        """Blended across the borders of regions, which so leave no line in the map."""
        if len(shares) <= 1:
            return self.fit.rules[next(iter(shares), 0)].bounds(points)
        blended = np.zeros((2, len(self.class_of_cluster), points.count), np.float32)
        for number, share in shares.items():
            near = np.flatnonzero(share)
            if len(near):
                blended[..., near] += self.fit.rules[number].bounds(points.take(near)) * share[near]
        return blended

    def _class_memberships(self, memberships: NDArray) -> NDArray[np.float32]:
        """With nodata first. A merged class takes its strongest cluster's, so it is exactly those clusters' pixels."""
        merged = np.zeros((len(self.values), 1 + memberships.shape[1]), np.float32)
        for of_cluster, place in zip(memberships, self.class_of_cluster, strict=True):
            np.maximum(merged[place, 1:], of_cluster, out=merged[place, 1:])
        merged[:, 1:] /= merged[:, 1:].sum(0)
        return merged


def _strongest(units: _Units) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """With nodata first: each unit's strongest cluster from 1, and the width of its interval in that cluster."""
    count = units.memberships.shape[1]
    clusters = np.zeros(1 + count, np.uint8)
    widths = np.zeros(1 + count, np.float32)
    strongest = np.full(count, -1, np.float32)
    # Row by row, as argmax down the columns of a wide array is several times slower.
    for cluster, membership in enumerate(units.memberships):
        is_stronger = membership > strongest
        np.maximum(strongest, membership, out=strongest)
        np.maximum(clusters[1:], is_stronger * np.uint8(cluster + 1), out=clusters[1:])
        widths[1:] += is_stronger * (units.bounds[-1, cluster] - units.bounds[0, cluster] - widths[1:])
    return clusters, widths.clip(0)


def _are_lone(places: NDArray, unit_of_pixel: NDArray, clusters: NDArray) -> NDArray[np.bool_]:
    """Which pixels share their cluster with none of their eight neighbours in the tile. They would be speckle."""
    height, width = unit_of_pixel.shape
    rows, columns = np.divmod(places, width)
    own = clusters.take(unit_of_pixel.take(places))
    is_lone = np.ones(len(places), bool)
    for down, across in set(product((-1, 0, 1), repeat=2)) - {(0, 0)}:
        others = (rows + down).clip(0, height - 1) * width + (columns + across).clip(0, width - 1)
        is_lone &= (others == places) | (clusters.take(unit_of_pixel.take(others)) != own)
    return is_lone


def _box_mean(inside: NDArray[np.bool_], radius: int) -> NDArray[np.float32]:
    """The share of True in the square around each cell that has `radius` cells on every side."""
    side = 2 * radius + 1
    sums = np.pad(inside.cumsum(0, dtype=np.int32).cumsum(1, dtype=np.int32), ((1, 0), (1, 0)))
    counts = sums[side:, side:] - sums[side:, :-side] - sums[:-side, side:] + sums[:-side, :-side]
    return counts.astype(np.float32) / side**2
