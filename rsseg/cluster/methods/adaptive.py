"""The default method without samples: interval type-2 multi-kernel c-means, whose clusters then take on shapes.

1. C-means among the kernels splits the widest clusters until there are enough.
2. Each cluster gains a covariance and a prior, and these, the prototypes and the kernels' weights are fitted together
   to the middle of the interval memberships of `mixture.py`.
3. A cluster that wins no ground starts again, and a rare cover may take the cluster that is least missed.
4. Scenes or regions adapt the rule, anchored to each other.

Nothing is drawn at random, so the seed does not change the map.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.engine import Prototypes, movement, prototypes_of
from rsseg.cluster.gaussians import interval_softmax
from rsseg.cluster.kernels import Views
from rsseg.cluster.methods.base import FitResult, convergence
from rsseg.cluster.methods.cmeans import EmbeddedSites, fit_cmeans
from rsseg.cluster.methods.rare_covers import cheapest_merge, rare_cover
from rsseg.cluster.mixture import KernelTerm, Mixture, adapt_sites, estimate
from rsseg.cluster.points import Points, noise_covariance
from rsseg.cluster.rules import Blend, Rule
from rsseg.cluster.starts import POINTS_A_CLUSTER, split_start

if TYPE_CHECKING:
    from rsseg.cluster.settings import Settings

_START_POINTS = 20_000
"""As many as a lone scene's sample holds: with fewer, a trifle changes which are taken, and so the map."""
_SPLIT_FUZZIFIER = 1.1
"""Nearly hard, as shapes that start from a vague partition stay vague."""
_STEPS = 100
_REPAIR_STEPS = 10
_LOOSER = 3
"""The shapes creep on long after the map has settled, so they stop at this many times the tolerance."""

_FEW_CLUSTERS = 4
"""So few clusters are whole covers, of very unlike shapes and sizes, and their Gaussians decide alone. More are pieces
of covers, and the kernels, which see a granule's surroundings, gain a say..."""
_CLUSTERS_A_SAY = 6
"""...that is as great as in plain c-means with this many more, and at most twice that."""

_NOISE_SHARE = 0.25
"""No covariance is less than this share of that between neighbours, so that no cluster forms around noise..."""
_RIDGE = 0.1
"""...plus this share of the mean variance..."""
_TEXTURE_RIDGE = 0.15
"""...and of a texture's own, or ground of one colour would be parted by its roughness alone."""
_FLOOR_CLUSTERS = 5
"""Those hold for this many clusters. With more, each is smaller, and the floor falls in proportion."""

_FINE_CLUSTERS = 48
_FINE_POINTS = 6000
"""Rare covers are sought among so many clusters, found from so many points."""
_CLUSTERS_A_RARE_COVER = 6
"""At most one cluster in so many goes to a rare cover."""
_LEAST_WON = 0.01
"""A cluster is idle if it wins less than this share of an even share."""
_RESTARTS = 5
"""How often an idle cluster may start again."""


class _Fit(NamedTuple):
    rule: Mixture
    memberships: NDArray
    """(cluster, padded point)"""
    movements: list[float]


