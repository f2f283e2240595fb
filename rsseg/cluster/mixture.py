"""Refining a partition with a covariance and a prior for each class, at one site or at several together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.collaboration import MAX_PEERS
from rsseg.cluster.engine import movement
from rsseg.cluster.gaussians import Gaussians, interval_softmax, moments
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Rule

POOLING = 0.25
"""How far each class's covariance is drawn towards the mean of all."""
NOISE_SHARE, RIDGE = 0.3, 0.015
_SITE_ROUNDS = 5
_LEAST_PRIOR = 1e-4


@dataclass(frozen=True)
class Mixture(Rule):
    """Gaussians over the features from `first_row` on, with the covariance that no class may go below."""

    classes: Gaussians
    floor: NDArray
    first_row: int = 0

    def own(self, points: Points) -> Points:
        return points.rows(self.first_row, self.first_row + len(self.floor))

    def bounds(self, points: Points) -> NDArray:
        return self.classes.bounds(self.own(points))

    def anchored(self, points: Points, collaboration: float) -> Rule:
        site, classes = self.own(points).normalised(), self.classes
        for _ in range(_SITE_ROUNDS):
            local = estimate(site, posterior(classes, site)[0], self.floor)
            classes = _drawn_towards(local, self.classes, collaboration)
        return replace(self, classes=classes)


def covariance_floor(points: Points) -> NDArray:
    """Part of how neighbours on the same cover differ, so that no class forms around noise; and a little besides."""
    ridge = (RIDGE * points.variances.mean() + 1e-12) * np.eye(len(points.values))
    if not len(points.links.firsts):
        return ridge
    gaps = points.link_gaps().astype(float)
    squares = (gaps**2).sum(0)
    weights = 1 / (1 + squares / (np.median(squares) + 1e-12))
    return ridge + NOISE_SHARE * (gaps * weights) @ gaps.T / (2 * weights.sum())


def posterior(classes: Gaussians, points: Points) -> tuple[NDArray, NDArray]:
    """(cluster, padded point) memberships, and the log densities that they come from."""
    scores = classes.scores(points)[0]
    return interval_softmax(scores, (1.0,))[0], scores


def estimate(points: Points, memberships: NDArray, floor: NDArray) -> Gaussians:
    """For points whose weights sum to 1."""
    raw = Gaussians.of_moments(moments(points, memberships * points.padded_weights), floor)
    covariances = (1 - POOLING) * raw.covariances + POOLING * np.tensordot(raw.priors, raw.covariances, 1)
    return Gaussians(raw.means, covariances, raw.priors)


def refine(
    points: Points, memberships: NDArray, floor: NDArray, steps: int, tolerance: float = 0
) -> tuple[Gaussians, list[float]]:
    """Also returns each step's movement."""
    classes, movements = estimate(points, memberships, floor), list[float]()
    while len(movements) < steps and (not movements or movements[-1] > tolerance):
        before, classes = classes, estimate(points, posterior(classes, points)[0], floor)
        movements.append(movement(points, before.means, classes.means))
    return classes, movements


def adapt_sites(
    sites: Sequence[Points], shared: Gaussians, floor: NDArray, collaboration: float
) -> tuple[list[Gaussians], NDArray]:
    """Each site's own classes, anchored to its peers' means and covariances; and the (site, site) strengths."""
    sites, current = [site.normalised() for site in sites], [shared] * len(sites)
    strengths = collaboration * (1 - np.eye(len(sites))) / (len(sites) - 1)
    agreements = np.ones_like(strengths)
    for round_number in range(_SITE_ROUNDS):
        local = [estimate(site, posterior(own, site)[0], floor) for site, own in zip(sites, current, strict=True)]
        if round_number == 1:
            agreements = np.array(
                [_agreements(site, own, current, shared) for site, own in zip(sites, current, strict=True)]
            )
        pulls = strengths * agreements
        # Every site weighs in by its mass, so one that lacks a class has no say in it; `shared` holds a class that all peers lack.
        mass = np.array([own.priors for own in local])
        heard = np.einsum("pq,qc->pc", pulls, mass)[..., None] + 1e-3 * pulls.sum(1)[:, None, None] + 1e-12

        def target(
            stack: NDArray, usual: NDArray, mass: NDArray = mass, heard: NDArray = heard, pulls: NDArray = pulls
        ) -> NDArray:
            offsets = (stack - usual).reshape(*mass.shape, -1) * mass[..., None]
            return usual + (np.tensordot(pulls, offsets, 1) / heard).reshape(stack.shape)

        means = target(np.array([own.means for own in local]), shared.means)
        covariances = target(np.array([own.covariances for own in local]), shared.covariances)
        targets = [Gaussians(*peers, shared.priors) for peers in zip(means, covariances, strict=True)]
        current = list(map(_drawn_towards, local, targets, pulls.sum(1)))
    return current, strengths * agreements


def _drawn_towards(local: Gaussians, target: Gaussians, strength: float) -> Gaussians:
    """The anchor. Priors stay local, so a class that a site lacks fades there instead of taking another's ground."""
    share = (local.priors / (local.priors + strength / len(local.priors)))[:, None]
    means = share * local.means + (1 - share) * target.means
    covariances = share[..., None] * local.covariances + (1 - share[..., None]) * target.covariances
    return replace(target, means=means, covariances=covariances, priors=local.priors + _LEAST_PRIOR)


def _agreements(site: Points, own: Gaussians, everyone: Sequence[Gaussians], shared: Gaussians) -> NDArray:
    """Beta for mixtures: the ratio of the variances that the two mean log densities imply."""
    peers = everyone if len(everyone) - 1 <= MAX_PEERS else [shared]
    fits = np.array(
        [replace(peer, priors=own.priors).scores(site)[0].max(0) @ site.padded_weights for peer in (own, *peers)]
    )
    return np.broadcast_to(np.exp(2 * (fits[1:] - fits[0]) / len(site.values)).clip(1e-3, 1), len(everyone))
