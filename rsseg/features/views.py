"""The views of a granule that are clustered: its spectrum, its texture, and its neighbours' spectrum.

A `FeatureSpace` is fitted once, on a sample of the training scenes, and then turns any window of granules on the common
scale into features. A granule's features depend on the cells within `reach` of it and on no others, so tiles that carry
that halo have no seams.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.kernels import Views
from rsseg.cluster.points import Links, Points
from rsseg.features.band_group import BandGroup, by_cell
from rsseg.granules.graph import Graph
from rsseg.granules.sample import GranuleSample
from rsseg.granules.table import GranuleTable

_EDGE = 1.1
"""The squared distance that weakens a link by e, as a share of the usual one between neighbours."""
_LINK_STRIDE = 3
"""Every third link tells that usual distance well enough."""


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
    """The squared distance between two spectra that weakens their link by e."""
    has_neighbours: bool
    steps: int = 2
    """How often the texture and the neighbours' spectrum are averaged over the graph."""
    texture_own_weight: float = 0.4
    """What a granule's own texture weighs in that, against neighbours that are exactly like it."""

    @classmethod
    def fit(cls, sample: GranuleSample, groups: Sequence[BandGroup], has_neighbours: bool) -> FeatureSpace:
        spectra = np.vstack([group(by_cell(sample.granules.mean))[0] for group in groups])
        firsts, seconds, _ = Graph.of(sample.granules).pairs()
        gaps = spectra.take(firsts[::_LINK_STRIDE], axis=1) - spectra.take(seconds[::_LINK_STRIDE], axis=1)
        usual = float(np.median((gaps**2).sum(0))) if gaps.size else 0
        return cls(tuple(groups), _EDGE * usual + 1e-6, has_neighbours)

    @property
    def reach(self) -> int:
        """The cells around a granule that its features depend on."""
        return self.steps

    @cached_property
    def views(self) -> list[Views]:
        """Each group's rows."""
        views = []
        own_row = 0
        neighbours_row = sum(len(group.projection) + len(group.texture_centre) for group in self.groups)
        for group in self.groups:
            spectrum = range(own_row, own_row + len(group.projection))
            texture = range(spectrum.stop, spectrum.stop + len(group.texture_centre))
            neighbours = range(neighbours_row, neighbours_row + len(spectrum) * self.has_neighbours)
            black = np.full((1 + np.hstack([group.bands, *group.index_bands]).max(), 1), -np.inf)
            views.append(Views(spectrum, neighbours, texture, origin=group(black)[0][:, 0].astype(float)))
            own_row = texture.stop
            neighbours_row = neighbours.stop
        return views

    @property
    def spectrum_rows(self) -> list[int]:
        return [row for views in self.views for row in views.spectrum]

    def features(self, granules: GranuleTable) -> GranuleFeatures:
        graph = Graph.of(granules)
        transformed = [group(by_cell(granules.mean), by_cell(granules.spread)) for group in self.groups]
        spectra = [spectrum for spectrum, _ in transformed]
        alike = graph.by_similarity(np.vstack(spectra), self.squared_edge)
        rows = []
        for group, (spectrum, roughness) in zip(self.groups, transformed, strict=True):
            rows.append(spectrum)
            if len(roughness):
                texture = group.textures(roughness, granules.cooccurrence)
                rows.append(alike.average(texture, self.steps, self.texture_own_weight * graph.strengths))
        if self.has_neighbours:
            rows += [graph.average(spectrum, self.steps, graph.strengths) for spectrum in spectra]
        return GranuleFeatures(Points.of(np.vstack(rows), granules.weight.ravel()), graph, alike)

    def with_spectra(self, values: NDArray, spectra: NDArray) -> Points:
        """Features `values`, but for their spectra, which come from the (band, point) `spectra`."""
        values[self.spectrum_rows] = np.vstack([group(spectra)[0] for group in self.groups])
        return Points.of(values)
