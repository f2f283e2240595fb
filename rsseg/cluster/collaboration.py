"""Collaborative c-means (after Pedrycz and Rai): sites cluster their own data, and pull on each other in rounds.

`collaborate` is for sites that hold different points, such as scenes or regions; they exchange only prototypes and
masses. `collaborate_on_bands` is for sites that hold the same points in different features; they exchange partitions.
Both run the same synchronous rounds, so the order of the sites does not matter. docs/methods.md has the equations.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Anchor, Options, Prototypes, Pull, State, iterate, movement, update
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Blend, Rule, midpoint, say_where_seen
from rsseg.cluster.starts import best_start, weighted_centres

Coupling = Literal["partition", "prototype", "reclustered"]
"""What pulls on a site: its peers' memberships as well as their prototypes; their prototypes alone; or the result of
clustering all sites' prototypes, which lets each site have its own number of clusters."""

MAX_PEERS = 8
"""With more, a site hears one summary of all the others, which keeps the cost linear in the sites."""
_UPDATES_A_ROUND = 3
"""What a site does between two exchanges."""
_OVERCLUSTERING = 3
"""The prototypes that a site offers for each cluster wanted, so that a class of one site alone is among them."""
_RECLUSTERING_STEPS = 20
"""Enough for the few points that the sites' prototypes make."""
_LEAST_AGREEMENT = 1e-3
"""A site whose points all sit on prototypes still listens a little."""
_LEAST_PEER_MASS = 1e-6
"""As a share of all sites' mass. It keeps a cluster that only one site holds from dividing by zero."""


class Exchange(NamedTuple):
    """What one site takes from the others in a round."""

    peers: list[State]
    strengths: NDArray
    """(peer,)"""
    anchor: Anchor | None
    pull: Pull | None


@dataclass(frozen=True)
class Collaboration:
    """Where the rounds ended, with a state and a rule for each site."""

    states: list[State]
    rules: list[Rule]
    strengths: NDArray
    """(site, site): how strongly each column's site pulls on each row's."""
    movements: list[float]
    """The greatest of each round."""


def overclustered(
    sites: Sequence[Points], template: Prototypes, count: int, options: Options, rng: np.random.Generator
) -> Points:
    """Every site's own weighted prototypes, several for each of `count` clusters, from which a common start is made."""
    summaries = []
    for site in sites:
        prototypes = best_start(site, template, min(_OVERCLUSTERING * count, site.count), options, rng, restarts=1)
        summaries.append(weighted_centres(site, prototypes))
    return Points.pooled(summaries)


def collaborate(
    sites: Sequence[Points], starts: Sequence[Prototypes], coupling: Coupling, collaboration: float, options: Options
) -> Collaboration:
    """Cluster sites that hold different points. Unless they are reclustered, their `starts` must be aligned."""
    sites = [site.normalised() for site in sites]
    states = []
    for site, start in zip(sites, starts, strict=True):
        sums, _ = start.sweep(site)
        states.append(State(start, sums.mass))

    movements: list[float] = []
    exchanges = _exchanges(sites, states, coupling, collaboration)
    while not _is_finished(movements, options):
        moves = []
        for index, (site, taken) in enumerate(zip(sites, exchanges, strict=True)):
            states[index], moved = _local_round(site, states[index], options, taken.pull, taken.anchor)
            moves.append(moved)
        movements.append(max(moves))
        exchanges = _exchanges(sites, states, coupling, collaboration)

    strengths = np.zeros((len(sites), len(sites)))
    for index, taken in enumerate(exchanges):
        others = np.arange(len(sites)) != index
        strengths[index, others] = taken.strengths * len(taken.peers) / others.sum()
    rules = [_site_rule(state, taken) for state, taken in zip(states, exchanges, strict=True)]
    return Collaboration(states, rules, strengths, movements)


