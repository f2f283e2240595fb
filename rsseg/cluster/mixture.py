"""Refining a partition with a covariance and a prior for each class, at one site or at several together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.collaboration import MAX_PEERS
from rsseg.cluster.engine import movement
from rsseg.cluster.gaussians import Gaussians, interval_softmax, moments
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Anchoring, Rule

_NOISE_SHARE, _RIDGE, _TEXTURE_RIDGE = 0.25, 0.02, 0.15
_AMID_ITS_LIKE = 2
"""The mean squared distance from its neighbours, over the usual one."""
_BACKGROUND_PRIOR, _BACKGROUND_WIDTH = 0.05, 6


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

    def anchored(self, points: Points, anchoring: Anchoring) -> Rule:
        site, classes = self.own(points).normalised(), self.classes
        for _ in range(anchoring.rounds):
            local = estimate(site, posterior(classes, site)[0], self.floor, anchoring.prior_power)
            classes = _drawn_towards(local, self.classes, anchoring.strength, anchoring.local_prior)
        return replace(self, classes=classes)


def covariance_floor(points: Points, textures: int) -> NDArray:
    """Part of how neighbours on the same cover differ, so that no class forms around noise; and a little besides.

    The last `textures` features get more, or ground of one colour would be parted by its roughness alone.
    """
    is_texture = np.arange(len(points.values))[::-1] < textures
    ridge = np.diag(_RIDGE * points.variances.mean() + _TEXTURE_RIDGE * points.variances * is_texture + 1e-12)
    if not len(points.links.firsts):
        return ridge
    gaps = points.link_gaps().astype(float)
    squares = (gaps**2).sum(0)
    weights = 1 / (1 + squares / (np.median(squares) + 1e-12))
    return ridge + _NOISE_SHARE * (gaps * weights) @ gaps.T / (2 * weights.sum())


def posterior(classes: Gaussians, points: Points) -> tuple[NDArray, NDArray]:
    """(cluster, padded point) memberships, and the log densities that they come from."""
    scores = classes.scores(points)[0]
    return interval_softmax(scores, (1.0,))[0], scores


def background(points: Points, floor: NDArray) -> NDArray:
    """(padded point,): the log density of a broad class for whatever fits no other, such as mixed granules.

    A point amid neighbours like itself is real cover, however rare, so for it that class is closed.
    """
    whole = Gaussians.of_moments(moments(points, points.padded_weights[None]), floor)
    broad = Gaussians(whole.means, _BACKGROUND_WIDTH * whole.covariances, np.array([_BACKGROUND_PRIOR]))
    scores = broad.scores(points)[0][0]
    if len(points.links.firsts):
        means = points.links.mean(np.vstack([points.values, (points.values**2).sum(0)]))
        gaps = means[-1] + (points.values * (points.values - 2 * means[:-1])).sum(0)
        scores[: points.count][gaps <= _AMID_ITS_LIKE * np.median(gaps)] = -np.inf
    return scores


def estimate(
    points: Points, memberships: NDArray, floor: NDArray, prior_power: float = Anchoring.prior_power
) -> Gaussians:
    """For points whose weights sum to 1."""
    raw = Gaussians.of_moments(moments(points, memberships * points.padded_weights), floor)
    return Gaussians(raw.means, raw.covariances, raw.priors**prior_power / (raw.priors**prior_power).sum())


class MixtureData(NamedTuple):
    """Points whose weights sum to 1, with their covariance floor and `background`."""

    points: Points
    floor: NDArray
    rest: NDArray

    @classmethod
    def of(cls, points: Points, floor: NDArray) -> "MixtureData":
        return cls(points, floor, background(points, floor))

    def refined(self, classes: Gaussians, steps: int, tolerance: float = 0) -> tuple[Gaussians, list[float]]:
        """Also returns each step's movement."""
        movements: list[float] = []
        while len(movements) < steps and (not movements or movements[-1] > tolerance):
            memberships = interval_softmax(np.vstack([classes.scores(self.points)[0], self.rest]), (1.0,))[0, :-1]
            before, classes = classes, estimate(self.points, memberships, self.floor)
            movements.append(movement(self.points, before.means, classes.means))
        return classes, movements

    def log_likelihood(self, classes: Gaussians) -> float:
        """The mean log density under each point's best class, which favours classes that barely overlap."""
        return float(np.maximum(classes.scores(self.points)[0].max(0), self.rest) @ self.points.padded_weights)


def adapt_sites(
    sites: Sequence[Points], shared: Gaussians, floor: NDArray, collaboration: float
) -> tuple[list[Gaussians], NDArray]:
    """Each site's own classes, anchored to its peers' means and covariances; and the (site, site) strengths."""
    sites, current = [site.normalised() for site in sites], [shared] * len(sites)
    strengths = collaboration * (1 - np.eye(len(sites))) / (len(sites) - 1)
    agreements = np.ones_like(strengths)
    for round_number in range(Anchoring.rounds):
        local = [estimate(site, posterior(own, site)[0], floor) for site, own in zip(sites, current, strict=True)]
        if round_number == 1:
            agreements = np.array(
                [_agreements(site, own, current, shared) for site, own in zip(sites, current, strict=True)]
            )
        pulls = strengths * agreements
        # Peers weigh in by their mass in each class; `shared` holds a class that they all lack.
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


def _drawn_towards(
    local: Gaussians, target: Gaussians, strength: float, local_prior: float = Anchoring.local_prior
) -> Gaussians:
    """The anchor: a class that a site lacks stays where the peers have it, instead of taking another's ground."""
    share = (local.priors / (local.priors + strength / len(local.priors)))[:, None]
    means = share * local.means + (1 - share) * target.means
    covariances = share[..., None] * local.covariances + (1 - share[..., None]) * target.covariances
    return replace(
        target,
        means=means,
        covariances=covariances,
        priors=target.priors + local_prior * (local.priors - target.priors),
    )


def _agreements(site: Points, own: Gaussians, everyone: Sequence[Gaussians], shared: Gaussians) -> NDArray:
    """Beta for mixtures: the ratio of the variances that the two mean log densities imply."""
    peers = everyone if len(everyone) - 1 <= MAX_PEERS else [shared]
    fits = np.array(
        [replace(peer, priors=own.priors).scores(site)[0].max(0) @ site.padded_weights for peer in (own, *peers)]
    )
    return np.broadcast_to(np.exp(2 * (fits[1:] - fits[0]) / len(site.values)).clip(1e-3, 1), len(everyone))
