"""Telling haze and gain from other cover, without shared ground. Spectra are (band, point).

A difference between two scenes' mean spectra has four causes, each with its own shape across the bands and a
heavy-tailed size: gain (along the spectrum itself), haze (smooth, strongest in the blue), one band's calibration, and
cover (along the variation within scenes). The first three make a correction. It is refined on the spectra that the
scenes have in common, and kept only if it brings those clearly closer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import squared_distances
from rsseg.scenes.bands import band_for_role

_BY_WAVELENGTH = (
    "coastal",
    "blue",
    "green",
    "red",
    "rededge1",
    "rededge2",
    "rededge3",
    "nir",
    "nir08",
    "swir1",
    "swir2",
)
_GAIN, _HAZE, _BAND, _COVER = 0.06**2, 0.3**2, 0.05**2, 0.3
"""The usual variance of each cause, in the bands' variances."""
_FREEDOM = 2
MAX_LOG_GAIN, MAX_SHIFT_SPREADS = 0.3, 3.0
_MATCHING_STEPS = 6
_CLEARLY_CLOSER = 0.15
_NEAR = 0.01
_RIDGE = 0.05


class Correction(NamedTuple):
    gain: float
    offset: NDArray

    def __call__(self, spectra: NDArray) -> NDArray:
        return self.gain * spectra + self.offset[:, None]


class Haze:
    def __init__(self, covariance: NDArray, band_names: Sequence[str]) -> None:
        """`covariance` is that within scenes."""
        self.spreads = np.where(np.diag(covariance) > 0, np.sqrt(np.diag(covariance)), 1)
        self.correlations = covariance / np.outer(self.spreads, self.spreads)
        variances, axes = np.linalg.eigh(self.correlations)
        # Cover varies in few directions, so haze shows best in the others.
        self.metric = (
            axes / np.sqrt((variances.clip(0) + _RIDGE * len(variances) / 6) * len(variances))
        ).T / self.spreads
        place = _places_in_spectrum(band_names)
        self.strength = 1.6 - 1.2 * place
        self.shape = np.outer(self.strength, self.strength) * np.exp(-((place[:, None] - place) ** 2))

    def mismatch(self, spectra: NDArray, reference: NDArray) -> float:
        """The mean log squared distance to the other set's nearest spectrum; a missing class barely moves it."""
        distances = squared_distances(self.metric @ spectra, self.metric @ reference) + _NEAR
        return float(np.log(distances.min(1)).mean() + np.log(distances.min(0)).mean()) / 2

    def correction(self, spectra: NDArray, reference: NDArray) -> Correction:
        none = Correction(1.0, np.zeros(len(spectra)))
        by_means = self._of_means(spectra.mean(1), reference.mean(1), _COVER)
        candidates = [by_means, *(self._matched(spectra, reference, start) for start in (by_means, none))]
        best = min(candidates, key=lambda candidate: self.mismatch(candidate(spectra), reference))
        is_closer = self.mismatch(best(spectra), reference) < self.mismatch(spectra, reference) - _CLEARLY_CLOSER
        return best if is_closer else none

    def _matched(self, spectra: NDArray, reference: NDArray, correction: Correction) -> Correction:
        """Compare each spectrum with its nearest in the other set, so that the classes' shares no longer matter."""
        for _ in range(_MATCHING_STEPS):
            distances = squared_distances(self.metric @ correction(spectra), self.metric @ reference) + _NEAR
            own = np.hstack([spectra, spectra[:, distances.argmin(0)]])
            other = np.hstack([reference[:, distances.argmin(1)], reference])
            weights = 1 / np.hstack([distances.min(1), distances.min(0)])
            means = [np.average(side, 1, weights) for side in (own, other)]
            variances = [
                ((self.metric @ (side - mean[:, None])) ** 2).sum(0) @ weights / weights.sum()
                for side, mean in zip((own, other), means, strict=True)
            ]
            correction = self._of_means(
                means[0], means[1], 0.03 * _COVER, np.log((variances[1] + 0.05) / (variances[0] + 0.05)) / 2
            )
        return correction

    def _of_means(self, mean: NDArray, usual: NDArray, cover: float, log_gain: float | None = None) -> Correction:
        mean, usual = mean / self.spreads, usual / self.spreads
        known = np.exp(np.clip(log_gain or 0, -MAX_LOG_GAIN, MAX_LOG_GAIN))
        causes = np.array(
            [
                _GAIN * np.outer(usual, usual) * (log_gain is None),
                _HAZE * self.shape,
                _BAND * np.eye(len(mean)),
                cover * self.correlations,
            ]
        )
        sizes = np.ones(len(causes))
        for _ in range(8):
            precision = np.linalg.inv(np.tensordot(sizes, causes, 1))
            pull = precision @ (known * mean - usual)
            parts = sizes[:, None] * (causes @ pull)
            found = sizes[0] * _GAIN * (pull @ usual)
            sizes = (_FREEDOM + parts @ pull * sizes) / (_FREEDOM + sizes * (causes * precision).sum((1, 2)))
        gain = float(known if log_gain is not None else np.exp(np.clip(-found, -MAX_LOG_GAIN, MAX_LOG_GAIN)))
        bound = MAX_SHIFT_SPREADS * self.strength / self.strength.max()
        return Correction(gain, -(parts[1] + parts[2]).clip(-bound, bound) * self.spreads)


def _places_in_spectrum(band_names: Sequence[str]) -> NDArray:
    """From 0 to 1. Bands that are not known keep their places in the file's order."""
    places = np.linspace(0, 1, len(band_names))
    known = list(
        dict.fromkeys(band for role in _BY_WAVELENGTH if (band := band_for_role(band_names, role)) is not None)
    )
    places[known] = places[sorted(known)]
    return places
