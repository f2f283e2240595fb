"""From granules on the common scale to the features that are clustered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.kernels import Views
from rsseg.cluster.links import Links
from rsseg.cluster.points import Points
from rsseg.granules.graph import Graph
from rsseg.granules.sample import GranuleSample
from rsseg.granules.table import Granules


class Recipe(NamedTuple):
    logarithmic: bool
    """Take the logarithm of a band's height above its dark level, not the square root."""
    dark: float
    """How far below its lowest values a band's dark level lies, in standard deviations."""
    squash: float
    """Values this many standard deviations out grow only logarithmically; 0 for never."""
    components: int | None
    whitening: float
    agreement: float
    """How much less a band counts if no other band echoes it."""
    edge: float
    """The squared distance that weakens a link by e, as a share of the usual one between neighbours."""
    texture_weights: tuple[float, ...]
    context_steps: int
    """How many times the neighbours' view is averaged; 0 for no such view."""


UNGUIDED = Recipe(False, 0.12, 2.0, 8, 0.0, 0.3, 0.67, (0.4, 0.3), 3)
GUIDED = Recipe(True, 0.6, 0.0, 12, 0.2, 0.0, 0.7, (0.35, 0.16, 0.1), 0)
_TEXTURE_FLOOR, _TEXTURE_STEPS, _TEXTURE_KEPT = 0.2, 2, 0.3
_COOCCURRENCE_WEIGHT = 0.25


@dataclass(frozen=True)
class BandGroup:
    """The spectrum and texture of some bands. Arrays over bands go on with one entry for each index."""

    bands: NDArray
    index_bands: NDArray
    """(index, 2)"""
    limits: NDArray
    """(2, band)"""
    dark: NDArray
    logarithmic: bool
    squash: float
    centre: NDArray
    spread: NDArray
    projection: NDArray
    """(component, band)"""
    texture_floor: NDArray
    texture_projection: NDArray
    """(component, band, then co-occurrence measure)"""
    texture_centre: NDArray

    def standardised(self, means: NDArray) -> tuple[NDArray, NDArray]:
        """(band and index, cell) values, and the (band, cell) slopes of the transform that gave them."""
        values = np.empty((len(self.centre), means.shape[1]), np.float32)
        heights = means[self.bands].clip(*_column(self.limits))
        heights -= _column(self.dark)
        if self.logarithmic:
            np.log(heights, out=values[: len(heights)])
        else:
            heights = 2 * np.sqrt(heights, out=values[: len(heights)])
        for row, pair in enumerate(self.index_bands, len(heights)):
            first, second = means[pair].clip(0)  # surface reflectance dips below 0 over water
            values[row] = (first - second) / np.maximum(first + second, 1e-20)
        values -= _column(self.centre)
        values *= _column(1 / self.spread)
        heights *= _column(self.spread[: len(heights)])
        return np.arcsinh(values * np.float32(1 / self.squash)) if self.squash else values, np.reciprocal(
            heights, out=heights
        )

    def spectrum(self, standardised: NDArray) -> NDArray:
        return self.projection.astype(np.float32) @ standardised

    def roughness(self, granules: Granules, slopes: NDArray) -> NDArray:
        """The log of each band's spread, on the scale of `standardised`; then any co-occurrence measures."""
        spreads = granules.spread.reshape(len(granules.spread), -1)[self.bands] * slopes
        spreads += _column(self.texture_floor)
        np.log(np.minimum(spreads, 10, out=spreads), out=spreads)
        if not len(granules.cooccurrence):
            return spreads
        contrast, *others = granules.cooccurrence.reshape(3, -1)
        return np.vstack([spreads, np.log1p(contrast), *others])

    @classmethod
    def fit(
        cls, sample: GranuleSample, bands: list[int], index_bands: list[list[int]], limits: NDArray, recipe: Recipe
    ) -> BandGroup:
        means = sample.granules.mean.reshape(len(sample.granules.mean), -1)
        low, high = limits[:, bands]
        spread = np.maximum(
            means[bands][:, sample.chosen].clip(low[:, None], high[:, None]).std(1, dtype=float), 0.02 * (high - low)
        )
        size, nothing = len(bands) + len(index_bands), np.zeros((0, 0))
        group = cls(
            np.array(bands), np.array(index_bands, int).reshape(-1, 2), np.array([low - recipe.dark * spread / 2, high + spread]),
            low - recipe.dark * spread, recipe.logarithmic, 0.0, np.zeros(size), np.ones(size), nothing, np.zeros(len(bands)), nothing, np.zeros(0),
        )  # fmt: skip
        plain = group.standardised(means[:, sample.chosen])[0]
        spread = np.maximum(plain.std(1, dtype=float), 1e-4 * np.abs(plain).max(1) + 1e-30)
        group = replace(group, squash=recipe.squash, centre=plain.mean(1, dtype=float), spread=spread)
        values, slopes = group.standardised(means)
        values = values[:, sample.chosen]
        correlations = np.atleast_2d(np.cov(values, ddof=0)) / np.outer(*[values.std(1) + 1e-12] * 2)
        band_weights = (correlations**4).sum(1) ** recipe.agreement / (values.std(1) + 1e-12)
        variances, axes = _principal_axes(values * band_weights[:, None], recipe.components)
        scales = (variances + 1e-3 * variances.sum() / size + 1e-12) ** (-recipe.whitening / 2)
        group = replace(
            group, projection=axes * band_weights * scales[:, None] / np.sqrt(variances @ scales**2 + 1e-12)
        )
        if not recipe.texture_weights:
            return group

        spreads = sample.pick(sample.granules.spread)[bands] * slopes[:, sample.chosen]
        group = replace(group, texture_floor=_TEXTURE_FLOOR * np.median(spreads, axis=1) + 2e-3)
        graph = Graph.of(sample.granules)
        roughness = graph.average(group.roughness(sample.granules, slopes), own=graph.strengths / 2)[:, sample.chosen]
        variances, axes = _principal_axes(roughness[: len(bands)], len(recipe.texture_weights))
        projection = np.zeros((len(axes) + len(roughness) - len(bands), len(roughness)))
        projection[: len(axes), : len(bands)] = (
            axes * (recipe.texture_weights[: len(axes)] / np.sqrt(variances + 0.01))[:, None]
        )
        projection[len(axes) :, len(bands) :] = np.diag(_COOCCURRENCE_WEIGHT / (roughness[len(bands) :].std(1) + 0.01))
        return replace(group, texture_projection=projection, texture_centre=projection @ roughness.mean(1))


