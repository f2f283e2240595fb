"""Finds a cover that is small but unlike all else, such as one lake, which no objective would give a cluster.

C-means and mixtures both weigh a cover by its area. `rare_cover` instead looks among many fine clusters for one that
lies far outside every cluster, even the one that holds it. `cheapest_merge` makes room for it.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Options, Prototypes, State, iterate
from rsseg.cluster.gaussians import Gaussians, moments
from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.starts import split_partition

CLUSTERS_A_RARE_COVER = 6
"""At most one cluster in so many goes to a rare cover."""
_FINE_CLUSTERS = 48
_FINE_POINTS = 6000
"""Rare covers are sought among so many clusters, found from so many points."""
_RIDGE = 0.005
"""Added to the variances of c-means clusters, as a share of the points' total variance."""
_LEAST_SHARE = 0.001
_MOST_SHARE = 0.03
"""A larger cover gets its cluster by its area."""
_LEAST_DISTANCE = 4.0
"""From every cluster, in that cluster's standard deviations."""


def with_rare_covers(points: Points, state: State, options: Options) -> State:
    """A fit of c-means, after rare covers have taken the prototypes that are least missed."""
    places = len(state.prototypes.centres) // CLUSTERS_A_RARE_COVER
    if not places:
        return state
    fine = fine_clusters(points, state.prototypes, options)
    floor = (_RIDGE * points.variances.sum() + 1e-12) * np.eye(len(points.values))
    for _ in range(places):
        winners = state.prototypes.memberships(points).argmax(0)
        partition = np.eye(len(state.prototypes.centres), dtype=points.values.dtype)[:, winners]
        memberships = Points.of(partition).padded_values
        members = rare_cover(points, memberships, fine, floor)
        if members is None:
            break
        dropped, heir = cheapest_merge(
            Gaussians.of_moments(moments(points, memberships * points.padded_weights), floor)
        )
        centres = state.prototypes.centres.copy()
        centres[heir] = centres[[dropped, heir]].mean(0)
        centres[dropped] = points.take(members).mean
        state, _ = iterate(points, replace(state.prototypes, centres=centres), options)
    return state


def fine_clusters(points: Points, template: Prototypes, options: Options) -> NDArray[np.intp]:
    """Each point's. Those that are few already, such as the prototypes that sites offer, are each their own."""
    if points.count <= _FINE_CLUSTERS:
        return np.arange(points.count)
    return split_partition(points, template, _FINE_CLUSTERS, options, _FINE_POINTS)


def rare_cover(points: Points, memberships: NDArray, fine: NDArray, floor: NDArray) -> NDArray[np.bool_] | None:
    """The points of the most distinct such cover, if any. `fine` holds each point's fine cluster."""
    shares = np.bincount(fine, points.weights) / points.total_weight
    is_candidate = (shares >= _LEAST_SHARE) & (shares <= _MOST_SHARE)
    weights = memberships * points.padded_weights
    all_moments = moments(points, weights)
    found = None
    greatest = _LEAST_DISTANCE**2
    for candidate in np.flatnonzero(is_candidate):
        is_member = fine == candidate
        members = points.take(is_member)
        own_moments = moments(members, Points.of(weights[:, : points.count][:, is_member]).padded_values)
        if (2 * own_moments[:, 0, 0] > all_moments[:, 0, 0]).any():
            continue  # it is most of a cluster already
        _, distances = Gaussians.of_moments(all_moments - own_moments, floor).scores(members)
        distance = np.median(distances[:, : members.count].min(0))
        if distance > greatest:
            found = is_member
            greatest = distance
    if found is None:
        return None
    # Two lakes of unlike colour are two fine clusters, and belong together.
    means = np.vstack([points.take(found).mean, Gaussians.of_moments(all_moments, floor).means])
    return found | (squared_distances(means.T, points.values).argmin(0) == 0)


def cheapest_merge(classes: Gaussians) -> tuple[int, int]:
    """The two classes whose merging loses the least likelihood (Runnalls 2007)."""
    firsts, seconds = np.triu_indices(len(classes.priors), 1)
    masses = classes.priors[firsts] + classes.priors[seconds]
    share = (classes.priors[firsts] / masses)[:, None, None]
    gaps = classes.means[firsts] - classes.means[seconds]
    merged = share * classes.covariances[firsts] + (1 - share) * classes.covariances[seconds]
    merged += share * (1 - share) * gaps[:, :, None] * gaps[:, None]
    costs = classes.priors * np.linalg.slogdet(classes.covariances)[1]
    cheapest = (masses * np.linalg.slogdet(merged)[1] - costs[firsts] - costs[seconds]).argmin()
    return int(firsts[cheapest]), int(seconds[cheapest])
