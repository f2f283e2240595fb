"""The c-means loop at one site. Every named c-means method is a choice of its options."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points
from rsseg.cluster.rules import Anchoring, Rule, midpoint
from rsseg.cluster.sweep import BLOCK, Distance, Geometry, Influence, Sums, sweep
from rsseg.core.simd import aligned_zeros
from rsseg.core.workers import Workers

KERNEL_FLOOR = 0.2
"""Added to each kernel's cost, so that a view with only a few distinct values cannot take all the weight."""
_CHUNK = 512 * BLOCK


class Pull(NamedTuple):
    """The peers' partitions t of this site's points, with strengths b; arrays are (cluster, padded point)."""

    strength: float
    sum: NDArray
    squares: NDArray | None


class Anchor(NamedTuple):
    targets: NDArray
    """(cluster, feature)"""
    mass: float
    """What each target weighs against a cluster's own mass."""


@dataclass(frozen=True)
class Prototypes(Rule):
    centres: NDArray
    """(cluster, feature)"""
    fuzzifier: tuple[float, float]
    feature_weights: NDArray
    distance: int = Distance.SQUARED
    epsilon: float = 0.0

    @property
    def is_interval(self) -> bool:
        return self.fuzzifier[0] != self.fuzzifier[1]

    def bounds(self, points: Points) -> NDArray:
        return self.sweep(points, want_sums=False, want_bounds=True)[1][..., : points.count]

    def objective(self, points: Points) -> float:
        return float(self.sweep(points)[0].objective[0])

    def anchored(self, points: Points, anchoring: Anchoring) -> Rule:
        site, state = points.normalised(), State(self)
        for _ in range(anchoring.steps):
            state = update(site, state, Options(), anchor=Anchor(self.centres, anchoring.strength / len(self.centres)))
        return state.prototypes

    def sweep(
        self,
        points: Points,
        *,
        want_sums: bool = True,
        want_squares: bool = False,
        want_bounds: bool = False,
        ends: NDArray | None = None,
        prior: NDArray | None = None,
        pull: Pull | None = None,
        workers: Workers | None = None,
    ) -> tuple[Sums, NDArray]:
        """One pass over the points, in fixed chunks so that the sums do not depend on the workers."""
        (clusters, features), size = self.centres.shape, len(points.padded_weights)
        dtype = points.padded_values.dtype
        if not clusters or not len(points.values) == len(self.feature_weights) == features:
            raise ValueError("the prototypes do not fit the features")  # the kernel would not notice

        def typed(array: NDArray | None, dimensions: int = 2) -> NDArray:
            return np.empty((0,) * dimensions, dtype) if array is None else np.ascontiguousarray(array, dtype)

        low, high = map(float, self.fuzzifier)
        geometry = Geometry(
            typed(self.centres), typed(self.feature_weights), int(self.distance), float(self.epsilon), low, high
        )
        strength, pulled, pulled_squares = pull or (0.0, None, None)
        influence = Influence(typed(prior), typed(pulled), typed(pulled_squares), float(strength))
        bounds = np.empty((want_bounds * (1 + self.is_interval), clusters, size), dtype)

        def over_chunk(first: int) -> Sums:
            mass, squares = np.zeros(clusters * want_sums), np.zeros(features * want_squares)
            sums = Sums(
                mass, np.zeros((clusters, features)), squares, np.zeros((2, 2, clusters, features)), np.zeros(1)
            )
            scratch = aligned_zeros((4, max(clusters, features), BLOCK), dtype)
            last = min(first + _CHUNK, size)
            sweep(
                points.padded_values,
                points.padded_weights,
                first,
                last,
                geometry,
                influence,
                typed(ends, 3),
                scratch,
                sums,
                bounds,
            )
            return sums

        if size <= _CHUNK:
            return over_chunk(0), bounds
        parts = (workers or Workers()).map(over_chunk, range(0, size, _CHUNK))
        return Sums(*map(sum, zip(*parts, strict=True))), bounds  # type: ignore[arg-type]


@dataclass(frozen=True)
class Options:
    blocks: tuple[int, ...] = ()
    """In kernel space, the number of columns of each kernel, whose weights are then learnt."""
    uses_neighbours: bool = False
    tolerance: float = 1e-3
    """The prototype movement at which to stop, relative to the points' spread."""
    max_steps: int = 300
    workers: Workers = field(default_factory=Workers)


