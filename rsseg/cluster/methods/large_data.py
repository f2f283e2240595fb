"""C-means for large data, which see only a part of the points at a time (Havens et al. 2012), or a projection of them.

`fit_sample`, `fit_single_pass` and `fit_online` take the place of `starts.fit_prototypes`, and approximate its result.
`random_projection` shrinks the features instead of the points.
"""

import math

import numpy as np

from rsseg.cluster.engine import Options, Prototypes, State, iterate
from rsseg.cluster.kernels import FeatureMap
from rsseg.cluster.points import Points
from rsseg.cluster.starts import best_start, fit_prototypes, weighted_centres

_PARTS = 10
"""A sample or chunk is one in this many of the points..."""
_LEAST_POINTS_A_CLUSTER = 100
"""...unless that leaves a cluster with fewer than this."""
_KEPT_SHARE = 1 / 3
"""The share of a projection's entries that are not zero..."""
_LEAST_ENTRIES = 6
"""...unless a feature would then reach fewer columns than this on average, and might be missed altogether."""
_DISTORTION = 0.5
"""The relative error in squared distances that the Johnson-Lindenstrauss bound allows."""
_FALLBACK_DIMENSIONS = 20
"""The columns of a projection where that bound saves nothing."""


def fit_sample(
    points: Points, template: Prototypes, clusters: int, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Only a random sample is clustered."""
    sample = points.sample(_part_size(points, clusters), rng)
    return fit_prototypes(sample, template, clusters, options, rng)


def fit_single_pass(
    points: Points, template: Prototypes, clusters: int, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Each chunk is clustered together with the weighted prototypes of all before it."""
    seen, *chunks = shuffled_parts(points, clusters, rng)
    state, movements = fit_prototypes(seen, template, clusters, options, rng)
    for chunk in chunks:
        seen = Points.pooled([chunk, weighted_centres(seen, state.prototypes)])
        state, latest = iterate(seen, state.prototypes, options)
        movements += latest
    return state, movements


def fit_online(
    points: Points, template: Prototypes, clusters: int, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Each chunk is clustered alone, and then all their weighted prototypes."""
    chunks = shuffled_parts(points, clusters, rng)
    start = best_start(chunks[0], template, clusters, options, rng)
    summaries = []
    for chunk in chunks:
        state, _ = iterate(chunk, start, options)
        summaries.append(weighted_centres(chunk, state.prototypes))
    return iterate(Points.pooled(summaries), start, options)


def shuffled_parts(points: Points, clusters: int, rng: np.random.Generator, most: int | None = None) -> list[Points]:
    """Deal the points that have weight to equal random chunks, each large enough for `clusters`."""
    count = max(points.count // _part_size(points, clusters), 1)
    order = rng.permutation(np.flatnonzero(points.weights))
    return [points.take(part) for part in np.array_split(order, min(count, most or count))]


def default_dimensions(points: int, features: int) -> tuple[int, list[str]]:
    """The columns to project to, with a note for the user if they are not the Johnson-Lindenstrauss bound."""
    bound = math.ceil(4 * math.log(max(points, 2)) / (_DISTORTION**2 / 2 - _DISTORTION**3 / 3))
    if bound < features:
        return bound, []
    note = (
        f"The Johnson-Lindenstrauss bound of {bound} columns is no smaller than the {features} features, "
        f"so they are projected to {_FALLBACK_DIMENSIONS}; clustering.dimensions sets another number."
    )
    return _FALLBACK_DIMENSIONS, [note]


def random_projection(rows: list[int], dimensions: int, rng: np.random.Generator) -> FeatureMap:
    """A Gaussian matrix with only some entries kept, which preserves squared distances on average."""
    share = max(_KEPT_SHARE, min(1, _LEAST_ENTRIES / dimensions))
    entries = rng.standard_normal((dimensions, len(rows)))
    is_kept = rng.random(entries.shape) < share
    return FeatureMap.linear(rows, entries * is_kept / math.sqrt(dimensions * share))


def _part_size(points: Points, clusters: int) -> int:
    return max(points.count // _PARTS, _LEAST_POINTS_A_CLUSTER * clusters)
