"""Fits a method with a given number of classes, or chooses the number first. `fit_counted` is the entry point.

Unless the method finds its own count, `choose_count` runs the self-updating process, in which points drift together
into groups, at a range of sharpnesses. A count that lasts over several is chosen; if none does, validity indices of FCM
decide. Both find how many groups the spectra form, which is often fewer than a legend needs.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, iterate
from rsseg.cluster.kernels import Views
from rsseg.cluster.methods.base import FitResult, fit_clusters
from rsseg.cluster.points import Points, pairwise_distances, squared_distances
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import euclidean_start
from rsseg.cluster.validity import validity_indices

_SAMPLE_POINTS = 5000
"""The sample from which the count is chosen."""
_FEWEST_USUAL = 4
"""Nearly any scene parts best into water, plants and the rest; so fewer classes than this need stronger evidence."""

_SHARPNESSES = tuple(2.5 * 2 ** (half_octaves / 2) for half_octaves in range(11))
"""From 2.5 to 80: how fast the pull between two points falls with their distance."""
_PLATEAU = 3
"""The sharpnesses in a row over which a count must last..."""
_LONG_PLATEAU = 5
"""...and the same for a count below the fewest usual."""
_DRIFTING_POINTS = 800
"""Few, because each step compares all pairs."""
_DRIFT_STEPS = 60
"""The steps after which points count as standing still."""
_LEAST_SHARE = 0.01
"""A group with less of the weight is not counted."""
_SAME_PLACE = 1e-3
"""Points this near go on as one, so that later steps are cheap. The unit is the mean pairwise distance."""
_SAME_GROUP = 10 * _SAME_PLACE
"""Points that end this near are one group."""
_STILL = _SAME_PLACE / 10
"""The process ends when no point moves this far."""
_GREATEST_EXPONENT = 60
"""exp(-60) is as good as 0, and smaller numbers are slow to compute with."""

_CANDIDATES = range(2, 13)
"""The counts that the indices rank."""
_FUZZIFIER = 1.5
"""That of the FCM runs which they judge."""
_SIGNS = {"xie_beni": -1, "davies_bouldin": -1, "fuzzy_silhouette": 1, "generalised_c": -1}
"""The indices that have a say: 1 where higher is better, and -1 where lower is."""


def fit_counted(sites: Sequence[Points], groups: Sequence[Views], classes: int | str, settings: Settings) -> FitResult:
    """Fit the method of `settings`. `classes` is a number, or `auto`, whose evidence is recorded as `class_count`."""
    if not isinstance(classes, str):
        return fit_clusters(sites, groups, classes, settings)
    rng = np.random.default_rng(0)  # the count does not depend on the seed
    pooled = Points.pooled(sites)
    if settings.method.fit_own_count:
        return settings.method.fit_own_count(pooled, settings, rng)
    sample = pooled.sample(_SAMPLE_POINTS, rng)
    spectrum_rows = np.concatenate([views.spectrum for views in groups if not views.source or views.source.is_own])
    evidence = choose_count(sample.with_values(sample.values[spectrum_rows]), rng)
    result = fit_clusters(sites, groups, evidence["chosen"], settings)
    return replace(result, record=result.record | {"class_count": evidence})


def choose_count(points: Points, rng: np.random.Generator) -> dict[str, Any]:
    """The count as `chosen`, with the evidence for it, as JSON for the report."""
    counts = _group_counts(points, rng)
    distinct = np.unique(points.values, axis=1).shape[1]
    most = max(distinct - 1, _CANDIDATES.start)
    candidates = [_indices(points, count, rng) for count in _CANDIDATES if count <= most]

    chosen, length = _longest_plateau(counts)
    if length >= (_PLATEAU if chosen >= _FEWEST_USUAL else _LONG_PLATEAU):
        reason = f"The self-updating process finds {chosen} groups at {length} sharpnesses in a row."
    else:
        chosen = _best_ranked(candidates)
        reason = (
            "The self-updating process finds no lasting count; "
            f"from {_FEWEST_USUAL} up, {chosen} ranks best by the indices."
        )
    curve = [{"r": round(sharpness, 1), "groups": count} for sharpness, count in zip(_SHARPNESSES, counts, strict=True)]
    return {"self_updating": curve, "candidates": candidates, "chosen": chosen, "reason": reason}


def _group_counts(points: Points, rng: np.random.Generator) -> list[int]:
    """For each sharpness, the number of groups that the self-updating process ends with."""
    sample = points.sample(_DRIFTING_POINTS, rng)
    shares = sample.weights.astype(float) / sample.total_weight
    mean_distance = shares @ pairwise_distances(sample) @ shares or 1.0
    places = (sample.values - sample.mean[:, None]) / mean_distance
    return [int((_drift(places, shares, sharpness) >= _LEAST_SHARE).sum()) for sharpness in _SHARPNESSES]


def _drift(places: NDArray, shares: NDArray, sharpness: float) -> NDArray:
    """Move each point to the weighted mean of those within a distance of 1, and return the final groups' shares."""
    for _ in range(_DRIFT_STEPS):
        distances = np.sqrt(squared_distances(places, places)).astype(np.float32)
        pulls = np.exp(-np.minimum(distances * sharpness, _GREATEST_EXPONENT)) * (distances <= 1) * shares
        moved = places @ pulls.T / pulls.sum(1)
        is_still = np.abs(moved - places).max() < _STILL
        have_met = distances < (_SAME_GROUP if is_still else _SAME_PLACE)
        leaders, groups = np.unique(have_met.argmax(1), return_inverse=True)
        places = moved[:, leaders]
        shares = np.bincount(groups, shares)
        if is_still:
            break
    return shares


def _longest_plateau(counts: list[int]) -> tuple[int, int]:
    """The count above 1 that lasts longest, the greater among equals, and for how many sharpnesses in a row."""
    plateaus = [(len(list(run)), count) for count, run in groupby(counts) if count > 1]
    length, count = max(plateaus, default=(0, 0))
    return count, length


def _indices(points: Points, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """The validity of FCM with `count` clusters."""
    state, _ = iterate(points, euclidean_start(points, _FUZZIFIER, count, rng), Options())
    indices = validity_indices(points.values, points.weights, state.prototypes.memberships(points), _FUZZIFIER)
    return {"classes": count, **{name: indices[name] for name in _SIGNS}}


def _best_ranked(candidates: list[dict[str, Any]]) -> int:
    """The count with the best sum of ranks over the indices. An undefined index ranks last."""
    usual = [row for row in candidates if row["classes"] >= _FEWEST_USUAL] or candidates
    rank_sums = np.zeros(len(usual), int)
    for name, sign in _SIGNS.items():
        scores = np.array([-np.inf if row[name] is None else sign * row[name] for row in usual])
        rank_sums += scores.argsort().argsort()
    return usual[int(rank_sums.argmax())]["classes"]
