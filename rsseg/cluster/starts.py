"""Starting prototypes, and a local fit that does not lose clusters."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, Prototypes, State, iterate
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.sweep import Distance

RESTARTS = 6
_TRIAL_POINTS = 4096
_TRIAL_OPTIONS = {"tolerance": 1e-2, "max_steps": 25}
_RESEEDS = 3


def plain(features: int, fuzzifier: float) -> Prototypes:
    """Type-1 Euclidean prototypes, yet to be given their centres."""
    return Prototypes(np.empty((0, features)), (fuzzifier, fuzzifier), np.ones(features))


def spread_seeds(points: Points, count: int, rng: np.random.Generator, power: float = 1) -> NDArray:
    """Greedy weighted k-means++ (Arthur and Vassilvitskii 2007), on squared distances raised to `power`."""
    values, weights = points.values - points.mean[:, None].astype(points.values.dtype), points.weights.astype(float)
    chosen: list[int] = []
    costs = np.full(points.count, np.inf)
    for _ in range(count):
        odds = weights * costs if chosen and weights @ costs > 0 else weights
        draws = rng.random(2 + int(np.log(count)) if chosen else 1)
        candidates = np.searchsorted(np.cumsum(odds), draws * odds.sum()).clip(max=points.count - 1)
        trials = np.minimum(costs, squared_distances(values[:, candidates], values) ** power)
        best = int((trials @ weights).argmin())
        chosen.append(candidates[best])
        costs = trials[best]
    return points.values[:, chosen].T.astype(float)


def best_start(
    points: Points, kind: Prototypes, count: int, options: Options, rng: np.random.Generator, restarts: int = RESTARTS
) -> Prototypes:
    """`count` prototypes like `kind`: the best of several rough fits to a sample."""
    few = points.sample(max(_TRIAL_POINTS, 40 * count), rng)
    rough = replace(options, uses_neighbours=False, **_TRIAL_OPTIONS)  # type: ignore[arg-type]
    # Squared distances would seed a robust method on the very outliers that it should ignore.
    power = 0.25 if kind.distance == Distance.INSENSITIVE else 1
    seeds = [spread_seeds(few, count, rng, power) for _ in range(restarts)]
    trials = [iterate(few, replace(kind, centres=centres), rough)[0] for centres in seeds]
    return min(trials, key=lambda trial: trial.objective).prototypes


def iterate_with_reseeding(
    points: Points, start: Prototypes, options: Options, rng: np.random.Generator
) -> tuple[State, list[float]]:
    """Like `iterate`, but a cluster that ends up strongest nowhere starts again at the worst-served point."""
    state, movements = iterate(points, start, options)
    few = points.sample(8 * _TRIAL_POINTS, rng)
    for _ in range(_RESEEDS):
        centres = state.prototypes.centres.copy()
        idle = np.setdiff1d(np.arange(len(centres)), state.prototypes.memberships(few).argmax(0))
        if not len(idle):
            break
        for cluster in idle:
            centres[cluster] = few.values[:, (few.weights * squared_distances(centres.T, few.values).min(0)).argmax()]
        state, movements = iterate(points, replace(state.prototypes, centres=centres), options)
    return state, movements


def summarise(points: Points, count: int, rng: np.random.Generator) -> Points:
    """`count` k-means centres, each weighing as much as the points that it stands for."""
    if points.count <= count:
        return points
    nearly_hard = best_start(points, plain(len(points.values), 1.05), count, Options(), rng, restarts=1)
    return weighted_centres(points, nearly_hard)


def weighted_centres(points: Points, prototypes: Prototypes) -> Points:
    return Points.of(prototypes.centres.T.astype(points.values.dtype), prototypes.memberships(points) @ points.weights)
