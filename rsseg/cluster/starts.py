"""Where c-means starts, and how it recovers a lost cluster.

`best_start` keeps the best of several rough fits to a sample, each seeded by greedy k-means++ (Arthur and
Vassilvitskii 2007). `fit_prototypes` is a whole fit at one site from such a start, and `summarise` stands a few
weighted centres in for many points. `split_start` needs no chance.
A `template` is `Prototypes` whose centres are yet to be found.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, Prototypes, State, iterate
from rsseg.cluster.gaussians import Gaussians, moments
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.sweep import Distance

POINTS_A_CLUSTER = 40
"""A sample grows with the clusters, so that each has about this many points."""
_RESTARTS = 6
"""The rough fits of which the best is kept."""
_ROUGH_POINTS = 4096
"""The sample of a rough fit, which needs only to rank the seedings."""
_ROUGH_TOLERANCE = 1e-2
_ROUGH_STEPS = 25
_SPLIT_FUZZIFIER = 1.1
_SPLIT_STEPS = 8
"""The updates between one round of splits and the next."""
_HALF_MEAN = 0.8
"""The mean of half a normal distribution, in standard deviations."""
_ROBUST_POWER = 0.25
"""Whole squared distances would seed a robust method on the very outliers that it should ignore."""
_RESEEDS = 3
"""How often idle clusters may start again."""
_RESEEDING_POINTS = 32_768
"""The sample in which a cluster must be strongest somewhere."""
_NEARLY_HARD = 1.05
"""The fuzzifier at which c-means stands in for k-means."""


def fit_prototypes(
    points: Points, template: Prototypes, count: int, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Fit `count` prototypes to all of `points`. Also returns each update's movement."""
    start = best_start(points, template, count, options, rng)
    return iterate_with_reseeding(points, start, options, rng)


def best_start(
    points: Points,
    template: Prototypes,
    count: int,
    options: Options,
    rng: np.random.Generator,
    restarts: int = _RESTARTS,
) -> Prototypes:
    """`count` prototypes like `template`: the best of several rough fits to a sample."""
    sample = points.sample(max(_ROUGH_POINTS, POINTS_A_CLUSTER * count), rng)
    rough = replace(options, uses_neighbours=False, tolerance=_ROUGH_TOLERANCE, max_steps=_ROUGH_STEPS)
    power = _ROBUST_POWER if template.distance == Distance.INSENSITIVE else 1
    trials = []
    for _ in range(restarts):
        seeds = spread_seeds(sample, count, rng, power)
        state, _ = iterate(sample, replace(template, centres=seeds), rough)
        trials.append(state)
    return min(trials, key=lambda trial: trial.objective).prototypes


def split_start(points: Points, template: Prototypes, count: int, options: Options) -> Prototypes:
    """`count` prototypes like `template`, by splitting the widest clusters along their longest axes; with no seed."""
    rough = replace(options, uses_neighbours=False, tolerance=_ROUGH_TOLERANCE, max_steps=_SPLIT_STEPS)
    prototypes = replace(template, centres=points.mean[None])
    while (present := len(prototypes.centres)) < count:
        scales = np.sqrt(prototypes.feature_weights)
        weights = Points.of(prototypes.memberships(points) * points.weights).padded_values
        clusters = Gaussians.of_moments(moments(points, weights), np.zeros(1))
        variances, axes = np.linalg.eigh(clusters.covariances * np.outer(scales, scales))
        lengths = variances[:, -1].clip(0)
        widest = np.argsort(-clusters.priors * lengths, kind="stable")[: min(count - present, (present + 1) // 2)]
        steps = _HALF_MEAN * np.sqrt(lengths[widest, None]) * axes[widest, :, -1] / scales
        centres = np.vstack([prototypes.centres, prototypes.centres[widest] + steps])
        centres[widest] -= steps
        prototypes = iterate(points, replace(prototypes, centres=centres), rough)[0].prototypes
    return prototypes


def split_partition(points: Points, template: Prototypes, count: int, options: Options, limit: int) -> NDArray[np.intp]:
    """Each point's cluster under a nearly hard `split_start`, which is fitted to about `limit` of them."""
    sample = points.thinned(max(limit, POINTS_A_CLUSTER * count))
    nearly_hard = replace(template, fuzzifier=(_SPLIT_FUZZIFIER, _SPLIT_FUZZIFIER))
    return split_start(sample, nearly_hard, count, options).memberships(points).argmax(0)


def euclidean_start(
    points: Points, fuzzifier: float, count: int, rng: np.random.Generator, restarts: int = _RESTARTS
) -> Prototypes:
    """The `best_start` of plain FCM."""
    template = Prototypes.euclidean(len(points.values), fuzzifier)
    return best_start(points, template, count, Options(), rng, restarts)


def spread_seeds(points: Points, count: int, rng: np.random.Generator, power: float = 1) -> NDArray:
    """(cluster, feature) seeds by greedy weighted k-means++, on squared distances raised to `power`."""
    centred = points.values - points.mean[:, None].astype(points.values.dtype)
    weights = points.weights.astype(float)
    draws_a_seed = 2 + int(np.log(count))
    costs = np.full(points.count, np.inf)
    chosen: list[int] = []
    for _ in range(count):
        odds = weights * costs if chosen and weights @ costs > 0 else weights
        draws = rng.random(draws_a_seed if chosen else 1)
        candidates = np.searchsorted(np.cumsum(odds), draws * odds.sum()).clip(max=points.count - 1)
        candidate_costs = np.minimum(costs, squared_distances(centred[:, candidates], centred) ** power)
        best = int((candidate_costs @ weights).argmin())
        chosen.append(candidates[best])
        costs = candidate_costs[best]
    return points.values[:, chosen].T.astype(float)


def iterate_with_reseeding(
    points: Points, start: Prototypes, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Like `iterate`, but a cluster that ends up strongest nowhere starts again at the worst-served point."""
    state, movements = iterate(points, start, options)
    sample = points.sample(_RESEEDING_POINTS, rng)
    for _ in range(_RESEEDS):
        centres = state.prototypes.centres.copy()
        winners = state.prototypes.memberships(sample).argmax(0)
        idle = np.setdiff1d(np.arange(len(centres)), winners)
        if not len(idle):
            break
        for cluster in idle:
            costs = sample.weights * squared_distances(centres.T, sample.values).min(0)
            centres[cluster] = sample.values[:, costs.argmax()]
        state, movements = iterate(points, replace(state.prototypes, centres=centres), options)
    return state, movements


def summarise(points: Points, count: int, rng: np.random.Generator) -> Points:
    """At most `count` k-means centres, each weighing as much as the points that it stands for."""
    if points.count <= count:
        return points
    return weighted_centres(points, euclidean_start(points, _NEARLY_HARD, count, rng, restarts=1))


def weighted_centres(points: Points, prototypes: Prototypes) -> Points:
    """The prototypes as points, each weighing its share of `points`."""
    weights = prototypes.memberships(points) @ points.weights
    return Points.of(prototypes.centres.T.astype(points.values.dtype), weights)