def exchange(site: Points, state: State, peers: list[State], coupling: Coupling, collaboration: float) -> Exchange:
    """Try each peer's prototypes on this site's points; the better they fit, the more they pull."""
    shares_partitions = coupling == "partition"
    objective = state.prototypes.objective(site)
    under_peers = [peer.prototypes.sweep(site, want_bounds=shares_partitions) for peer in peers]
    agreements = np.array([_agreement(objective, sums.objective[0]) for sums, _ in under_peers])
    strengths = collaboration * agreements / len(peers)
    if not strengths.any():
        return Exchange(peers, strengths, None, None)

    targets = (
        _reclustered(state, peers) if coupling == "reclustered" else consensus(peers, strengths).prototypes.centres
    )
    anchor = Anchor(targets, strengths.sum() / len(targets))
    pull = None
    if shares_partitions:
        pull = _pull_of([midpoint(bounds) for _, bounds in under_peers], strengths, with_squares=True)
    return Exchange(peers, strengths, anchor, pull)


def peers_of(states: Sequence[State], are_aligned: bool = True) -> list[list[State]]:
    """Whom each site hears: every other site or, if they are many, one summary of them."""
    if len(states) - 1 <= MAX_PEERS:
        return [[*states[:index], *states[index + 1 :]] for index in range(len(states))]
    if not are_aligned:
        centres = published_points(states).values.T
        mass = np.hstack([state.mass for state in states])
        return [[State(replace(state.prototypes, centres=centres), mass)] for state in states]
    everyone = consensus(states)
    return [[_without(everyone, state)] for state in states]


def consensus(states: Sequence[State], strengths: NDArray | None = None) -> State:
    """The sites' aligned prototypes, averaged by mass, so that a site which lacks a class has no say in it."""
    mass = np.array([state.mass for state in states])
    if strengths is not None:
        mass = mass * strengths[:, None]
    centres = np.einsum("sc,scf->cf", mass / mass.sum(0), [state.prototypes.centres for state in states])
    feature_weights = np.mean([np.sqrt(state.prototypes.feature_weights) for state in states], axis=0) ** 2
    return State(replace(states[0].prototypes, centres=centres, feature_weights=feature_weights), mass.sum(0))


def published_points(states: Sequence[State]) -> Points:
    """All sites' prototypes as points, weighted by their masses."""
    centres = np.vstack([state.prototypes.centres for state in states])
    return Points.of(centres.T, np.hstack([state.mass for state in states]))


def collaborate_on_bands(
    sites: Sequence[Points],
    local_fits: Sequence[Prototypes],
    collaboration: float,
    options: Sequence[Options],
    with_squares: bool,
    presences: NDArray | None = None,
) -> Collaboration:
    """Cluster sites that hold the same points. `with_squares` counts disagreement with the peers in the objective.

    Sites with (site, padded point) `presences` have gaps, in which they only repeat what the others say.
    """
    states = [State(prototypes) for prototypes in _aligned(sites, local_fits)]
    partitions = [_partition(site, state.prototypes) for site, state in zip(sites, states, strict=True)]
    strengths = np.zeros((len(sites), len(sites)))
    movements: list[float] = []
    while not _is_finished(movements, options[0]):
        published = list(partitions) if presences is None else _where_present(partitions, presences)
        moves = []
        for index, site in enumerate(sites):
            prototypes = states[index].prototypes
            objective = prototypes.objective(site)
            agreements = [_agreement(objective, _objective_of(theirs, site, prototypes)) for theirs in published]
            strengths[index] = collaboration * np.array(agreements) / (len(sites) - 1)
            strengths[index, index] = 0
            pull = _pull_of(published, strengths[index], with_squares)
            states[index], moved = _local_round(site, states[index], options[index], pull)
            partitions[index] = _partition(site, states[index].prototypes, pull)
            moves.append(moved)
        movements.append(max(moves))
    return Collaboration(states, [state.prototypes for state in states], strengths, movements)


def shares_in_mean(strengths: NDArray) -> NDArray:
    """Each band site's share in the mean of the coupled memberships, which solve (1 + B) u = local + b u."""
    return np.linalg.inv(np.diag(1 + strengths.sum(1)) - strengths).mean(0)


def _is_finished(movements: list[float], options: Options) -> bool:
    if not movements:
        return False
    return not movements[-1] > options.tolerance or len(movements) * _UPDATES_A_ROUND >= options.max_steps


def _local_round(
    site: Points, state: State, options: Options, pull: Pull | None, anchor: Anchor | None = None
) -> tuple[State, float]:
    """One site's updates while its peers stand still, and how far its prototypes moved."""
    before = state.prototypes.centres
    for _ in range(_UPDATES_A_ROUND):
        state = update(site, state, options, pull, anchor)
    return state, movement(site, before, state.prototypes.centres)


