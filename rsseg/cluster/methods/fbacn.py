"""The fuzzy bidirectional associative clustering network: two recurrent layers that in turn lower FCM's objective.

Every neuron steps against the sign of its gradient, and halves its step when that sign flips.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, movement
from rsseg.cluster.outcome import FitResult, convergence
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import best_start, plain
from rsseg.core.jit import compiled

_POINTS = 2000
_PENALTY = 50 / 4.5
"""Lambda for each unit of total variance; on Iris it is 50."""
_LAYER_UPDATES = 24
_FIRST_STEP = 0.1


def fit_fbacn(points: Points, clusters: int, settings: Settings, rng: np.random.Generator) -> FitResult:
    few = points.sample(max(_POINTS, 40 * clusters), rng)
    values, fuzzifier, variance = few.values.astype(float), settings.fuzzifier[0], few.variances.sum()
    start = best_start(few, plain(len(values), fuzzifier), clusters, Options(), rng)
    centres, memberships = start.centres, start.memberships(few).astype(float).T.copy()
    movements: list[float] = []
    while len(movements) < settings.max_steps and (not movements or movements[-1] > settings.tolerance / 10):
        _membership_layer(memberships, squared_distances(values, centres.T), fuzzifier, _PENALTY * variance)
        moved = _prototype_layer(
            centres, values, memberships.T**fuzzifier * few.weights, _FIRST_STEP * np.sqrt(variance)
        )
        movements.append(movement(few, centres, moved))
        centres = moved
    rule = replace(start, centres=centres)
    return FitResult(
        rule, record={"convergence": convergence(movements, settings.tolerance), "objective": rule.objective(points)}
    )


def _prototype_layer(centres: NDArray, values: NDArray, weights: NDArray, first_step: float) -> NDArray:
    mass, moments = weights.sum(1)[:, None], weights @ values.T
    steps, signs = np.full(centres.shape, first_step), np.zeros(centres.shape)
    for _ in range(2 * _LAYER_UPDATES):
        previous, signs = signs, np.sign(mass * centres - moments)
        steps[previous * signs < 0] /= 2
        centres = centres - signs * steps
    return centres


@compiled
def _membership_layer(memberships: NDArray, distances: NDArray, fuzzifier: float, penalty: float) -> None:
    """Lower sum u^m D + penalty (sum u - 1)^2 at each point. Arrays are (point, cluster); neurons fire in turn."""
    for point in range(len(memberships)):
        own = memberships[point]
        for cluster in range(len(own)):
            step, sign, others = _FIRST_STEP / 10, 0.0, own.sum() - own[cluster]
            for _ in range(_LAYER_UPDATES):
                powered = own[cluster] if fuzzifier == 2 else own[cluster] ** (fuzzifier - 1)
                gradient = fuzzifier * powered * distances[point, cluster] + 2 * penalty * (others + own[cluster] - 1)
                previous, sign = sign, np.sign(gradient)
                step *= 0.5 if previous * sign < 0 else 1.0
                own[cluster] = min(max(own[cluster] - sign * step, 0.0), 1.0)
