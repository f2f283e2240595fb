"""From granules on the common scale to the features that are clustered."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.kernels import Views
from rsseg.cluster.links import Links
from rsseg.cluster.points import Points
from rsseg.features.band_group import BandGroup
from rsseg.granules.graph import Graph
from rsseg.granules.sample import GranuleSample
from rsseg.granules.table import GranuleTable

_EDGE = 1.1
"""The squared distance that weakens a link by e, as a share of the usual one between neighbours."""
_STEPS = 2
_TEXTURE_KEPT = 0.4


@dataclass(frozen=True)
class GranuleFeatures:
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
    """Rows hold each group's spectrum and texture, and then, if asked for, each group's neighbours' spectrum."""

    groups: tuple[BandGroup, ...]
    squared_edge: float
    has_neighbours: bool

    reach = _STEPS
    """The cells around a granule that its features depend on."""

    @classmethod
    def fit(cls, sample: GranuleSample, groups: Sequence[BandGroup], has_neighbours: bool) -> FeatureSpace:
        means = sample.granules.mean.reshape(len(sample.granules.mean), -1)
        firsts, seconds, _ = Graph.of(sample.granules).pairs()
        spectra = np.vstack([group(means)[0] for group in groups])
        gaps = ((spectra.take(firsts[::3], axis=1) - spectra.take(seconds[::3], axis=1)) ** 2).sum(0)
        return cls(tuple(groups), _EDGE * float(np.median(gaps) if len(gaps) else 0) + 1e-6, has_neighbours)

    @property
    def has_cooccurrence(self) -> bool:
        return len(self.groups[0].cooccurrence_weights) > 0

    @cached_property
    def views(self) -> list[Views]:
        own, context, views = 0, sum(len(group.projection) + len(group.texture_centre) for group in self.groups), []
        for group in self.groups:
            spectrum = range(own, own + len(group.projection))
            texture = range(spectrum.stop, spectrum.stop + len(group.texture_centre))
            neighbours = range(context, context + len(spectrum) * self.has_neighbours)
            black = np.full((1 + np.hstack([group.bands, *group.index_bands]).max(), 1), -np.inf)
            views.append(Views(spectrum, neighbours, texture, group(black)[0][:, 0].astype(float)))
            own, context = texture.stop, neighbours.stop
        return views

    @property
    def spectrum_rows(self) -> list[int]:
        return [row for views in self.views for row in views.spectrum]

    def features(self, granules: GranuleTable) -> GranuleFeatures:
        graph = Graph.of(granules)
        means, spreads = (planes.reshape(len(planes), -1) for planes in (granules.mean, granules.spread))
        spectra, roughnesses = zip(*(group(means, spreads) for group in self.groups), strict=True)
        alike, rows = graph.by_similarity(np.vstack(spectra), self.squared_edge), []
        for group, spectrum, roughness in zip(self.groups, spectra, roughnesses, strict=True):
            rows.append(spectrum)
            if len(roughness):
                rows.append(
                    alike.average(
                        group.textures(roughness, granules.cooccurrence), _STEPS, _TEXTURE_KEPT * graph.strengths
                    )
                )
        rows += [graph.average(spectrum, _STEPS, graph.strengths) for spectrum in spectra if self.has_neighbours]
        return GranuleFeatures(Points.of(np.vstack(rows), granules.weight.ravel()), graph, alike)

    def with_spectra(self, values: NDArray, spectra: NDArray) -> Points:
        """Features `values`, but for their spectra, which come from the (band, point) `spectra`."""
        values[self.spectrum_rows] = np.vstack([group(spectra)[0] for group in self.groups])
        return Points.of(values)
