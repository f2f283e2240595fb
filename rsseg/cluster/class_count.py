"""Choosing the number of classes: by the self-updating process where it is decisive, else by validity indices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rsseg.cluster.engine import Options, iterate
from rsseg.cluster.improved_fcm import fit_improved_fcm
from rsseg.cluster.kernels import Views
from rsseg.cluster.methods.base import fit_clusters
from rsseg.cluster.outcome import FitResult
from rsseg.cluster.points import Points
from rsseg.cluster.self_updating import SHARPNESSES, group_counts, longest_plateau
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import best_start, plain
from rsseg.cluster.validity import validity_indices

_CANDIDATES = range(2, 13)
_FEWEST_USUAL = 4
"""Nearly any scene parts best into water, plants and the rest; so fewer classes than this need stronger evidence."""
_PLATEAU, _LONG_PLATEAU = 3, 5
_POINTS, _FUZZIFIER = 5000, 1.5
_BETTER = {"xie_beni": -1, "davies_bouldin": -1, "fuzzy_silhouette": 1, "generalised_c": -1}


def fit_counted(sites: Sequence[Points], groups: Sequence[Views], classes: int | str, settings: Settings) -> FitResult:
    """`classes` is a number, or `auto`."""
    if not isinstance(classes, str):
        return fit_clusters(sites, groups, classes, settings)
    rng, everything = np.random.default_rng(0), Points.pooled(sites)
    evidence: dict[str, Any]
    if settings.name == "improved-fcm":
        outcome = fit_improved_fcm(everything, None, settings, rng)
        count = len(outcome.shared.memberships(everything.take(np.arange(1))))
        evidence = {"chosen": count, "reason": "The method found this many dense groups."}
    else:
        few = everything.sample(_POINTS, rng)
        evidence = choose_count(few.with_values(few.values[[row for views in groups for row in views.spectrum]]), rng)
        outcome = fit_clusters(sites, groups, evidence["chosen"], settings)
    return replace(outcome, record=outcome.record | {"class_count": evidence})


def choose_count(points: Points, rng: np.random.Generator) -> dict[str, Any]:
    """The count as `chosen`, with the evidence for it."""
    counts = group_counts(points, rng)
    plateau, length = longest_plateau(counts)
    distinct = np.unique(points.values, axis=1).shape[1]
    candidates = [_indices(points, count, rng) for count in _CANDIDATES if count <= max(distinct - 1, 2)]
    evidence = {
        "self_updating": [{"r": round(r, 1), "groups": n} for r, n in zip(SHARPNESSES, counts, strict=True)],
        "candidates": candidates,
    }
    if length >= (_PLATEAU if plateau >= _FEWEST_USUAL else _LONG_PLATEAU):
        return evidence | {
            "chosen": plateau,
            "reason": f"The self-updating process finds {plateau} groups at {length} sharpnesses in a row.",
        }
    ranked = [row for row in candidates if row["classes"] >= _FEWEST_USUAL] or candidates
    scores = np.array(
        [
            [sign * (row[index] if row[index] is not None else -sign * np.inf) for row in ranked]
            for index, sign in _BETTER.items()
        ]
    )
    best = ranked[int(scores.argsort(1).argsort(1).sum(0).argmax())]["classes"]
    reason = (
        f"The self-updating process finds no lasting count; from {_FEWEST_USUAL} up, {best} ranks best by the indices."
    )
    return evidence | {"chosen": best, "reason": reason}


def _indices(points: Points, count: int, rng: np.random.Generator) -> dict[str, Any]:
    start = best_start(points, plain(len(points.values), _FUZZIFIER), count, Options(), rng)
    indices = validity_indices(
        points.values, points.weights, iterate(points, start, Options())[0].prototypes.memberships(points), _FUZZIFIER
    )
    return {"classes": count, **{index: indices[index] for index in _BETTER}}
