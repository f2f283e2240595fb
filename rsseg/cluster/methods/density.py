"""Methods that compare all pairs of points. They fit a bounded sample, and exemplars extend them to the rest."""

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, Prototypes
from rsseg.cluster.outcome import FitResult, convergence
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.rules import Merged
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import best_start, plain, summarise

ALL_PAIRS_POINTS = 2000
_EXEMPLARS = 128
_NEIGHBOUR_SHARE = 0.02


def distances_within(points: Points) -> NDArray:
    centred = points.values - points.mean[:, None]
    return np.sqrt(squared_distances(centred, centred))


def fit_density_peaks(points: Points, clusters: int, settings: Settings, rng: np.random.Generator) -> FitResult:
    """Rodriguez and Laio 2014: centres are dense, and far from any denser point; the rest follow their next denser."""
    few = points.sample(ALL_PAIRS_POINTS, rng)
    distances = distances_within(few)
    cutoff = np.quantile(distances[distances > 0], _NEIGHBOUR_SHARE) if distances.any() else 1
    density = np.exp(-np.minimum((distances / cutoff) ** 2, 50)) @ few.weights
    by_density = np.argsort(-density, kind="stable")
    to_denser = np.where(np.tri(few.count, k=-1, dtype=bool), distances[np.ix_(by_density, by_density)], np.inf)
    peaks = np.argsort(-density[by_density] * to_denser.min(1), kind="stable")[:clusters]
    labels = np.full(few.count, -1)
    labels[peaks] = np.arange(len(peaks))
    for point, leader in enumerate(to_denser.argmin(1)):
        if labels[point] < 0:
            labels[point] = labels[leader]
    return FitResult(_extended(few.take(by_density), labels, clusters, settings, rng))


def fit_nca(points: Points, clusters: int, settings: Settings, rng: np.random.Generator) -> FitResult:
    """Move each point to the cluster whose members are nearest on average, until none moves."""
    few = points.sample(ALL_PAIRS_POINTS, rng)
    distances = distances_within(few)
    labels = best_start(few, plain(len(few.values), 1.1), clusters, Options(), rng).memberships(few).argmax(0)
    moved: list[float] = []
    while len(moved) < settings.max_steps and (not moved or moved[-1]):
        members = np.eye(clusters)[labels] * few.weights[:, None]
        sizes = members.sum(0)
        nearest = np.where(sizes > 0, distances @ members / np.maximum(sizes, 1e-300), np.inf).argmin(1)
        if len(np.unique(nearest)) < np.count_nonzero(sizes):
            nearest = labels  # no move may empty a cluster
        moved.append(float((nearest != labels).mean()))
        labels = nearest
    return FitResult(_extended(few, labels, clusters, settings, rng), record={"convergence": convergence(moved, 0)})


def _extended(points: Points, labels: NDArray, clusters: int, settings: Settings, rng: np.random.Generator) -> Merged:
    found = np.unique(labels)
    parts = [summarise(points.take(labels == label), max(_EXEMPLARS // clusters, 2), rng) for label in found]
    exemplars = Prototypes(Points.pooled(parts).values.T.astype(float), settings.fuzzifier, np.ones(len(points.values)))
    return Merged.into(exemplars, np.repeat(found, [part.count for part in parts]), clusters)
