"""Runs a row of the c-means table: its feature space, its points and its coupling between sites."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rsseg.cluster.band_sites import collaborate_on_bands, shares_in_mean
from rsseg.cluster.collaboration import Collaboration, collaborate, consensus, overclustered, published_points
from rsseg.cluster.engine import Options, Prototypes, State, iterate, kernel_weights
from rsseg.cluster.kernels import Embedded, Embedding, FeatureMap, Views
from rsseg.cluster.methods import large_data
from rsseg.cluster.outcome import FitResult, convergence
from rsseg.cluster.points import Points
from rsseg.cluster.rules import Blend, Merged, Rule
from rsseg.cluster.settings import Settings
from rsseg.cluster.starts import best_start, iterate_with_reseeding
from rsseg.cluster.sweep import Distance
from rsseg.config.schema import Kernel
from rsseg.errors import ConfigError

_DEALT_SITES = 4
_EPSILON_SPREADS = 0.1


class EmbeddedSites:
    """The columns in which a method clusters, and the sites' points in them."""

    def __init__(self, sites: Sequence[Points], views: Views, settings: Settings, rng: np.random.Generator) -> None:
        self.notes: list[str] = []
        self.kernels = usable_kernels(settings, views)
        self.embedding: Embedding | None = None
        if self.kernels:
            self.embedding = Embedding.of_kernels(self.kernels, views, sites, rng)
        elif settings.method.projected:
            self.embedding = Embedding(
                (large_data.random_projection(views.rows, self._dimensions(sites, views, settings), rng),)
            )
        elif len(views.rows) < len(sites[0].values):
            self.embedding = Embedding((FeatureMap.linear(views.rows, np.eye(len(views.rows))),))
        self.sites = [self.embedding(site) if self.embedding else site for site in sites]

        blocks = self.embedding.blocks if self.embedding and self.kernels else ()
        uses_neighbours = settings.method.points == "neighbours"
        self.options = Options(blocks, uses_neighbours, settings.tolerance, settings.max_steps, settings.workers)
        feature_weights = np.full(len(self.sites[0].values), max(len(blocks), 1) ** -2.0)
        if settings.method.distance == Distance.SIMILARITY:
            extent = np.ptp(self.sites[0].values, axis=1).astype(float)
            feature_weights = np.divide(1, extent**2, out=np.zeros_like(extent), where=extent > 0)
        epsilon = settings.epsilon or 0.0
        if settings.method.distance == Distance.INSENSITIVE and settings.epsilon is None:
            epsilon = _EPSILON_SPREADS * float(np.sqrt(self.sites[0].variances.mean()))
        self.kind = Prototypes(np.zeros((0, 0)), settings.fuzzifier, feature_weights, settings.method.distance, epsilon)

    def rule(self, rule: Rule) -> Rule:
        """`rule`, for points that are not yet in this space."""
        return Embedded(self.embedding, rule) if self.embedding else rule

    def weights_by_kernel(self, prototypes: Prototypes) -> dict[str, float]:
        if not self.kernels:
            return {}
        names = [f"{k.kind} on {k.view}" + (f", width {k.width:g}" if k.width != 1 else "") for k in self.kernels]
        return dict(zip(names, kernel_weights(prototypes, self.options.blocks).tolist(), strict=True))

    def _dimensions(self, sites: Sequence[Points], views: Views, settings: Settings) -> int:
        bound, features = large_data.johnson_lindenstrauss(sum(site.count for site in sites)), len(views.rows)
        if settings.dimensions or bound < features:
            return settings.dimensions or bound
        self.notes.append(
            f"The Johnson-Lindenstrauss bound of {bound} columns is no smaller than the {features} features, "
            f"so they are projected to {large_data.FALLBACK_DIMENSIONS}; clustering.dimensions sets another number."
        )
        return large_data.FALLBACK_DIMENSIONS


def usable_kernels(settings: Settings, views: Views) -> list[Kernel]:
    for kernel in settings.kernels if settings.has_own_kernels else ():
        if not getattr(views, kernel.view):
            raise ConfigError(f"clustering.kernels: this data has no {kernel.view} view; remove that kernel.")
    return [kernel for kernel in settings.kernels if getattr(views, kernel.view)]


