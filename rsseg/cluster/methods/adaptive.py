"""The default method. Interval type-2 multi-kernel c-means proposes partitions; a mixture with a covariance for each
class refines them, and the likeliest wins. Sites then adapt it, anchored to each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsseg.cluster.engine import Prototypes, iterate
from rsseg.cluster.gaussians import Gaussians
from rsseg.cluster.kernels import Views
from rsseg.cluster.methods.base import FitResult, convergence
from rsseg.cluster.methods.cmeans import EmbeddedSites, fit_cmeans
from rsseg.cluster.mixture import Mixture, MixtureData, adapt_sites, covariance_floor, estimate, posterior
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Blend, Rule
from rsseg.cluster.starts import spread_seeds
from rsseg.core.workers import Workers

if TYPE_CHECKING:
    from rsseg.cluster.settings import Settings

_TRIALS, _TRIAL_POINTS = 8, 6000
_CMEANS_STEPS, _TRIAL_STEPS, _FINAL_STEPS = 10, 15, 60
_SWAPS, _SWAP_STEPS, _SWAP_TOLERANCE, _LEAST_GAIN = 12, 30, 5e-3, 2e-3
_LOOSER = 5
"""The mixture creeps on long after its map has settled, so it stops at this many times the tolerance."""


class _Trial(NamedTuple):
    log_likelihood: float
    classes: Gaussians
    start: Prototypes


def fit_adaptive(
    sites: Sequence[Points], groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> FitResult:
    if len(groups) > 1:
        return _fit_band_sites(sites[0], groups, clusters, settings, rng)
    (views,) = groups
    everything, first = Points.pooled(sites).normalised(), views.spectrum.start
    last = first + len(views.spectrum) + len(views.texture)
    points = everything.rows(first, last)
    floor = covariance_floor(points, len(views.texture))

    whole = MixtureData.of(points, floor)

    # The same points for every seed, so that the seed changes little.
    chosen = np.sort(
        np.random.default_rng(0).permutation(np.flatnonzero(points.weights))[: max(_TRIAL_POINTS, 100 * clusters)]
    )
    few = everything.take(chosen).normalised()
    part = MixtureData(
        few.rows(first, last), floor, np.pad(whole.rest[chosen], (0, len(few.padded_weights) - few.count))
    )
    space = EmbeddedSites([few], views, settings, rng)
    best = max(
        settings.workers.map(partial(_trial, part, space, clusters), rng.spawn(_TRIALS)),
        key=lambda one: one.log_likelihood,
    )
    tolerance = _LOOSER * settings.tolerance
    shared, movements = whole.refined(
        _after_swaps(part, best.classes), min(_FINAL_STEPS, settings.max_steps), tolerance
    )

    def rule(classes: Gaussians) -> Mixture:
        return Mixture(replace(classes, temperatures=settings.temperatures), floor, first)

    record: dict[str, Any] = {
        "convergence": convergence(movements, tolerance),
        "kernel_weights": space.weights_by_kernel(best.start),
    }
    if len(sites) == 1:
        return FitResult(rule(shared), [], record)
    by_site, strengths = adapt_sites([site.rows(first, last) for site in sites], shared, floor, settings.collaboration)
    return FitResult(rule(shared), list(map(rule, by_site)), record | {"strengths": strengths})


def _trial(problem: MixtureData, space: EmbeddedSites, clusters: int, rng: np.random.Generator) -> _Trial:
    (embedded,), options = space.sites, replace(space.options, max_steps=_CMEANS_STEPS, workers=Workers())
    start = iterate(embedded, replace(space.template, centres=spread_seeds(embedded, clusters, rng)), options)[
        0
    ].prototypes
    classes = estimate(problem.points, Points.of(start.memberships(embedded)).padded_values, problem.floor)
    classes = problem.refined(classes, _TRIAL_STEPS)[0]
    return _Trial(problem.log_likelihood(classes), classes, start)


def _after_swaps(problem: MixtureData, classes: Gaussians) -> Gaussians:
    """Try dropping a class that is little missed and splitting another, so that unlike starts end alike."""
    classes = problem.refined(classes, _TRIAL_STEPS)[0]
    log_likelihood, waiting = problem.log_likelihood(classes), _swaps(problem.points, classes)
    for _ in range(_SWAPS):
        if not waiting:
            break
        swapped = problem.refined(waiting.pop(0), _SWAP_STEPS, _SWAP_TOLERANCE)[0]
        if (gain := problem.log_likelihood(swapped) - log_likelihood) > _LEAST_GAIN:
            classes, log_likelihood, waiting = swapped, log_likelihood + gain, _swaps(problem.points, swapped)
    return classes


def _swaps(points: Points, classes: Gaussians) -> list[Gaussians]:
    """The most promising first."""
    if len(classes.means) < 3:
        return []
    scores = classes.scores(points)[0]
    second, first = np.partition(scores, -2, axis=0)[-2:]
    missed = np.bincount(scores.argmax(0), (first - second) * points.padded_weights, len(scores))
    variances, axes = np.linalg.eigh(classes.covariances)
    drop_ranks, split_ranks = (
        missed.argsort().argsort(),
        (-classes.priors * np.sqrt(variances[:, -1])).argsort().argsort(),
    )
    pairs = np.transpose(
        np.unravel_index(np.argsort(drop_ranks[:, None] + split_ranks, None, "stable"), (len(scores),) * 2)
    )
    swaps = []
    for dropped, split in pairs[pairs[:, 0] != pairs[:, 1]][:_SWAPS]:
        means, covariances, priors = classes.means.copy(), classes.covariances.copy(), classes.priors.copy()
        step = 0.8 * np.sqrt(variances[split, -1]) * axes[split, :, -1]
        means[[dropped, split]] = means[split] + step, means[split] - step
        covariances[[dropped, split]], priors[[dropped, split]] = (
            covariances[split] - np.outer(step, step),
            priors[split] / 2,
        )
        swaps.append(Gaussians(means, covariances, priors))
    return swaps


def _fit_band_sites(
    points: Points, groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> FitResult:
    """Collaboration in c-means sets the sites' shares. Then each refines their mean partition in its own features."""
    start = fit_cmeans([points], groups, clusters, settings, rng)
    assert isinstance(start.shared, Blend)
    points, shares = points.normalised(), start.shared.shares.astype(points.values.dtype)
    sites = [points.rows(views.spectrum.start, views.texture.stop) for views in groups]
    floors = [covariance_floor(site, len(views.texture)) for site, views in zip(sites, groups, strict=True)]

    def refined(rule: Rule) -> tuple[float, list[Gaussians]]:
        memberships = Points.of(rule.memberships(points)).padded_values
        for _ in range(_TRIAL_STEPS):
            classes = [estimate(site, memberships, floor) for site, floor in zip(sites, floors, strict=True)]
            partitions, scores = zip(*map(posterior, classes, sites), strict=True)
            memberships = np.tensordot(shares, partitions, 1)
        return float(np.tensordot(shares, scores, 1).max(0) @ points.padded_weights), classes

    # A class that only one site can see, such as water in the infrared, is lost in the mean; so each proposes too.
    alone = [fit_adaptive([points], [views], clusters, settings, rng).shared for views in groups]
    _, classes = max(map(refined, [start.shared, *alone]), key=lambda pair: pair[0])
    rules = [
        Mixture(replace(own, temperatures=settings.temperatures), floor, views.spectrum.start)
        for own, floor, views in zip(classes, floors, groups, strict=True)
    ]
    return FitResult(
        Blend(tuple(rules), shares), [], {key: value for key, value in start.record.items() if key != "objective"}
    )
