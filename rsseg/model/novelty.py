"""Novelty: how far a scene's spectra lie from the nearest class, beside those of the training scenes.

Distances are Mahalanobis's, from one Gaussian a class, whatever the method. They fill the report's `legend_fit`, and do
not change the map.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.gaussians import Gaussians, moments
from rsseg.cluster.points import Points

_RIDGE = 0.01
"""Added to each class's total variance, where all spectra together have 1."""
_MEDIAN = 0.5
_FAR = 0.99


@dataclass(frozen=True)
class Novelty:
    classes: Gaussians
    distance_quantiles: NDArray
    """The median and the 99th percentile of the training granules' distances from their nearest class."""
    margin: float = 1.5
    """A granule is unfamiliar beyond this many times that percentile."""

    @classmethod
    def fit(cls, spectra: Points, memberships: NDArray) -> Novelty:
        weights = Points.of(memberships * spectra.weights / np.float32(spectra.total_weight)).padded_values
        components = len(spectra.values)
        classes = Gaussians.of_moments(moments(spectra, weights), _RIDGE / components * np.eye(components))
        quantiles = _quantiles(_distances(classes, spectra), spectra, [_MEDIAN, _FAR])
        return cls(classes, quantiles + 1e-3)  # a scene of exact values has no distance at all

    def legend_fit(self, spectra: Points) -> dict[str, float]:
        usual, far = self.distance_quantiles
        distances = _distances(self.classes, spectra)
        (median,) = _quantiles(distances, spectra, [_MEDIAN])
        unfamiliar = spectra.weights[distances > self.margin * far].sum()
        return {
            "score_pct": float(100 * min(1, usual / (median + 1e-9))),
            "unfamiliar_pct": float(100 * unfamiliar / spectra.total_weight),
        }


def _distances(classes: Gaussians, spectra: Points) -> NDArray:
    return np.sqrt(classes.scores(spectra)[1][:, : spectra.count].min(0))


def _quantiles(distances: NDArray, spectra: Points, shares: list[float]) -> NDArray:
    return np.quantile(distances.astype(float), shares, weights=spectra.weights, method="inverted_cdf")
