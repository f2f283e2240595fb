"""One fused pass of weighted c-means: distances, memberships and prototype sums, a block of points at a time.

`sweep` is the compiled loop, and `engine.Prototypes.sweep` prepares its arguments; it checks no shapes itself.
Points are (feature, point), in float32 or float64, and no (cluster, point) matrix is made unless one is asked for.
An array with no rows switches its option off. docs/methods.md has the equations.
"""

from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rsseg.core.jit import compiled, inlined
from rsseg.core.simd import LANES, aligned_zeros, exp, full, load, log, sqrt, store, total, where

BLOCK = 256
"""The points worked on at once; few enough for their distances and memberships to stay in the fastest cache."""
_TINY = 1e-18
"""The least membership or weight. Its square is still a normal float32, and smaller numbers are slow."""
_LEAST_SIMILARITY = 1e-6
"""For points beyond the range that the similarity index was scaled to."""


class Distance(IntEnum):
    """How far a point is from a prototype. Models save these numbers."""

    SQUARED = 0
    """The weighted sum of squared differences."""
    INSENSITIVE = 1
    """The sum of the absolute differences beyond epsilon."""
    SIMILARITY = 2
    """The inverse square of the similarity index, which is 1 - Euclidean distance / features."""


class Geometry(NamedTuple):
    """The fields of `Prototypes`, in the types that the compiled loop takes."""

    centres: NDArray
    """(cluster, feature)"""
    feature_weights: NDArray
    distance: int
    epsilon: float
    low_fuzzifier: float
    high_fuzzifier: float


class Influence(NamedTuple):
    """What else bears on the memberships. Arrays are (cluster, point)."""

    prior: NDArray
    """The neighbours' mean membership."""
    pull: NDArray
    """The peers' partitions t, as sum b t."""
    pull_squares: NDArray
    """sum b t^2, where disagreement with the peers counts in the objective."""
    strength: float
    """sum b"""


class Sums(NamedTuple):
    """Over points, with the prototype weights g; for intervals, g is the mean of its two bounds."""

    mass: NDArray
    """(cluster,)"""
    moments: NDArray
    """(cluster, feature): sum g x"""
    squares: NDArray
    """(feature,): sum g x^2, over clusters too"""
    end_shifts: NDArray
    """(end, 2, cluster, feature): what one Karnik-Mendel step adds to `mass` and `moments` for each end"""
    objective: NDArray
    """(1,)"""

    @classmethod
    def zeros(cls, clusters: int, features: int, want_sums: bool, want_squares: bool) -> Self:
        """Ready for `sweep`, which skips all sums if `mass` is empty, and the squares if `squares` is."""
        return cls(
            mass=np.zeros(clusters if want_sums else 0),
            moments=np.zeros((clusters, features)),
            squares=np.zeros(features if want_squares else 0),
            end_shifts=np.zeros((2, 2, clusters, features)),
            objective=np.zeros(1),
        )


def new_scratch(clusters: int, features: int, dtype: DTypeLike) -> NDArray:
    """Room for one block's features, distances, lower memberships and upper memberships."""
    return aligned_zeros((4, max(clusters, features), BLOCK), dtype)


@compiled
def sweep(
    points: NDArray,
    weights: NDArray,
    first: int,
    last: int,
    geometry: Geometry,
    influence: Influence,
    ends: NDArray,
    scratch: NDArray,
    sums: Sums,
    bounds: NDArray,
) -> None:
    """Add the points `first:last` to `sums`, and write their memberships to (bound, cluster, point) `bounds`.

    `ends` is (end, cluster, feature), and `scratch` comes from `new_scratch`.
    """
    clusters, features = geometry.centres.shape
    is_interval = geometry.low_fuzzifier != geometry.high_fuzzifier
    block = scratch[0, :features]
    distances = scratch[1, :clusters]
    lower = scratch[2, :clusters]
    upper = scratch[3, :clusters] if is_interval else lower
    for start in range(first, last, BLOCK):
        size = min(BLOCK, last - start)
        for feature in range(features):
            for point in range(0, size, LANES):
                store(block, (feature, point), load(points, (feature, start + point)))
        _distances(block, size, geometry, distances)
        _memberships(distances, size, geometry.low_fuzzifier, lower)
        if is_interval:
            _memberships(distances, size, geometry.high_fuzzifier, upper)
        if is_interval or len(influence.prior) or len(influence.pull) or len(bounds):
            _bound(lower, upper, start, size, influence, bounds)
        if len(sums.mass):
            fuzzifier = (geometry.low_fuzzifier + geometry.high_fuzzifier) / 2
            _weigh(lower, upper, is_interval, weights, start, size, fuzzifier, influence)
            _add_sums(block, size, distances, lower, sums)
            if len(ends):
                _add_ends(block, size, upper, ends, sums.end_shifts)


