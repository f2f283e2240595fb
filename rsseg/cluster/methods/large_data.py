"""C-means that see only a part of the data at a time (Havens et al. 2012), or only a projection of it."""

import math

import numpy as np

from rsseg.cluster.engine import Options, Prototypes, State, iterate
from rsseg.cluster.kernels import FeatureMap
from rsseg.cluster.points import Points
from rsseg.cluster.starts import best_start, iterate_with_reseeding, weighted_centres

_PARTS = 10
_LEAST_POINTS_A_CLUSTER = 100
_KEPT_ENTRIES = 1 / 3
_DISTORTION = 0.5
FALLBACK_DIMENSIONS = 20


def part_size(points: Points, clusters: int) -> int:
    """The size of a sample or chunk."""
    return max(points.count // _PARTS, _LEAST_POINTS_A_CLUSTER * clusters)


def shuffled_parts(points: Points, count: int, rng: np.random.Generator) -> list[Points]:
    return [
        points.take(part) for part in np.array_split(rng.permutation(np.flatnonzero(points.weights)), max(count, 1))
    ]


def single_pass(
    points: Points, kind: Prototypes, clusters: int, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Each chunk is clustered together with the weighted prototypes of all before it."""
    seen, *chunks = shuffled_parts(points, points.count // part_size(points, clusters), rng)
    state, movements = iterate_with_reseeding(seen, best_start(seen, kind, clusters, options, rng), options, rng)
    for chunk in chunks:
        seen = Points.pooled([chunk, weighted_centres(seen, state.prototypes)])
        state, latest = iterate(seen, state.prototypes, options)
        movements += latest
    return state, movements


def online(
    points: Points, kind: Prototypes, clusters: int, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Each chunk is clustered alone, and then all their weighted prototypes."""
    chunks = shuffled_parts(points, points.count // part_size(points, clusters), rng)
    start = best_start(chunks[0], kind, clusters, options, rng)
    summary = Points.pooled([weighted_centres(chunk, iterate(chunk, start, options)[0].prototypes) for chunk in chunks])
    return iterate(summary, start, options)


def johnson_lindenstrauss(points: int) -> int:
    return math.ceil(4 * math.log(max(points, 2)) / (_DISTORTION**2 / 2 - _DISTORTION**3 / 3))


def random_projection(rows: list[int], dimensions: int, rng: np.random.Generator) -> FeatureMap:
    """A Gaussian matrix with only some entries kept, which preserves squared distances on average."""
    share = max(_KEPT_ENTRIES, min(1, 6 / dimensions))  # few columns would otherwise miss whole bands
    shape = (dimensions, len(rows))
    return FeatureMap.linear(
        rows, rng.standard_normal(shape) * (rng.random(shape) < share) / math.sqrt(dimensions * share)
    )
