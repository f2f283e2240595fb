"""Indices of how well a fuzzy partition fits its points.

Weights are scaled to a mean of 1, so that sums keep their usual size. Indices over all pairs of points use a bounded,
seeded sample.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import squared_distances

Floats = NDArray[np.float64]

PAIR_SAMPLE = 600
SIMILARITY_SAMPLE = 150
"""For each class, so that a rare class has its figure too."""
DISTANCE_BINS = 1 << 14


def validity_indices(
    points: NDArray[np.floating], weights: NDArray, memberships: NDArray[np.floating], fuzzifier: float, seed: int = 0
) -> dict[str, Any]:
    """From `points` (feature, n), `weights` (n,) and `memberships` (class, n). An undefined index is None."""
    counted = np.asarray(weights) > 0
    x, u, w = (np.asarray(array).compress(counted, axis=-1).astype(float) for array in (points, memberships, weights))
    w /= w.mean()
    x -= (x @ w / len(w))[:, None]  # distances come from dot products, which lose precision far from the origin
    labels = u.argmax(axis=0)
    rng = np.random.default_rng(seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        sample, sample_weights = _sample(w, PAIR_SAMPLE, rng)
        indices = {
            **_membership_indices(u, w),
            **_prototype_indices(x, w, u, labels, fuzzifier),
            **_pair_indices(x[:, sample], sample_weights, u[:, sample], labels[sample]),
        }
        similarities = _cluster_similarities(x, w, labels, len(u), rng)
    return {
        **{name: _defined(value) for name, value in indices.items()},
        "cluster_similarity": [_defined(value) for value in similarities],
    }


def _membership_indices(u: Floats, w: Floats) -> dict[str, float]:
    n, classes = len(w), len(u)
    ranked = np.sort(u, axis=0)
    # The membership that is j-th from the top is the lesser of j pairs.
    pair_minimum = np.arange(classes)[::-1] @ ranked @ w / n / np.float64(math.comb(classes, 2))
    return {
        "partition_coefficient": (u * u).sum(axis=0) @ w / n,
        "partition_entropy": -(u * np.log(np.maximum(u, 1e-300))).sum(axis=0) @ w / n,
        "chen_linkens": ranked[-1] @ w / n - pair_minimum,
    }


def _prototype_indices(x: Floats, w: Floats, u: Floats, labels: NDArray[np.intp], fuzzifier: float) -> dict[str, float]:
    pulls = (w * u**fuzzifier)[u.any(axis=1)]
    prototypes = x @ pulls.T / pulls.sum(axis=1)
    objective = (pulls * squared_distances(prototypes, x)).sum()
    separation = objective / _off_diagonal(_gaps(prototypes) ** 2).min(initial=np.inf) if len(pulls) > 1 else np.nan

    members = _members(labels, w)
    masses = members.sum(axis=1)
    centres = x @ members.T / masses
    to_centre = squared_distances(centres, x)
    spreads = (members * np.sqrt(to_centre)).sum(axis=1) / masses
    likeness = _off_diagonal((spreads[:, None] + spreads) / _gaps(centres))
    return {
        "fuzzy_sse": objective,
        "sse": (members * to_centre).sum(),
        "separation": separation,
        "xie_beni": separation / len(w),
        "davies_bouldin": likeness.max(axis=1).mean() if likeness.size else np.nan,
    }


def _pair_indices(x: Floats, w: Floats, u: Floats, labels: NDArray[np.intp]) -> dict[str, float]:
    if len(np.unique(labels)) < 2:
        return {"dunn": np.nan, "fuzzy_silhouette": np.nan, "generalised_c": np.nan}
    squared = squared_distances(x, x)
    np.fill_diagonal(squared, 0)
    distances, together = np.sqrt(squared), labels[:, None] == labels
    return {
        "dunn": np.where(together, np.inf, distances).min() / (distances * together).max(),
        "fuzzy_silhouette": _fuzzy_silhouette(squared, w, u, labels),
        "generalised_c": _generalised_c(distances, w, u),
    }


def _fuzzy_silhouette(squared: Floats, w: Floats, u: Floats, labels: NDArray[np.intp]) -> float:
    """On squared distances, as the clustering itself is."""
    members = _members(labels, w)
    is_own = members > 0
    others = members.sum(axis=1, keepdims=True) - members
    mean_distances = members @ squared / others
    own = np.where(is_own, mean_distances, 0).sum(axis=0)
    nearest = np.where(is_own, np.inf, mean_distances).min(axis=0)
    silhouettes = np.nan_to_num((nearest - own) / np.maximum(nearest, own))  # 0 for a point alone in its class
    second, first = np.sort(u, axis=0)[-2:]
    return silhouettes @ (w * (first - second)) / (w @ (first - second))


def _generalised_c(distances: Floats, w: Floats, u: Floats) -> float:
    upper = ~np.tri(len(w), dtype=bool)
    lengths, pair_weights, related = distances[upper], np.outer(w, w)[upper], ((u * w).T @ (u * w))[upper]
    if not lengths.any():
        return np.nan
    # Fine bins stand in for sorting the pairs; only the one bin that is split is inexact.
    bins = (lengths * ((DISTANCE_BINS - 1) / lengths.max())).astype(np.intp)
    pairs = np.append(0, np.bincount(bins, pair_weights).cumsum())
    sums = np.append(0, np.bincount(bins, pair_weights * lengths).cumsum())
    least = np.interp(related.sum(), pairs, sums)
    most = sums[-1] - np.interp(pairs[-1] - related.sum(), pairs, sums)
    return (related @ lengths - least) / (most - least)


def _cluster_similarities(
    x: Floats, w: Floats, labels: NDArray[np.intp], classes: int, rng: np.random.Generator
) -> list[float]:
    """1 - the mean distance between a class's points / the number of features, each scaled to a range of 1."""
    ranges = np.ptp(x, axis=1, keepdims=True)
    similarities = []
    for label in range(classes):
        members = np.flatnonzero(labels == label)
        sample, weights = _sample(w[members], SIMILARITY_SAMPLE, rng)
        scaled = x[:, members[sample]] / np.where(ranges > 0, ranges, 1)
        pair_weights = np.outer(weights, weights)
        np.fill_diagonal(pair_weights, 0)
        mean = (pair_weights * np.sqrt(squared_distances(scaled, scaled))).sum() / pair_weights.sum()
        similarities.append(1 - mean / len(x))
    return similarities


def _sample(w: Floats, size: int, rng: np.random.Generator) -> tuple[NDArray[np.intp], Floats]:
    chosen = np.arange(len(w)) if len(w) <= size else rng.choice(len(w), size, replace=False)
    return chosen, w[chosen]


def _members(labels: NDArray[np.intp], w: Floats) -> Floats:
    """(class that has points, n): each point's weight in its own class."""
    return (np.flatnonzero(np.bincount(labels))[:, None] == labels) * w


def _gaps(centres: Floats) -> Floats:
    """By subtraction, so that merged centres are exactly 0 apart."""
    return np.array([np.linalg.norm(centres - centre[:, None], axis=0) for centre in centres.T])


def _off_diagonal(square: Floats) -> Floats:
    return square[~np.eye(len(square), dtype=bool)].reshape(len(square), -1)


def _defined(value: float) -> float | None:
    return float(value) + 0.0 if math.isfinite(value) else None
