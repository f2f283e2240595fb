"""The default method. Interval type-2 multi-kernel c-means proposes partitions; a mixture with a covariance for each
class refines them, and the likeliest wins. Sites then adapt it, anchored to each other.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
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

_TRIALS, _TRIAL_POINTS = 12, 4000
_CMEANS_STEPS, _TRIAL_STEPS, _FINAL_STEPS = 10, 15, 60
_LOOSER = 5
"""The mixture creeps on long after its map has settled, so it stops at this many times the tolerance."""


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
    everything, size = Points.pooled(sites).normalised(), len(views.spectrum) + len(views.texture)
    points = everything.rows(0, size)
    floor = covariance_floor(points, len(views.texture))

    few = everything.sample(max(_TRIAL_POINTS, 100 * clusters), np.random.default_rng(0)).normalised()
    space = Space([few], views, settings, rng)
    trial = partial(_trial, few.rows(0, size), space, clusters, floor)
    best = max(map(trial, rng.spawn(_TRIALS)), key=lambda one: one.merit)
    tolerance = _LOOSER * settings.tolerance
    shared, movements = refine(
        points, posterior(best.classes, points)[0], floor, min(_FINAL_STEPS, settings.max_steps), tolerance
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


def _trial(points: Points, space: Space, clusters: int, floor: NDArray, rng: np.random.Generator) -> _Trial:
    """Its merit is the mean log density under each point's best class, which favours classes that barely overlap."""
    (embedded,), options = space.sites, replace(space.options, max_steps=_CMEANS_STEPS)
    start = settle(embedded, replace(space.kind, centres=spread_seeds(embedded, clusters, rng)), options)[0].prototypes
    classes = refine(points, Points.of(start.memberships(embedded)).padded_values, floor, _TRIAL_STEPS)[0]
    return _Trial(float(classes.scores(points)[0].max(0) @ points.padded_weights), classes, start)


def _fit_band_sites(
    points: Points, groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> Outcome:
    """The sites collaborate in c-means, and then each refines the mean partition in its own features."""
    start = fit_cmeans([points], groups, clusters, settings, rng)
    assert isinstance(start.shared, Blend)
    points, shares = points.normalised(), start.shared.shares
    sites = [points.rows(views.spectrum.start, views.texture.stop) for views in groups]
    floors = [covariance_floor(site, len(views.texture)) for site, views in zip(sites, groups, strict=True)]
    memberships = Points.of(start.shared.memberships(points)).padded_values
    for _ in range(_TRIAL_STEPS):
        classes = [estimate(site, memberships, floor) for site, floor in zip(sites, floors, strict=True)]
        partitions = [posterior(own, site)[0] for own, site in zip(classes, sites, strict=True)]
        memberships = np.tensordot(shares.astype(memberships.dtype), partitions, 1)
    rules = [
        Mixture(replace(own, temperatures=settings.temperatures), floor, views.spectrum.start)
        for own, floor, views in zip(classes, floors, groups, strict=True)
    ]
    return Outcome(
        Blend(tuple(rules), shares), [], {key: value for key, value in start.record.items() if key != "objective"}
    )
