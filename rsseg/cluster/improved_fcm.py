"""FCM from density-based candidates, which can also find its own number of clusters."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, iterate
from rsseg.cluster.methods.density import ALL_PAIRS_POINTS
from rsseg.cluster.outcome import FitResult, convergence
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.rules import Merged
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import plain

_BOX_SPREADS = 0.15
"""A box's half-width for each square root of a feature, in standard deviations."""
_PENALTY = 0.004
"""What each centre costs, as a share of the total sum of squares."""
_DENSE_LINE = 0.5
_LINE_STEPS = 11


def fit_improved_fcm(points: Points, clusters: int | None, settings: Settings, rng: np.random.Generator) -> FitResult:
    few = points.sample(ALL_PAIRS_POINTS, rng)
    box = _BOX_SPREADS * np.sqrt(few.variances * len(few.values))
    centres = _worth_keeping(few, _candidates(few, box), clusters)
    start = replace(plain(len(few.values), settings.fuzzifier[0]), centres=centres)
    state, movements = iterate(points, start, Options(tolerance=settings.tolerance, max_steps=settings.max_steps))
    record = {"convergence": convergence(movements, settings.tolerance), "objective": state.objective}
    if clusters:
        return FitResult(state.prototypes, record=record)
    groups = _joined(few, state.prototypes.centres, box)
    return FitResult(Merged.into(state.prototypes, groups, groups.max() + 1), record=record)


def _in_boxes(places: NDArray, points: Points, box: NDArray) -> NDArray[np.bool_]:
    """(place, point), for (feature, place) `places`."""
    inside = np.ones((places.shape[1], points.count), bool)
    for middles, values, half_width in zip(places, points.values, box, strict=True):
        inside &= np.abs(middles[:, None] - values) <= half_width
    return inside


def _candidates(points: Points, box: NDArray) -> NDArray:
    """Take the densest point, drop its box, and repeat. Returns (feature, candidate)."""
    inside, left, taken = _in_boxes(points.values, points, box), np.ones(points.count, bool), []
    density = inside @ points.weights
    while left.any():
        taken.append(np.where(left, density, -1).argmax())
        left &= ~inside[taken[-1]]
    return points.values[:, taken]


def _worth_keeping(points: Points, candidates: NDArray, count: int | None) -> NDArray:
    """Add the most useful candidate while it lowers the penalised sum of squares, or until there are `count`."""
    if count and candidates.shape[1] < count:
        candidates = points.values
    costs = squared_distances(candidates.astype(float), points.values.astype(float))
    penalty, kept = _PENALTY * points.variances.sum() * points.total_weight, [0]
    while len(kept) != count:
        least = costs[kept].min(0)
        gains = np.maximum(least - costs, 0) @ points.weights
        if not count and len(kept) > 1 and gains.max() <= penalty:
            break
        kept.append(int(gains.argmax()))
    return candidates[:, kept].T.astype(float)


def _joined(points: Points, centres: NDArray, box: NDArray) -> NDArray:
    """Each centre's group. Two join where the line between them stays dense, the densest lines first."""
    firsts, seconds = np.triu_indices(len(centres), 1)
    ratios = []
    for first, second in zip(firsts, seconds, strict=True):
        density = _in_boxes(np.linspace(centres[first], centres[second], _LINE_STEPS).T, points, box) @ points.weights
        ratios.append(density[1:-1].min() / max(density[0], density[-1], 1e-300))
    groups = np.arange(len(centres))
    for pair in np.argsort(ratios)[::-1]:
        if ratios[pair] >= _DENSE_LINE and len(set(groups)) > 2:
            groups[groups == groups[seconds[pair]]] = groups[firsts[pair]]
    return np.unique(groups, return_inverse=True)[1]