@inlined
def _power(base: Any, exponent: float) -> Any:
    """The usual exponents need no logarithm."""
    if exponent == 1:
        return base
    if exponent == 2:
        return base * base
    if exponent == 1.5:
        return base * sqrt(base)
    return exp(log(base) * exponent)


@inlined
def _distances(block: NDArray, size: int, geometry: Geometry, out: NDArray) -> None:
    """Fill (cluster, point) `out`."""
    centres = geometry.centres
    feature_weights = geometry.feature_weights
    for cluster in range(len(centres)):
        if geometry.distance == Distance.INSENSITIVE.value:
            for point in range(0, size, LANES):
                distance = full(block, 0)
                for feature in range(len(block)):
                    gap = load(block, (feature, point)) - centres[cluster, feature]
                    distance += max(max(gap, 0 - gap) - geometry.epsilon, 0)
                store(out, (cluster, point), distance)
            continue
        # Two vectors at a time hide the additions' latency; BLOCK leaves room for an odd one out.
        for point in range(0, size, 2 * LANES):
            distance = next_distance = full(block, 0)
            for feature in range(len(block)):
                centre = centres[cluster, feature]
                weight = feature_weights[feature]
                gap = load(block, (feature, point)) - centre
                next_gap = load(block, (feature, point + LANES)) - centre
                distance += gap * weight * gap
                next_distance += next_gap * weight * next_gap
            store(out, (cluster, point), distance)
            store(out, (cluster, point + LANES), next_distance)
        if geometry.distance == Distance.SIMILARITY.value:
            for point in range(0, size, LANES):
                similarity = max(1 - sqrt(load(out, (cluster, point))) / len(block), _LEAST_SIMILARITY)
                store(out, (cluster, point), 1 / (similarity * similarity))


@inlined
def _memberships(distances: NDArray, size: int, fuzzifier: float, out: NDArray) -> None:
    """Distances are taken relative to each point's least, so that no power can overflow."""
    exponent = 1 / (fuzzifier - 1)
    for point in range(0, size, LANES):
        least = load(distances, (0, point))
        for cluster in range(1, len(distances)):
            least = min(least, load(distances, (cluster, point)))
        least = max(least, _TINY * _TINY)
        whole = full(distances, 0)
        for cluster in range(len(distances)):
            nearness = least / max(load(distances, (cluster, point)), least)
            share = _power(max(nearness, _TINY), exponent)
            store(out, (cluster, point), share)
            whole += share
        factor = 1 / whole
        for cluster in range(len(distances)):
            store(out, (cluster, point), max(load(out, (cluster, point)) * factor, _TINY))


@inlined
def _bound(lower: NDArray, upper: NDArray, start: int, size: int, influence: Influence, bounds: NDArray) -> None:
    """Order the two memberships, then apply the neighbours and the peers. `lower` and `upper` may be one array."""
    prior = influence.prior
    pull = influence.pull
    for point in range(0, size, LANES):
        whole = full(lower, 0)
        for cluster in range(len(prior)):
            middle = (load(lower, (cluster, point)) + load(upper, (cluster, point))) * 0.5
            whole += middle * max(load(prior, (cluster, start + point)), _TINY)
        for cluster in range(len(lower)):
            one = load(lower, (cluster, point))
            other = load(upper, (cluster, point))
            low, high = min(one, other), max(one, other)
            if len(prior):
                factor = max(load(prior, (cluster, start + point)), _TINY) / whole
                low, high = min(low * factor, 1), min(high * factor, 1)
            if len(pull):
                peers = load(pull, (cluster, start + point))
                factor = full(lower, 1 / (1 + influence.strength))
                low, high = (low + peers) * factor, (high + peers) * factor
            store(lower, (cluster, point), low)
            store(upper, (cluster, point), high)
            if len(bounds):
                store(bounds, (0, cluster, start + point), low)
                store(bounds, (len(bounds) - 1, cluster, start + point), high)