def _exchanges(
    sites: Sequence[Points], states: Sequence[State], coupling: Coupling, collaboration: float
) -> list[Exchange]:
    heard = peers_of(states, are_aligned=coupling != "reclustered")
    return [
        exchange(site, state, peers, coupling, collaboration)
        for site, state, peers in zip(sites, states, heard, strict=True)
    ]


def _agreement(objective: float, objective_under_peer: float) -> float:
    """The coefficient beta: 1 where a peer explains this site's points as well as the site itself does."""
    if not objective_under_peer > 0:
        return 1.0
    return float(np.clip(objective / objective_under_peer, _LEAST_AGREEMENT, 1))


def _pull_of(partitions: Sequence[NDArray], strengths: NDArray, with_squares: bool) -> Pull:
    stacked = np.array(partitions)
    factors = strengths.astype(stacked.dtype)
    squares = np.tensordot(factors, stacked**2, 1) if with_squares else None
    return Pull(strengths.sum(), np.tensordot(factors, stacked, 1), squares)


def _without(everyone: State, site: State) -> State:
    """The consensus of all sites but one."""
    mass = np.maximum(everyone.mass - site.mass, _LEAST_PEER_MASS * everyone.mass)
    all_moments = everyone.mass[:, None] * everyone.prototypes.centres
    site_moments = (everyone.mass - mass)[:, None] * site.prototypes.centres
    centres = (all_moments - site_moments) / mass[:, None]
    return State(replace(everyone.prototypes, centres=centres), mass)


def _reclustered(state: State, peers: list[State]) -> NDArray:
    """The centres that all sites' prototypes give when clustered from this site's."""
    fuzzifier = state.prototypes.mean_fuzzifier
    start = Prototypes(state.prototypes.centres, (fuzzifier, fuzzifier), state.prototypes.feature_weights)
    fitted, _ = iterate(published_points([state, *peers]), start, Options(max_steps=_RECLUSTERING_STEPS))
    return fitted.prototypes.centres


def _site_rule(state: State, taken: Exchange) -> Rule:
    """Under a pull, a site's memberships are a mean of its own and its peers'."""
    if taken.pull is None:
        return state.prototypes
    peers = [peer.prototypes for peer in taken.peers]
    shares = np.array([1, *taken.strengths])
    return Blend((state.prototypes, *peers), shares / shares.sum())


def _aligned(sites: Sequence[Points], local_fits: Sequence[Prototypes]) -> list[Prototypes]:
    """Each band site's clusters, in the order in which they overlap the first site's most."""
    from scipy.optimize import linear_sum_assignment

    leader = local_fits[0].memberships(sites[0]) * sites[0].weights
    aligned = []
    for site, prototypes in zip(sites, local_fits, strict=True):
        overlaps = leader @ prototypes.memberships(site).T
        _, order = linear_sum_assignment(overlaps, maximize=True)
        aligned.append(replace(prototypes, centres=prototypes.centres[order]))
    return aligned


def _where_present(partitions: Sequence[NDArray], presences: NDArray) -> list[NDArray]:
    of_all = np.einsum("sp,scp->cp", say_where_seen(presences, np.ones(len(presences))), partitions)
    shares = presences.clip(0, 1)
    return [share * own + (1 - share) * of_all for own, share in zip(partitions, shares, strict=True)]


def _partition(site: Points, prototypes: Prototypes, pull: Pull | None = None) -> NDArray:
    """(cluster, padded point) memberships."""
    _, bounds = prototypes.sweep(site, want_sums=False, want_bounds=True, pull=pull)
    return midpoint(bounds)


def _objective_of(partition: NDArray, site: Points, template: Prototypes) -> float:
    """The objective of a peer's partition, with the prototypes that it gives at this site."""
    weights = partition[:, : site.count] ** template.mean_fuzzifier * site.weights
    squares = site.values**2 @ weights.sum(0)
    explained = ((weights @ site.values.T) ** 2 / weights.sum(1)[:, None]).sum(0)
    return float((squares - explained) @ template.feature_weights)
