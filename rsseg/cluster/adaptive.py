"""The default method. Interval type-2 multi-kernel c-means proposes partitions; a mixture with a covariance for each
class refines them, and the most likely and most coherent one wins. Sites then adapt it, anchored to each other.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.cmeans import Space, fit_cmeans
from rsseg.cluster.engine import Prototypes, settle
from rsseg.cluster.gaussians import Gaussians
from rsseg.cluster.kernels import Views
from rsseg.cluster.mixture import Mixture, adapt_sites, covariance_floor, estimate, posterior, refine
from rsseg.cluster.outcome import Outcome, convergence
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Blend
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import spread_seeds

TRIALS, TRIAL_POINTS = 8, 2500
CMEANS_STEPS, TRIAL_STEPS, FINAL_STEPS = 10, 15, 40
BLUR_STEPS = 4
COHERENCE = 1.0
WEIGHTING = 0.0
_RUN = 144
"""Trials take points in runs this long, which keeps neighbours together."""
_TOLERANCE = 5


class _Trial(NamedTuple):
    merit: float
    classes: Gaussians
    start: Prototypes


def fit_adaptive(
    sites: Sequence[Points], groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> Outcome:
    if len(groups) > 1:
        return _fit_band_sites(sites[0], groups, clusters, settings, rng)
    (views,) = groups
    sites = [s.with_weights(s.weights**WEIGHTING * s.total_weight / (s.weights**WEIGHTING).sum()) for s in sites]
    everything = Points.pooled(sites).normalised()
    size = len(views.spectrum) + len(views.texture)
    points = everything.rows(0, size)
    floor = covariance_floor(points)

    few = everything.take(_runs(everything.count, max(TRIAL_POINTS, 100 * clusters))).normalised()
    space = Space([few], views, settings, rng)
    best = max(_trials(few.rows(0, size), space, clusters, floor, rng), key=lambda trial: trial.merit)
    tolerance = _TOLERANCE * settings.tolerance
    shared, movements = refine(
        points, posterior(best.classes, points)[0], floor, min(FINAL_STEPS, settings.max_steps), tolerance
    )

    def rule(classes: Gaussians) -> Mixture:
        return Mixture(replace(classes, temperatures=settings.temperatures), floor)

    record: dict[str, Any] = {
        "convergence": convergence(movements, tolerance),
        "kernel_weights": space.weights_by_kernel(best.start),
    }
    if len(sites) == 1:
        return Outcome(rule(shared), [], record)
    by_site, strengths = adapt_sites([site.rows(0, size) for site in sites], shared, floor, settings.collaboration)
    return Outcome(rule(shared), list(map(rule, by_site)), record | {"strengths": strengths})


def _runs(count: int, limit: int) -> NDArray[np.intp]:
    if count <= limit:
        return np.arange(count)
    return (np.linspace(0, count - _RUN, limit // _RUN).astype(int)[:, None] + np.arange(_RUN)).ravel()


def _trials(points: Points, space: Space, clusters: int, floor: NDArray, rng: np.random.Generator) -> list[_Trial]:
    """Every other start sees features blurred over neighbours, which finds classes that are mixtures in themselves."""
    sharp = blurred = space.sites[0]
    for _ in range(BLUR_STEPS):
        blurred = blurred.with_values((blurred.values + blurred.links.mean(blurred.values)) / 2)
    options, trials = replace(space.options, max_steps=CMEANS_STEPS), []
    for number in range(TRIALS):
        seen = blurred if number % 2 else sharp
        start = settle(seen, replace(space.kind, centres=spread_seeds(seen, clusters, rng)), options)[0].prototypes
        classes = refine(points, Points.of(start.memberships(seen)).padded_values, floor, TRIAL_STEPS)[0]
        trials.append(_Trial(merit(classes, points), classes, start))
    return trials


def merit(classes: Gaussians, points: Points) -> float:
    """The mean log density under each point's best class, plus what a point's class tells of its neighbours'."""
    memberships, scores = posterior(classes, points)
    fit = float(scores.max(0) @ points.padded_weights)
    if not len(points.links.firsts):
        return fit
    memberships = memberships[:, : points.count]
    together = ((memberships * points.weights) @ points.links.mean(memberships).T).astype(float) + 1e-9
    together /= together.sum()
    return fit + COHERENCE * float((together * np.log(together / together.sum(0) / together.sum(1)[:, None])).sum())


def _fit_band_sites(
    points: Points, groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> Outcome:
    """The sites collaborate in c-means, and then each refines the mean partition in its own features."""
    start = fit_cmeans([points], groups, clusters, settings, rng)
    assert isinstance(start.shared, Blend)
    points, shares = points.normalised(), start.shared.shares
    sites = [points.rows(views.spectrum.start, views.texture.stop) for views in groups]
    floors = list(map(covariance_floor, sites))
    memberships = Points.of(start.shared.memberships(points)).padded_values
    for _ in range(TRIAL_STEPS):
        classes = [estimate(site, memberships, floor) for site, floor in zip(sites, floors, strict=True)]
        memberships = sum(
            float(share) * posterior(*pair)[0] for share, *pair in zip(shares, classes, sites, strict=True)
        )
    rules = [
        Mixture(replace(own, temperatures=settings.temperatures), floor, views.spectrum.start)
        for own, floor, views in zip(classes, floors, groups, strict=True)
    ]
    return Outcome(
        Blend(tuple(rules), shares), [], {key: value for key, value in start.record.items() if key != "objective"}
    )