@inlined
def _weigh(
    lower: NDArray,
    upper: NDArray,
    is_interval: bool,
    weights: NDArray,
    start: int,
    size: int,
    fuzzifier: float,
    influence: Influence,
) -> None:
    """Turn `lower` into the prototype weights and, for intervals, `upper` into half their range."""
    for cluster in range(len(lower)):
        for point in range(0, size, LANES):
            weight = load(weights, (start + point,))
            membership = load(lower, (cluster, point))
            powered = _power(membership, fuzzifier)
            if is_interval:
                half_range = (_power(load(upper, (cluster, point)), fuzzifier) - powered) * 0.5
                store(upper, (cluster, point), half_range * weight)
                powered += half_range
            if len(influence.pull_squares):
                # sum b (u - t)^2, multiplied out
                peers = load(influence.pull, (cluster, start + point))
                powered += membership * (membership * influence.strength - 2 * peers)
                powered += load(influence.pull_squares, (cluster, start + point))
            store(lower, (cluster, point), max(powered, _TINY) * weight)


@inlined
def _add_sums(block: NDArray, size: int, distances: NDArray, weights: NDArray, sums: Sums) -> None:
    """Add one block with its (cluster, point) prototype `weights`, whose first row this may overwrite."""
    for cluster in range(len(weights)):
        mass = objective = full(block, 0)
        for point in range(0, size, LANES):
            mass += load(weights, (cluster, point))
            objective += load(weights, (cluster, point)) * load(distances, (cluster, point))
        sums.mass[cluster] += total(mass)
        sums.objective[0] += total(objective)
        # Two features at a time; an odd last one is paired with itself, and its second sum counts zero times.
        for feature in range(0, len(block), 2):
            following = min(feature + 1, len(block) - 1)
            moment = next_moment = full(block, 0)
            for point in range(0, size, LANES):
                weight = load(weights, (cluster, point))
                moment += weight * load(block, (feature, point))
                next_moment += weight * load(block, (following, point))
            sums.moments[cluster, feature] += total(moment)
            sums.moments[cluster, following] += total(next_moment) * (following - feature)
    if len(sums.squares):
        # The squares are summed over clusters, so the weights can be added up first.
        for cluster in range(1, len(weights)):
            for point in range(0, size, LANES):
                store(weights, (0, point), load(weights, (0, point)) + load(weights, (cluster, point)))
        for feature in range(len(block)):
            square = full(block, 0)
            for point in range(0, size, LANES):
                value = load(block, (feature, point))
                square += load(weights, (0, point)) * value * value
            sums.squares[feature] += total(square)


@inlined
def _add_ends(block: NDArray, size: int, half_ranges: NDArray, ends: NDArray, shifts: NDArray) -> None:
    """Points beyond an end take their upper weight, and the others their lower."""
    for cluster in range(len(half_ranges)):
        for feature in range(len(block)):
            left = ends[0, cluster, feature]
            right = ends[1, cluster, feature]
            left_mass = left_moment = right_mass = right_moment = full(block, 0)
            for point in range(0, size, LANES):
                value = load(block, (feature, point))
                up = load(half_ranges, (cluster, point))
                down = up * -1
                to_left = where(value <= left, up, down)
                to_right = where(right <= value, up, down)
                left_mass += to_left
                left_moment += to_left * value
                right_mass += to_right
                right_moment += to_right * value
            shifts[0, 0, cluster, feature] += total(left_mass)
            shifts[0, 1, cluster, feature] += total(left_moment)
            shifts[1, 0, cluster, feature] += total(right_mass)
            shifts[1, 1, cluster, feature] += total(right_moment)
