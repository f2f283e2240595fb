"""Bringing scenes to one scale, so that a class means the same in each.

Scenes that overlap or abut are fitted on the ground that they share. Between others, only a difference that looks
like haze or gain, and not like other cover, is taken out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from rsseg.granules.sample import GranuleSample
from rsseg.granules.store import Store
from rsseg.granules.table import Granules
from rsseg.model.haze import estimate_haze
from rsseg.scenes.placing import to_pixels
from rsseg.scenes.scene import Scene
from rsseg.workers import Workers

_LATTICE, _RIM = 36, 200
_LEAST_PAIRS = 16
_OTHER_UNITS = 20
"""A scene this many times brighter or darker in every band is stored in other units."""


@dataclass(frozen=True)
class Calibration:
    """Values on the common scale are `gain` x value + `offset`, by band."""

    gain: NDArray
    offset: NDArray

    @classmethod
    def physical(cls, scene: Scene) -> Calibration:
        return cls(*np.array([(band.scale, band.offset) for band in scene.bands], float).T)

    def __call__(self, values: NDArray) -> NDArray:
        """For arrays with bands first."""
        return (values.T * self.gain.astype(values.dtype) + self.offset.astype(values.dtype)).T

    def then(self, gain: NDArray | float, offset: NDArray | float) -> Calibration:
        return Calibration(self.gain * gain, self.offset * gain + offset)

    def apply(self, granules: Granules) -> Granules:
        if (self.gain == 1).all() and not self.offset.any():
            return granules
        return granules._replace(
            mean=self(granules.mean), spread=granules.spread * np.abs(self.gain, dtype=np.float32)[:, None, None]
        )


@dataclass(frozen=True)
class Marks:
    """A scene's values at a lattice of places and along its rim, for comparing it with scenes on the same ground."""

    crs: str
    places: NDArray
    """(mark, 2) coordinates."""
    values: NDArray
    """(band, mark)"""


@dataclass(frozen=True)
class Yardstick:
    """The common scale, as a scene that comes later meets it."""

    mode: str
    centre: NDArray
    covariance: NDArray
    """Within a scene."""
    marks: tuple[Marks, ...]

    def calibrate(self, store: Store, sample: GranuleSample) -> Calibration:
        scene = store.tiling.scene
        calibration = Calibration.physical(scene)
        if self.mode == "shared":
            return calibration
        mean, covariance = _moments(sample, calibration)
        if self.mode == "per_scene":
            gain = _ratio(_spreads(self.covariance), _spreads(covariance))
            return calibration.then(gain, self.centre - gain * mean)
        pairs = _pairs(self.marks, store)
        if pairs and (
            link := _link(
                *map(np.hstack, zip(*pairs.values(), strict=True)), _spreads(self.covariance), _spreads(covariance)
            )
        ):
            gain = np.exp(-link.trust * link.log_ratio)
            return calibration.then(gain, link.first_mean - gain * link.second_mean)
        factor = _unit_factor(mean, self.centre)
        gains, offsets, _ = estimate_haze(factor * mean[None], self.covariance, scene.band_names, self.centre)
        return calibration.then(factor * gains[0], offsets[0])


