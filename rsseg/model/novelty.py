"""How well a scene fits a legend: how far its spectra lie from the nearest class, beside the founders'."""

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.gaussians import Gaussians, moments
from rsseg.cluster.points import Points

_RIDGE = 0.01


def usual_spectra(spectra: Points, memberships: NDArray) -> tuple[Gaussians, NDArray]:
    """Each class's distribution, and the median and 99th percentile of the distances from the nearest."""
    weights = Points.of(memberships * spectra.weights / np.float32(spectra.total_weight)).padded_values
    usual = Gaussians.of_moments(moments(spectra, weights), _RIDGE / len(spectra.values) * np.eye(len(spectra.values)))
    return usual, _quantiles(_distances(usual, spectra), spectra, [0.5, 0.99]) + 1e-3


def legend_fit(usual: Gaussians, usual_distances: NDArray, spectra: Points) -> dict[str, float]:
    distances = _distances(usual, spectra)
    return {
        "score_pct": float(100 * min(1, usual_distances[0] / (_quantiles(distances, spectra, [0.5])[0] + 1e-9))),
        "unfamiliar_pct": float(
            100 * spectra.weights[distances > 1.5 * usual_distances[1]].sum() / spectra.total_weight
        ),
    }


def _distances(usual: Gaussians, spectra: Points) -> NDArray:
    return np.sqrt(usual.scores(spectra)[1][:, : spectra.count].min(0))


def _quantiles(distances: NDArray, spectra: Points, shares: list[float]) -> NDArray:
    return np.quantile(distances.astype(float), shares, weights=spectra.weights, method="inverted_cdf")
