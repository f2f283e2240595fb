"""Sites that hold different points (scenes or regions) and exchange only their prototypes and masses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Anchor, Options, Prototypes, Pull, State, iterate, movement, update
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Blend, Rule, midpoint
from rsseg.cluster.starts import best_start, plain, weighted_centres

Coupling = Literal["partition", "prototype", "reclustered"]

STEPS_A_ROUND = 3
MAX_PEERS = 8
"""With more, a site hears one summary of all the others, which keeps the cost linear in the sites."""
_OVERCLUSTERING = 3


class Exchange(NamedTuple):
    """What one site takes from the others in a round."""

    peers: list[State]
    strengths: NDArray
    anchor: Anchor | None
    pull: Pull | None


@dataclass(frozen=True)
class Collaboration:
    states: list[State]
    rules: list[Rule]
    strengths: NDArray
    """(site, site): how strongly each column's site pulls on each row's."""
    movements: list[float]


def overclustered(
    sites: Sequence[Points], kind: Prototypes, count: int, options: Options, rng: np.random.Generator
) -> Points:
    """The local phase: every site's prototypes, several for each cluster wanted, from which all start."""
    parts = [best_start(site, kind, min(_OVERCLUSTERING * count, site.count), options, rng, 1) for site in sites]
    return Points.pooled([weighted_centres(site, part) for site, part in zip(sites, parts, strict=True)])


def collaborate(
    sites: Sequence[Points], starts: Sequence[Prototypes], coupling: Coupling, collaboration: float, options: Options
) -> Collaboration:
    """Rounds are synchronous, so the order of the sites does not matter."""
    sites = [site.normalised() for site in sites]
    states = [State(start, start.sweep(site)[0].mass) for site, start in zip(sites, starts, strict=True)]
    movements: list[float] = []
    while True:
        heard = peers_of(states, can_summarise=coupling != "reclustered")
        exchanges = [exchange(*each, coupling, collaboration) for each in zip(sites, states, heard, strict=True)]
        if movements and (movements[-1] <= options.tolerance or len(movements) * STEPS_A_ROUND >= options.max_steps):
            break
        published = list(states)
        for index, (site, taken) in enumerate(zip(sites, exchanges, strict=True)):
            for _ in range(STEPS_A_ROUND):
                states[index] = update(site, states[index], options, taken.pull, taken.anchor)
        changes = zip(sites, published, states, strict=True)
        movements.append(max(movement(s, old.prototypes.centres, new.prototypes.centres) for s, old, new in changes))

    strengths = np.zeros((len(sites), len(sites)))
    for index, taken in enumerate(exchanges):
        others = np.arange(len(sites)) != index
        strengths[index, others] = taken.strengths * len(taken.peers) / others.sum()
    rules = [_site_rule(state, taken) for state, taken in zip(states, exchanges, strict=True)]
    return Collaboration(states, rules, strengths, movements)


def peers_of(states: Sequence[State], can_summarise: bool = True) -> list[list[State]]:
    if len(states) - 1 <= MAX_PEERS:
        return [[other for other in states if other is not state] for state in states]
    if not can_summarise:
        centres, mass = published_points(states).values.T, np.hstack([state.mass for state in states])
        return [[State(replace(state.prototypes, centres=centres), mass)] for state in states]
    whole = consensus(states)
    whole_moments = whole.mass[:, None] * whole.prototypes.centres
    summaries = []
    for state in states:
        # The floor keeps a cluster that only this site holds from dividing by zero.
        mass = np.maximum(whole.mass - state.mass, 1e-6 * whole.mass)
        own_moments = (whole.mass - mass)[:, None] * state.prototypes.centres
        summaries.append(
            [State(replace(whole.prototypes, centres=(whole_moments - own_moments) / mass[:, None]), mass)]
        )
    return summaries


def consensus(states: Sequence[State], strengths: NDArray | None = None) -> State:
    """The sites' aligned prototypes, averaged by mass, so that a site which lacks a class has no say in it."""
    mass = np.array([state.mass for state in states]) * (1 if strengths is None else strengths[:, None])
    centres = np.einsum("sc,scf->cf", mass / mass.sum(0), [state.prototypes.centres for state in states])
    feature_weights = np.mean([np.sqrt(state.prototypes.feature_weights) for state in states], axis=0) ** 2
    return State(replace(states[0].prototypes, centres=centres, feature_weights=feature_weights), mass.sum(0))


def published_points(states: Sequence[State]) -> Points:
    return Points.of(np.vstack([s.prototypes.centres for s in states]).T, np.hstack([s.mass for s in states]))


def exchange(site: Points, state: State, peers: list[State], coupling: Coupling, collaboration: float) -> Exchange:
    own = state.prototypes.objective(site)
    views = [peer.prototypes.sweep(site, want_bounds=coupling == "partition") for peer in peers]
    agreements = np.array([agreement(own, sums.objective[0]) for sums, _ in views])
    strengths = collaboration * agreements / len(peers)
    if not strengths.any():
        return Exchange(peers, strengths, None, None)
    if coupling == "reclustered":
        everyone, kind = published_points([state, *peers]), plain(0, sum(state.prototypes.fuzzifier) / 2)
        start = replace(kind, centres=state.prototypes.centres, feature_weights=state.prototypes.feature_weights)
        targets = iterate(everyone, start, Options(max_steps=20))[0].prototypes.centres
    else:
        targets = consensus(peers, strengths).prototypes.centres
    pull = pull_of([midpoint(bounds) for _, bounds in views], strengths, True) if coupling == "partition" else None
    return Exchange(peers, strengths, Anchor(targets, strengths.sum() / len(targets)), pull)


def agreement(own_objective: float, objective_under_peer: float) -> float:
    """The coefficient beta. A site whose points all sit on prototypes still listens a little."""
    return float(np.clip(own_objective / objective_under_peer, 1e-3, 1)) if objective_under_peer > 0 else 1.0


def pull_of(partitions: Sequence[NDArray], strengths: NDArray, with_squares: bool) -> Pull:
    stacked = np.array(partitions)
    shares = strengths.astype(stacked.dtype)
    squares = np.tensordot(shares, stacked**2, 1) if with_squares else None
    return Pull(strengths.sum(), np.tensordot(shares, stacked, 1), squares)


def _site_rule(state: State, taken: Exchange) -> Rule:
    if taken.pull is None:
        return state.prototypes
    shares = np.array([1, *taken.strengths])
    return Blend((state.prototypes, *(peer.prototypes for peer in taken.peers)), shares / shares.sum())