def calibrate_founders(
    stores: Sequence[Store], samples: Sequence[GranuleSample], mode: str, workers: Workers
) -> tuple[list[Calibration], Yardstick]:
    calibrations = [Calibration.physical(store.tiling.scene) for store in stores]
    marks = list(workers.map(_marks_of, stores)) if mode == "auto" else []

    def moments() -> tuple[NDArray, NDArray]:
        means, covariances = zip(*map(_moments, samples, calibrations), strict=True)
        return np.array(means), np.array(covariances)

    def adjust(gains: NDArray, offsets: NDArray) -> None:
        calibrations[:] = map(Calibration.then, calibrations, gains, offsets)

    means, covariances = moments()
    if mode == "per_scene":
        gains = _ratio(_spreads(covariances).mean(0), _spreads(covariances))
        adjust(gains, means.mean(0) - gains * means)
    elif mode == "auto" and len(stores) > 1:
        gains, offsets, groups = _along_links(stores, marks, _spreads(covariances), workers)
        adjust(gains, offsets)
        if groups.max():
            shares = np.eye(groups.max() + 1)[:, groups] / np.bincount(groups)[:, None]
            group_means = shares @ moments()[0]
            usual = group_means[np.argsort(np.abs(group_means).sum(1))[len(group_means) // 2]]
            factors = np.array([_unit_factor(mean, usual) for mean in group_means])[groups]
            adjust(factors, 0 * factors)
            means, covariances = moments()
            gains, offsets, _ = estimate_haze(shares @ means, covariances.mean(0), stores[0].tiling.scene.band_names)
            adjust(gains[groups], offsets[groups])
    means, covariances = moments()

    def on_common_scale(own: Marks, store: Store, calibration: Calibration) -> Marks:
        physical = Calibration.physical(store.tiling.scene)
        return replace(own, values=calibration(((own.values.T - physical.offset) / physical.gain).T).astype(np.float32))

    return calibrations, Yardstick(
        mode, means.mean(0), covariances.mean(0), tuple(map(on_common_scale, marks, stores, calibrations))
    )


class _Link(NamedTuple):
    pairs: int
    trust: float
    """In the ratio of the spreads."""
    first_mean: NDArray
    second_mean: NDArray
    log_ratio: NDArray


def _along_links(
    stores: Sequence[Store], marks: list[Marks], spreads: NDArray, workers: Workers
) -> tuple[NDArray, NDArray, NDArray]:
    """Gains and offsets that satisfy all links best and leave each linked group's mean as it is; and those groups."""
    found = workers.map(partial(_pairs_with_earlier, marks), enumerate(stores))
    fitted = {
        (p, q): _link(*pair, spreads[p], spreads[q]) for q, pairs in enumerate(found) for p, pair in pairs.items()
    }
    links, groups = {ends: link for ends, link in fitted.items() if link}, np.arange(len(stores))
    if not links:
        return np.ones_like(spreads), np.zeros_like(spreads), groups
    for first, second in links:
        groups[groups == groups[second]] = groups[first]
    firsts, seconds = np.array(list(links)).T
    differences = np.eye(len(stores))[firsts] - np.eye(len(stores))[seconds]
    pairs, trust, first_means, second_means, log_ratios = map(np.array, zip(*links.values(), strict=True))

    def solve(weights: NDArray, wanted: NDArray) -> NDArray:
        return np.linalg.lstsq(differences * np.sqrt(weights)[:, None], wanted * np.sqrt(weights)[:, None], rcond=1e-6)[
            0
        ]

    gains = np.exp(solve(pairs * (trust + 0.01), trust[:, None] * log_ratios))
    offsets = solve(pairs, gains[seconds] * second_means - gains[firsts] * first_means)
    return gains, offsets, np.unique(groups, return_inverse=True)[1]


def _link(first: NDArray, second: NDArray, first_spread: NDArray, second_spread: NDArray) -> _Link | None:
    """Compare two (band, pair) views of the same ground, leaving out the pairs that changed. None if they disagree."""
    if first.shape[1] < _LEAST_PAIRS:
        return None
    views = np.array([first, second], float)
    floor = 1e-6 * np.array([first_spread, second_spread])[..., None] + 1e-30
    centres = np.median(views, axis=2, keepdims=True)
    spreads = np.abs(views - centres).mean(2, keepdims=True) + floor
    for _ in range(10):
        gaps = np.subtract(*((views - centres) / spreads)) ** 2
        changes = (gaps / (np.median(gaps, axis=1, keepdims=True) + 1e-6)).mean(0)
        weights = (1 - changes / (4 * np.median(changes) + 1e-9)).clip(0) ** 2
        weights /= weights.sum()
        centres = (views @ weights)[..., None]
        spreads = np.sqrt((views - centres) ** 2 @ weights)[..., None] + floor
    # The reweighting finds agreement even between unrelated images, so the test is on all pairs, by rank.
    ranks = views.argsort(2).argsort(2) / views.shape[2] - 0.5
    if np.median(12 * (ranks[0] * ranks[1]).mean(1)) < max(0.3, 2 / np.sqrt(views.shape[2])):
        return None
    agreement = np.median(np.prod((views - centres) / spreads, axis=0) @ weights)
    variety = np.median((spreads / floor * 1e-6).min(0))  # open sea says little about the gain
    trust = np.clip(agreement / 0.3 - 1, 0, 1) * np.clip(variety / 0.1 - 1, 0, 1)
    log_ratio = np.where(np.minimum(first_spread, second_spread) > 0, np.log(spreads[1] / spreads[0])[:, 0], 0)
    return _Link(views.shape[2], trust, centres[0, :, 0], centres[1, :, 0], log_ratio)


def _marks_of(store: Store) -> Marks:
    grid, (rows, columns) = store.tiling.scene.grid, store.tiling.cells.shape

    def lattice(down: int, across: int) -> NDArray:
        return np.stack(np.meshgrid(np.linspace(0, rows - 1, down), np.linspace(0, columns - 1, across)), -1).reshape(
            -1, 2
        )

    cells = np.unique(np.vstack([lattice(_LATTICE, _LATTICE), lattice(2, _RIM), lattice(_RIM, 2)]).astype(int), axis=0)
    cells = cells[: len(cells) * bool(grid.crs)]
    values, is_valid = store.means_at(cells)
    pixels = np.minimum((cells[is_valid] + 0.5) * store.tiling.step, np.subtract(grid.box.shape, 0.5))
    places = np.array(grid.transform * (pixels[:, 1], pixels[:, 0])).T
    return Marks(
        grid.crs.to_wkt() if grid.crs else "",
        places,
        Calibration.physical(store.tiling.scene)(values[:, is_valid].astype(float)),
    )


def _pairs_with_earlier(marks: list[Marks], task: tuple[int, Store]) -> dict[int, tuple[NDArray, NDArray]]:
    return _pairs(marks[: task[0]], task[1])


def _pairs(others: Sequence[Marks], store: Store) -> dict[int, tuple[NDArray, NDArray]]:
    """For each other scene with marks in this one or just outside it: their values, and this scene's physical ones."""
    grid, step, found = store.tiling.scene.grid, store.tiling.step, {}
    for number, marks in enumerate(others):
        if grid.crs and marks.crs:
            pixels = to_pixels(marks.places, CRS.from_wkt(marks.crs), grid)[:, ::-1]
            is_near = ((pixels > -step) & (pixels < np.add(grid.box.shape, step))).all(1)
            if is_near.any():
                cells = pixels[is_near].clip(0, np.subtract(grid.box.shape, 1)).astype(int) // step
                values, is_valid = store.means_at(cells)
                found[number] = (
                    marks.values[:, is_near][:, is_valid],
                    Calibration.physical(store.tiling.scene)(values[:, is_valid].astype(float)),
                )
    return found


def _moments(sample: GranuleSample, calibration: Calibration) -> tuple[NDArray, NDArray]:
    values = calibration(sample.pick(sample.granules.mean).astype(float))
    values = values.clip(*np.quantile(values, [0.005, 0.995], axis=1, keepdims=True))
    return np.average(values, 1, sample.weights), np.atleast_2d(np.cov(values, aweights=sample.weights, ddof=0))


def _spreads(covariances: NDArray) -> NDArray:
    return np.sqrt(np.einsum("...bb->...b", covariances))


def _ratio(above: NDArray, below: NDArray) -> NDArray:
    return np.divide(above, below, out=np.ones_like(below), where=(below > 0) & (above > 0))


def _unit_factor(mean: NDArray, usual: NDArray) -> float:
    """The power of ten between two ways of storing reflectance, or 1."""
    ratios = _ratio(np.abs(usual), np.abs(mean))
    if ratios.min() > _OTHER_UNITS or ratios.max() < 1 / _OTHER_UNITS:
        return float(10 ** np.round(np.log10(np.median(ratios))))
    return 1.0
