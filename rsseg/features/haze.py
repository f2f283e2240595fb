"""Relative normalisation between scenes that share no ground: telling haze and gain from a difference in cover.

A difference between two scenes' mean spectra has four causes, each with its own shape across the bands and a
heavy-tailed size: gain (along the spectrum itself), haze (smooth, strongest in the blue), one band's calibration, and
cover (along the variation within scenes). The first three make a correction. It is refined on the spectra that the
scenes have in common, as in iterative closest points, and kept only if it brings those clearly closer. The method is
rsseg's own. It cannot allow for season. The entry point is `Haze.correction`; spectra are (band, point).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import squared_distances
from rsseg.features.gain_offset import GainOffset
from rsseg.features.parameters import HazeParameters
from rsseg.scenes.bands import band_for_role

_BY_WAVELENGTH = (
    *("coastal", "blue", "green", "red"),
    *("rededge1", "rededge2", "rededge3", "nir", "nir08", "swir1", "swir2"),
)
_USUAL_BAND_COUNT = 6
"""The ridge is stated for so many bands, and grows with their number."""


class Haze:
    """How haze would show among bands with this `covariance` within scenes."""

    def __init__(self, covariance: NDArray, band_names: Sequence[str], parameters: HazeParameters) -> None:
        self.parameters = parameters
        self.spreads = np.where(np.diag(covariance) > 0, np.sqrt(np.diag(covariance)), 1)
        self.correlations = covariance / np.outer(self.spreads, self.spreads)

        # Cover varies in few directions, so haze shows best in the others.
        variances, axes = np.linalg.eigh(self.correlations)
        bands = len(variances)
        ridged = variances.clip(0) + parameters.ridge * bands / _USUAL_BAND_COUNT
        self.metric = (axes / np.sqrt(ridged * bands)).T / self.spreads

        place = _places_in_spectrum(band_names)
        self.strength = parameters.strength_in_blue - parameters.strength_fall * place
        smoothness = np.exp(-((place[:, None] - place) ** 2))
        self.shape = np.outer(self.strength, self.strength) * smoothness

    def mismatch(self, spectra: NDArray, reference: NDArray) -> float:
        """The mean log squared distance to the other set's nearest spectrum; a missing class barely moves it."""
        distances = self._distances(spectra, reference)
        return float(np.log(distances.min(1)).mean() + np.log(distances.min(0)).mean()) / 2

    def correction(self, spectra: NDArray, reference: NDArray) -> GainOffset:
        """What brings `spectra` to the scale of `reference`; no change unless that is clearly better."""
        none = GainOffset.scaling(1.0, len(spectra))
        by_means = self._explain(spectra.mean(1), reference.mean(1), self.parameters.cover_variance)
        refined = [self._refine(spectra, reference, start) for start in (by_means, none)]
        best = min([by_means, *refined], key=lambda candidate: self.mismatch(candidate(spectra), reference))
        to_beat = self.mismatch(spectra, reference) - self.parameters.least_improvement
        return best if self.mismatch(best(spectra), reference) < to_beat else none

    def _distances(self, spectra: NDArray, reference: NDArray) -> NDArray:
        return squared_distances(self.metric @ spectra, self.metric @ reference) + self.parameters.distance_floor

    def _refine(self, spectra: NDArray, reference: NDArray, correction: GainOffset) -> GainOffset:
        """Pair each spectrum with its nearest in the other set, so that the classes' shares no longer matter."""
        cover_variance = self.parameters.matched_cover_share * self.parameters.cover_variance
        for _ in range(self.parameters.matching_steps):
            distances = self._distances(correction(spectra), reference)
            weights = 1 / np.hstack([distances.min(1), distances.min(0)])
            mean, variance = self._moments(np.hstack([spectra, spectra[:, distances.argmin(0)]]), weights)
            paired = np.hstack([reference[:, distances.argmin(1)], reference])
            reference_mean, reference_variance = self._moments(paired, weights)
            log_gain = np.log(reference_variance / variance) / 2
            correction = self._explain(mean, reference_mean, cover_variance, log_gain)
        return correction

    def _moments(self, spectra: NDArray, weights: NDArray) -> tuple[NDArray, float]:
        """The weighted mean, and the total variance under the metric."""
        mean = np.average(spectra, 1, weights)
        squares = ((self.metric @ (spectra - mean[:, None])) ** 2).sum(0)
        return mean, squares @ weights / weights.sum() + self.parameters.variance_floor

    def _explain(
        self, mean: NDArray, reference_mean: NDArray, cover_variance: float, log_gain: float | None = None
    ) -> GainOffset:
        """Share the difference of two means among the four causes. A gain that is given is not estimated."""
        parameters = self.parameters
        mean = mean / self.spreads
        reference_mean = reference_mean / self.spreads
        gain = self._bounded_gain(log_gain or 0)
        causes = np.array(
            [
                parameters.gain_variance * np.outer(reference_mean, reference_mean) * (log_gain is None),
                parameters.haze_variance * self.shape,
                parameters.band_variance * np.eye(len(mean)),
                cover_variance * self.correlations,
            ]
        )
        # Each cause's size has a Student's t prior, and is estimated by fixed-point iteration.
        sizes = np.ones(len(causes))
        for _ in range(parameters.sizing_steps):
            precision = np.linalg.inv(np.tensordot(sizes, causes, 1))
            pull = precision @ (gain * mean - reference_mean)
            parts = sizes[:, None] * (causes @ pull)
            excess_gain = sizes[0] * parameters.gain_variance * (pull @ reference_mean)
            explained = parts @ pull * sizes
            expected = sizes * (causes * precision).sum((1, 2))
            sizes = (parameters.degrees_of_freedom + explained) / (parameters.degrees_of_freedom + expected)
        if log_gain is None:
            gain = self._bounded_gain(-excess_gain)
        _, of_haze, of_bands, _ = parts
        bound = parameters.max_shift * self.strength / self.strength.max()
        return GainOffset(np.full(len(mean), gain), -(of_haze + of_bands).clip(-bound, bound) * self.spreads)

    def _bounded_gain(self, log_gain: float) -> float:
        return float(np.exp(np.clip(log_gain, -self.parameters.max_log_gain, self.parameters.max_log_gain)))


def _places_in_spectrum(band_names: Sequence[str]) -> NDArray:
    """From 0 to 1. Bands that are not known keep their places in the file's order."""
    places = np.linspace(0, 1, len(band_names))
    found = [band_for_role(band_names, role) for role in _BY_WAVELENGTH]
    known = [band for band in dict.fromkeys(found) if band is not None]
    places[known] = places[sorted(known)]
    return places
