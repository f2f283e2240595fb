"""Gains and offsets between scenes that overlap or abut, from the ground that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS

from rsseg.granules.store import Store
from rsseg.io.crs import to_pixels

_LATTICE, _RIM = 36, 200
_LEAST_PAIRS = 16
_LEAST_CORRELATION = 0.15
_STARTS, _REWEIGHTINGS = 40, 10
_CHANGED = 4
"""A pair whose squared gap is this many times the median has changed."""
_EXACT = 1e-6


@dataclass(frozen=True)
class TiePoints:
    """A scene's values at a lattice of places and along its rim."""

    crs: str
    places: NDArray
    """(mark, 2) coordinates."""
    values: NDArray
    """(band, mark)"""


class OverlapFit(NamedTuple):
    pairs: int
    trust: float
    """In the ratio of the spreads."""
    first_mean: NDArray
    second_mean: NDArray
    log_ratio: NDArray

    @property
    def onto_first(self) -> tuple[NDArray, NDArray]:
        """The gain and offset that put the second scene on the first's scale."""
        gain = np.exp(-self.trust * self.log_ratio)
        return gain, self.first_mean - gain * self.second_mean


def marks_of(store: Store) -> TiePoints:
    """In stored values. A scene without a CRS has none."""
    grid, (rows, columns) = store.tiling.scene.grid, store.tiling.cells.shape

    def lattice(down: int, across: int) -> NDArray:
        return np.stack(np.meshgrid(np.linspace(0, rows - 1, down), np.linspace(0, columns - 1, across)), -1).reshape(
            -1, 2
        )

    cells = np.unique(np.vstack([lattice(_LATTICE, _LATTICE), lattice(2, _RIM), lattice(_RIM, 2)]).astype(int), axis=0)
    cells = cells[: len(cells) * bool(grid.crs)]
    values, is_valid = store.means_at(cells)
    pixels = np.minimum((cells[is_valid] + 0.5) * store.tiling.cell_size, np.subtract(grid.box.shape, 0.5))
    return TiePoints(
        grid.crs.to_wkt() if grid.crs else "",
        np.array(grid.transform * (pixels[:, 1], pixels[:, 0])).T,
        values[:, is_valid],
    )


def pairs_with(others: Sequence[TiePoints], store: Store) -> dict[int, tuple[NDArray, NDArray]]:
    """For each other scene with marks in this one or just outside it: their values, and this scene's stored ones."""
    grid, step, found = store.tiling.scene.grid, store.tiling.cell_size, {}
    for number, marks in enumerate(others):
        if grid.crs and marks.crs:
            pixels = to_pixels(marks.places, CRS.from_wkt(marks.crs), grid)[:, ::-1]
            is_near = ((pixels > -step) & (pixels < np.add(grid.box.shape, step))).all(1)
            if is_near.any():
                values, is_valid = store.means_at(
                    pixels[is_near].clip(0, np.subtract(grid.box.shape, 1)).astype(int) // step
                )
                found[number] = marks.values[:, is_near][:, is_valid], values[:, is_valid]
    return found


def fit_link(first: NDArray, second: NDArray, first_spread: NDArray, second_spread: NDArray) -> OverlapFit | None:
    """Compare two (band, pair) views of the same ground, leaving out the pairs that changed. None if they disagree.

    The spreads are those of the whole scenes.
    """
    varies = np.minimum(first_spread, second_spread) > 0
    if first.shape[1] < _LEAST_PAIRS or not varies.any():
        return None
    raw = np.array([first, second], float)
    views = raw[:, varies] / np.array([first_spread, second_spread])[:, varies, None]
    ranks = views.argsort(2).argsort(2) / views.shape[2] - 0.5
    if 12 * (ranks[0] * ranks[1]).mean() < _LEAST_CORRELATION:
        return None
    gaps = _best_start(views)
    for _ in range(_REWEIGHTINGS):
        changes = (gaps / (np.median(gaps, axis=1, keepdims=True) + _EXACT)).mean(0)
        weights = (1 - changes / (_CHANGED * np.median(changes) + 1e-9)).clip(0) ** 2
        weights /= weights.sum()
        centred = views - (views @ weights)[..., None]
        spreads = np.sqrt(centred**2 @ weights) + 1e-6
        gaps = _gaps(centred, spreads[0] / spreads[1])
    agreement = np.median(centred.prod(0) @ weights / spreads.prod(0))
    # Ground that is all alike, such as open sea, says little about the gain.
    trust = np.clip(agreement / 0.3 - 1, 0, 1) * np.clip(np.median(spreads.min(0)) / 0.1 - 1, 0, 1)
    log_ratio = np.zeros(len(varies))
    log_ratio[varies] = np.log(spreads[1] * second_spread[varies] / (spreads[0] * first_spread[varies]))
    return OverlapFit(views.shape[2], trust, raw[0] @ weights, raw[1] @ weights, log_ratio)


def _gaps(centred: NDArray, gains: NDArray) -> NDArray:
    return (centred[0] - gains[:, None] * centred[1]) ** 2 / gains[:, None]


def _best_start(views: NDArray) -> NDArray:
    """The gaps under the best of some rough fits: one to all pairs, and others each through two pairs."""
    few = views[..., :: 1 + views.shape[2] // 300]
    starts = [(np.median(views, axis=2), np.ones(views.shape[1]))]
    for one, other in np.random.default_rng(0).integers(few.shape[2], size=(_STARTS, 2)):
        steps = few[..., one] - few[..., other]
        gains = ((steps[0] * steps[1] + 0.05) / (steps[1] ** 2 + 0.05)).clip(0.2, 5)
        starts.append(((few[..., one] + few[..., other]) / 2, gains))
    costs = [np.log(_gaps(few - centres[..., None], gains).mean(0) + 0.01).mean() for centres, gains in starts]
    centres, gains = starts[int(np.argmin(costs))]
    return _gaps(views - centres[..., None], gains)


def solve_links(links: dict[tuple[int, int], OverlapFit], scenes: int, bands: int) -> tuple[NDArray, NDArray, NDArray]:
    """Gains and offsets that satisfy all links best and leave each linked group's mean as it is; and those groups."""
    groups = np.arange(scenes)
    if not links:
        return np.ones((scenes, bands)), np.zeros((scenes, bands)), groups
    for first, second in links:
        groups[groups == groups[second]] = groups[first]
    firsts, seconds = np.array(list(links)).T
    differences = np.eye(scenes)[firsts] - np.eye(scenes)[seconds]
    pairs, trust, first_means, second_means, log_ratios = map(np.array, zip(*links.values(), strict=True))

    def solve(weights: NDArray, wanted: NDArray) -> NDArray:
        return np.linalg.lstsq(differences * np.sqrt(weights)[:, None], wanted * np.sqrt(weights)[:, None], rcond=1e-6)[
            0
        ]

    gains = np.exp(solve(pairs * (trust + 0.01), trust[:, None] * log_ratios))
    offsets = solve(pairs, gains[seconds] * second_means - gains[firsts] * first_means)
    return gains, offsets, np.unique(groups, return_inverse=True)[1]
