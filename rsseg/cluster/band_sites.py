"""Sites that hold the same points in different features, and exchange their partitions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.collaboration import STEPS_A_ROUND, Collaboration, agreement, pull_of
from rsseg.cluster.engine import Options, Prototypes, State, movement, update
from rsseg.cluster.points import Points
from rsseg.cluster.rules import midpoint


def collaborate_on_bands(
    sites: Sequence[Points],
    local: Sequence[Prototypes],
    collaboration: float,
    options: Sequence[Options],
    with_squares: bool,
) -> Collaboration:
    """Start from each site's `local` fit. `with_squares` counts disagreement with the peers in the objective."""
    leader = local[0].memberships(sites[0]) * sites[0].weights
    states = [
        State(replace(own, centres=own.centres[alignment(leader, own.memberships(site))]))
        for site, own in zip(sites, local, strict=True)
    ]
    partitions = [
        midpoint(s.prototypes.sweep(site, want_bounds=True)[1]) for site, s in zip(sites, states, strict=True)
    ]
    strengths, movements = np.zeros((len(sites), len(sites))), list[float]()
    while not movements or (
        movements[-1] > options[0].tolerance and len(movements) * STEPS_A_ROUND < options[0].max_steps
    ):
        published, moves = list(partitions), []
        for index, site in enumerate(sites):
            state = before = states[index]
            own = state.prototypes.objective(site)
            agreements = [agreement(own, _objective_of(t, site, state.prototypes)) for t in published]
            strengths[index] = collaboration * np.array(agreements) / (len(sites) - 1)
            strengths[index, index] = 0
            pull = pull_of(published, strengths[index], with_squares)
            for _ in range(STEPS_A_ROUND):
                state = update(site, state, options[index], pull)
            states[index] = state
            partitions[index] = midpoint(state.prototypes.sweep(site, want_sums=False, want_bounds=True, pull=pull)[1])
            moves.append(movement(site, before.prototypes.centres, state.prototypes.centres))
        movements.append(max(moves))
    return Collaboration(states, [state.prototypes for state in states], strengths, movements)


def alignment(weighted_leader: NDArray, memberships: NDArray) -> NDArray:
    """The order of a site's clusters in which they overlap the leader's most."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(weighted_leader @ memberships.T, maximize=True)[1]


def shares_in_mean(strengths: NDArray) -> NDArray:
    """Each site's local membership's share in the mean of the coupled ones, which solve (1 + B) u = local + b u."""
    return np.linalg.inv(np.diag(1 + strengths.sum(1)) - strengths).mean(0)


def _objective_of(partition: NDArray, site: Points, like: Prototypes) -> float:
    """The objective of a peer's partition, with the prototypes that it gives at this site."""
    weights = partition[:, : site.count] ** (sum(like.fuzzifier) / 2) * site.weights
    explained = ((weights @ site.values.T) ** 2 / weights.sum(1)[:, None]).sum(0)
    return float((site.values**2 @ weights.sum(0) - explained) @ like.feature_weights)