@dataclass(frozen=True)
class Features:
    points: Points
    """One for each cell of the granules, empty or not."""
    graph: Graph
    alike: Graph
    """The same links, weakened between unlike spectra."""

    @property
    def values(self) -> NDArray:
        return self.points.values

    @cached_property
    def links(self) -> Links:
        return Links(*self.graph.pairs())


@dataclass(frozen=True)
class FeatureSpace:
    """Rows hold each group's spectrum and texture, and then each group's neighbours' spectrum."""

    groups: tuple[BandGroup, ...]
    squared_edge: float
    context_steps: int
    has_cooccurrence: bool

    @classmethod
    def fit(
        cls,
        sample: GranuleSample,
        groups: Sequence[list[int]],
        index_bands: list[list[int]],
        limits: NDArray,
        recipe: Recipe,
    ) -> FeatureSpace:
        """An index joins the first group that holds its first band."""
        homes = [next((number for number, bands in enumerate(groups) if pair[0] in bands), 0) for pair in index_bands]
        fitted = [
            BandGroup.fit(
                sample,
                bands,
                [pair for pair, home in zip(index_bands, homes, strict=True) if home == number],
                limits,
                recipe,
            )
            for number, bands in enumerate(groups)
        ]
        means, (firsts, seconds, _) = sample.granules.mean.reshape(len(limits.T), -1), Graph.of(sample.granules).pairs()
        spectra = np.vstack([group.spectrum(group.standardised(means)[0]) for group in fitted])
        gaps = ((spectra[:, firsts[::3]] - spectra[:, seconds[::3]]) ** 2).sum(0)
        squared_edge = recipe.edge * float(np.median(gaps) if len(gaps) else 0) + 1e-6
        return cls(tuple(fitted), squared_edge, recipe.context_steps, len(sample.granules.cooccurrence) > 0)

    @property
    def reach(self) -> int:
        """The cells around a granule that its features noticeably depend on."""
        return max(_TEXTURE_STEPS, self.context_steps)

    @cached_property
    def views(self) -> list[Views]:
        own, context, views = 0, sum(len(group.projection) + len(group.texture_centre) for group in self.groups), []
        for group in self.groups:
            spectrum = range(own, own + len(group.projection))
            texture = range(spectrum.stop, spectrum.stop + len(group.texture_centre))
            neighbours = range(context, context + len(spectrum) * (self.context_steps > 0))
            darkest = group.standardised(
                np.full((max(group.bands.max(), group.index_bands.max(initial=0)) + 1, 1), -np.inf, np.float32)
            )[0]
            views.append(Views(spectrum, neighbours, texture, group.spectrum(darkest)[:, 0].astype(float)))
            own, context = texture.stop, neighbours.stop
        return views

    @property
    def spectrum_rows(self) -> list[int]:
        return [row for views in self.views for row in views.spectrum]

    def features(self, granules: Granules) -> Features:
        graph, means = Graph.of(granules), granules.mean.reshape(len(granules.mean), -1)
        transformed = [group.standardised(means) for group in self.groups]
        spectra = [group.spectrum(values) for group, (values, _) in zip(self.groups, transformed, strict=True)]
        alike, own = graph.by_similarity(np.vstack(spectra), self.squared_edge), []
        for group, spectrum, (_, slopes) in zip(self.groups, spectra, transformed, strict=True):
            own.append(spectrum)
            if len(group.texture_centre):
                texture = group.texture_projection.astype(np.float32) @ group.roughness(granules, slopes)
                own.append(
                    alike.average(texture, _TEXTURE_STEPS, _TEXTURE_KEPT * graph.strengths)
                    - _column(group.texture_centre)
                )
        context = [
            graph.average(spectrum, self.context_steps, graph.strengths) for spectrum in spectra if self.context_steps
        ]
        return Features(Points.of(np.vstack(own + context), granules.weight.ravel()), graph, alike)


def _principal_axes(values: NDArray, count: int | None) -> tuple[NDArray, NDArray]:
    """The leading variances, and their axes as rows."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values, ddof=0)))
    variances, axes = variances[::-1][:count].clip(0), axes.T[::-1][:count]
    return variances, axes * np.where(axes.sum(1, keepdims=True) < 0, -1, 1)


def _column(values: NDArray) -> NDArray:
    return values[..., None].astype(np.float32)