@dataclass(frozen=True)
class State:
    prototypes: Prototypes
    mass: NDArray = field(default_factory=lambda: np.zeros(0))
    objective: float = np.inf
    """That of the prototypes before the last step."""
    ends: NDArray | None = None
    """(end, cluster, feature): the Karnik-Mendel ends."""
    memberships: NDArray | None = None
    """Kept only where neighbours need them."""


def update(
    points: Points, state: State, options: Options, pull: Pull | None = None, anchor: Anchor | None = None
) -> State:
    """Update memberships, then prototypes, then kernel weights."""
    prototypes = state.prototypes
    ends = prior = None
    if prototypes.is_interval and not options.blocks:
        # One Karnik-Mendel step from the last ends: the two iterations reach their fixed points together.
        ends = np.stack([prototypes.centres] * 2) if state.ends is None else state.ends
    if len(points.links.firsts) and state.memberships is not None:
        prior = Points.of(points.links.mean(state.memberships)).padded_values
    is_robust = prototypes.distance == Distance.INSENSITIVE
    sums, bounds = prototypes.sweep(
        points,
        want_squares=len(options.blocks) > 1,
        want_bounds=is_robust or options.uses_neighbours,
        ends=ends,
        prior=prior,
        pull=pull,
        workers=options.workers,
    )
    mass, objective = sums.mass[:, None], float(sums.objective[0])
    if is_robust:
        centres = _medians(points, bounds[0, :, : points.count] ** prototypes.fuzzifier[0], prototypes.epsilon)
    elif ends is None:
        centres = sums.moments / mass
    else:
        # Rounding can cancel the mass of an idle cluster, whose lower weights are all but zero.
        end_mass = np.maximum(mass + sums.end_shifts[:, 0], 1e-3 * mass)
        ends = sums.moments / mass + (sums.end_shifts[:, 1] - sums.end_shifts[:, 0] * sums.moments / mass) / end_mass
        centres = ends.mean(0)

    anchor_costs = 0.0
    if anchor is not None:
        objective += anchor.mass * float(
            ((prototypes.centres - anchor.targets) ** 2 @ prototypes.feature_weights).sum()
        )
        centres = (mass * centres + anchor.mass * anchor.targets) / (mass + anchor.mass)
        anchor_costs = anchor.mass * ((centres - anchor.targets) ** 2).sum(0)

    feature_weights = prototypes.feature_weights
    if len(options.blocks) > 1:
        objective += KERNEL_FLOOR * points.total_weight * float((kernel_weights(prototypes, options.blocks) ** 2).sum())
        costs = sums.squares + (centres * (mass * centres - 2 * sums.moments)).sum(0) + anchor_costs
        costs = np.add.reduceat(costs, np.cumsum([0, *options.blocks[:-1]])) / points.total_weight
        inverse = 1 / (KERNEL_FLOOR + np.maximum(costs, 0))
        feature_weights = np.repeat((inverse / inverse.sum()) ** 2, options.blocks)

    memberships = midpoint(bounds[..., : points.count]) if options.uses_neighbours else None
    moved = replace(prototypes, centres=centres, feature_weights=feature_weights)
    return State(moved, sums.mass, objective, ends, memberships)


def iterate(points: Points, start: Prototypes, options: Options) -> tuple[State, list[float]]:
    """Step until the prototypes stand still. Also returns each step's movement."""
    state, movements = State(start), list[float]()
    while len(movements) < options.max_steps and (not movements or movements[-1] > options.tolerance):
        before, state = state, update(points, state, options)
        movements.append(movement(points, before.prototypes.centres, state.prototypes.centres))
    return state, movements


def movement(points: Points, before: NDArray, after: NDArray) -> float:
    return float(np.sqrt(((after - before) ** 2).sum(1).max() / max(points.variances.sum(), 1e-300)))


def kernel_weights(prototypes: Prototypes, blocks: tuple[int, ...]) -> NDArray:
    return np.sqrt(prototypes.feature_weights[np.cumsum(blocks) - 1])


def _medians(points: Points, powered: NDArray, epsilon: float) -> NDArray:
    """Each prototype coordinate as the weighted median of the values less and plus `epsilon` (Leski 2003)."""
    weights, centres = powered * points.weights, np.empty((len(powered), len(points.values)))
    for feature, values in enumerate(points.values):
        candidates = np.concatenate([values - epsilon, values + epsilon])
        order = np.argsort(candidates)
        below = np.cumsum(weights[:, order % points.count], axis=1, dtype=float)
        centres[:, feature] = candidates[order[(below >= below[:, -1:] / 2).argmax(1)]]
    return centres