def fit_cmeans(
    sites: Sequence[Points], groups: Sequence[Views], clusters: int, settings: Settings, rng: np.random.Generator
) -> FitResult:
    """Several `groups` of features make band sites; otherwise each of `sites` is one."""
    if len(groups) > 1:
        if settings.site_classes:
            raise ConfigError(
                "clustering.site_classes: band sites share their granules, and so their classes; remove it."
            )
        return _fit_band_sites(
            [EmbeddedSites(sites, views, settings, rng) for views in groups], clusters, settings, rng
        )
    if settings.site_classes and len(settings.site_classes) != len(sites):
        raise ConfigError(
            f"clustering.site_classes lists {len(settings.site_classes)} counts; "
            f"give one for each of the {len(sites)} sites with data."
        )
    space = EmbeddedSites(sites, groups[0], settings, rng)
    if settings.method.projected and len(sites) == 1:
        count = min(_DEALT_SITES, sites[0].count // large_data.part_size(sites[0], clusters))
        space.sites = large_data.shuffled_parts(space.sites[0], count, rng)
    if len(space.sites) > 1 or settings.site_classes:
        outcome = _fit_collaborating(space, clusters, settings, rng)
        return outcome if len(space.sites) == len(sites) else replace(outcome, by_site=[])
    state, movements = fit_alone(space, clusters, settings, rng)
    record = {
        "convergence": convergence(movements, settings.tolerance),
        "objective": state.objective,
        "notes": space.notes,
    }
    return FitResult(
        space.rule(state.prototypes), [], record | {"kernel_weights": space.weights_by_kernel(state.prototypes)}
    )


def fit_alone(
    space: EmbeddedSites, clusters: int, settings: Settings, rng: np.random.Generator
) -> tuple[State, list[float]]:
    (points,) = space.sites
    match settings.method.points:
        case "single pass":
            return large_data.single_pass(points, space.kind, clusters, space.options, rng)
        case "online":
            return large_data.online(points, space.kind, clusters, space.options, rng)
        case "sample":
            points = points.sample(large_data.part_size(points, clusters), rng)
    return iterate_with_reseeding(
        points, best_start(points, space.kind, clusters, space.options, rng), space.options, rng
    )


def _fit_collaborating(space: EmbeddedSites, clusters: int, settings: Settings, rng: np.random.Generator) -> FitResult:
    assert settings.method.coupling
    counts = settings.site_classes or [clusters] * len(space.sites)
    pooled = overclustered(space.sites, space.kind, max(clusters, *counts), space.options, rng)
    starts = {count: best_start(pooled, space.kind, count, space.options, rng) for count in sorted({clusters, *counts})}
    starts = {
        count: iterate_with_reseeding(pooled, start, space.options, rng)[0].prototypes
        for count, start in starts.items()
    }
    result = collaborate(
        space.sites, [starts[n] for n in counts], settings.method.coupling, settings.collaboration, space.options
    )

    rules = result.rules
    if settings.method.coupling == "reclustered":
        shared = iterate(published_points(result.states), starts[clusters], space.options)[0].prototypes
        classes = [shared.memberships(Points.of(state.prototypes.centres.T)).argmax(0) for state in result.states]
        rules = [Merged.into(rule, own, clusters) for rule, own in zip(rules, classes, strict=True)]
    else:
        shared = consensus(result.states).prototypes
    record = _record(result, settings) | {"kernel_weights": space.weights_by_kernel(shared), "notes": space.notes}
    return FitResult(space.rule(shared), [space.rule(rule) for rule in rules], record)


def _fit_band_sites(
    spaces: list[EmbeddedSites], clusters: int, settings: Settings, rng: np.random.Generator
) -> FitResult:
    result = collaborate_on_bands(
        [space.sites[0] for space in spaces],
        [fit_alone(space, clusters, settings, rng)[0].prototypes for space in spaces],
        settings.collaboration,
        [space.options for space in spaces],
        with_squares=settings.method.coupling == "partition",
    )
    rules = tuple(space.rule(rule) for space, rule in zip(spaces, result.rules, strict=True))
    weights = {
        f"group {number}: {name}": weight
        for number, (space, state) in enumerate(zip(spaces, result.states, strict=True), 1)
        for name, weight in space.weights_by_kernel(state.prototypes).items()
    }
    record = _record(result, settings) | {"kernel_weights": weights, "notes": spaces[0].notes}
    return FitResult(Blend(rules, shares_in_mean(result.strengths)), [], record)


def _record(result: Collaboration, settings: Settings) -> dict[str, Any]:
    return {
        "convergence": convergence(result.movements, settings.tolerance),
        "objective": sum(state.objective for state in result.states),
        "strengths": result.strengths,
    }