def fit_adaptive(
    sites: Sequence[Points], groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> FitResult:
    if len(groups) > 1:
        return _fit_band_sites(sites[0], groups, clusters, settings)
    problem = _Problem.of(Points.pooled(sites), groups[0], clusters, settings)
    start = np.eye(clusters, dtype=problem.own.values.dtype)[:, problem.partition(clusters, _START_POINTS)]
    fit = problem.refined(Points.of(start).padded_values, _STEPS)
    fit = _with_rare_covers(problem, fit)
    fit = _without_idle_clusters(problem, fit)

    record: dict[str, Any] = {
        "convergence": convergence(fit.movements, _LOOSER * settings.tolerance),
        "kernel_weights": problem.space.weights_by_kernel(problem.prototypes(fit.memberships)),
    }
    if len(sites) == 1:
        return FitResult(fit.rule, [], record)
    by_site, strengths = adapt_sites(sites, fit.rule, settings.collaboration)
    return FitResult(fit.rule, by_site, record | {"strengths": strengths})


@dataclass(frozen=True)
class _Problem:
    """The points of one fit, with weights that sum to 1."""

    own: Points
    """In the granules' own spectra and textures, which the Gaussians cover."""
    first_row: int
    floor: NDArray
    space: EmbeddedSites
    power: float
    settings: Settings

    @classmethod
    def of(cls, points: Points, views: Views, clusters: int, settings: Settings) -> _Problem:
        points = points.normalised()
        textures = len(views.rows_of("texture"))
        own = points.rows(views.spectrum.start, views.spectrum.stop + textures)
        say = np.clip((clusters - _FEW_CLUSTERS) / _CLUSTERS_A_SAY, 0, 2)
        return cls(
            own=own,
            first_row=views.spectrum.start,
            floor=_covariance_floor(own, textures) * min(_FLOOR_CLUSTERS / clusters, 1),
            space=EmbeddedSites([points], views, settings, np.random.default_rng(0)),
            power=float(say / (settings.mean_fuzzifier - 1)),
            settings=settings,
        )

    @property
    def embedded(self) -> Points:
        return self.space.sites[0]

    def partition(self, count: int, points: int) -> NDArray[np.intp]:
        """Each point's cluster, by c-means among the kernels on about so many `points`."""
        sample = self.embedded.thinned(max(points, POINTS_A_CLUSTER * count))
        template = replace(self.space.template, fuzzifier=(_SPLIT_FUZZIFIER, _SPLIT_FUZZIFIER))
        return split_start(sample, template, count, self.space.options).memberships(self.embedded).argmax(0)

    def prototypes(self, memberships: NDArray) -> Prototypes:
        return prototypes_of(self.embedded, memberships, self.space.template, self.space.options.blocks)

    def rule(self, memberships: NDArray) -> Mixture:
        classes = replace(estimate(self.own, memberships, self.floor), temperatures=self.settings.temperatures)
        assert self.space.embedding
        term = KernelTerm(self.space.embedding, self.prototypes(memberships), self.power) if self.power else None
        return Mixture(classes, self.floor, self.first_row, term)

    def scores(self, rule: Mixture) -> NDArray:
        scores, _ = rule.classes.scores(self.own)
        return scores + rule.kernel_term.scores(self.embedded) if rule.kernel_term else scores

    def refined(self, memberships: NDArray, steps: int) -> _Fit:
        """Alternate between the rule and the middle of its interval memberships."""
        movements: list[float] = []
        rule = self.rule(memberships)
        for _ in range(min(steps, self.settings.max_steps)):
            memberships = interval_softmax(self.scores(rule), self.settings.temperatures).mean(0)
            before = rule.classes.means
            rule = self.rule(memberships)
            movements.append(movement(self.own, before, rule.classes.means))
            if not movements[-1] > _LOOSER * self.settings.tolerance:
                break
        return _Fit(rule, memberships, movements)

    def repaired(self, fit: _Fit, dropped: int, heir: int, members: NDArray[np.bool_]) -> _Fit:
        """The fit after the cluster `dropped` has left its points to `heir`, and started again on `members`."""
        memberships = fit.memberships.copy()
        memberships[heir] += memberships[dropped]
        memberships[dropped] = 0
        memberships[:, np.flatnonzero(members)] = np.eye(len(memberships))[:, [dropped]]
        repaired = self.refined(memberships, _REPAIR_STEPS)
        return repaired._replace(movements=fit.movements + repaired.movements)


def _covariance_floor(points: Points, textures: int) -> NDArray:
    """The last `textures` features are textures."""
    is_texture = np.arange(len(points.values))[::-1] < textures
    ridge = np.diag(_RIDGE * points.variances.mean() + _TEXTURE_RIDGE * points.variances * is_texture + 1e-12)
    return ridge + _NOISE_SHARE * noise_covariance(points.link_gaps()) if len(points.links.firsts) else ridge


def _with_rare_covers(problem: _Problem, fit: _Fit) -> _Fit:
    places = len(fit.memberships) // _CLUSTERS_A_RARE_COVER
    if not places:
        return fit
    fine = problem.partition(_FINE_CLUSTERS, _FINE_POINTS)
    for _ in range(places):
        members = rare_cover(problem.own, fit.memberships, fine, problem.floor)
        if members is None:
            break
        fit = problem.repaired(fit, *cheapest_merge(fit.rule.classes), members)
    return fit


def _without_idle_clusters(problem: _Problem, fit: _Fit) -> _Fit:
    """An idle cluster takes one half of the widest."""
    own = problem.own
    count = len(fit.memberships)
    for _ in range(_RESTARTS):
        memberships = fit.memberships[:, : own.count]
        winners = (memberships + own.links.mean(memberships)).argmax(0)
        won = np.bincount(winners, own.weights, count)
        idle = int(won.argmin())
        if won[idle] >= _LEAST_WON / count:
            break
        classes = fit.rule.classes
        variances, axes = np.linalg.eigh(classes.covariances - problem.floor)
        widest = int((won * variances[:, -1]).argmax())
        is_beyond = axes[widest, :, -1] @ (own.values - classes.means[widest, :, None]) > 0
        fit = problem.repaired(fit, idle, widest, (winners == widest) & is_beyond)
    return fit


def _fit_band_sites(points: Points, groups: Sequence[Views], clusters: int, settings: Settings) -> FitResult:
    """Collaboration in c-means sets the sites' shares. Then each refines their mean partition in its own features."""
    rng = np.random.default_rng(0)
    start = fit_cmeans([points], groups, clusters, settings, rng)
    assert isinstance(start.shared, Blend)
    shares = start.shared.shares.astype(points.values.dtype)
    problems = [_Problem.of(points, views, clusters, settings) for views in groups]

    def refined(proposal: Rule) -> tuple[float, Blend]:
        memberships = Points.of(proposal.memberships(points)).padded_values
        for _ in range(_REPAIR_STEPS):
            rules = [problem.rule(memberships) for problem in problems]
            scores = [problem.scores(rule) for problem, rule in zip(problems, rules, strict=True)]
            memberships = np.tensordot(shares, [interval_softmax(own, (1.0,))[0] for own in scores], 1)
        likelihood = np.tensordot(shares, scores, 1).max(0) @ points.padded_weights
        return float(likelihood), Blend(tuple(rules), shares)

    # A class that only one site can see, such as water in the infrared, is lost in the mean; so each proposes too.
    alone = [fit_adaptive([points], [views], clusters, settings, rng).shared for views in groups]
    _, rule = max(map(refined, [start.shared, *alone]), key=lambda pair: pair[0])
    return FitResult(rule, [], {key: value for key, value in start.record.items() if key != "objective"})
