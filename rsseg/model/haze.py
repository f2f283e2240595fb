"""Telling haze and gain from other cover, between scenes that share no ground.

A scene's mean spectrum differs from the usual one by four causes, each with its own shape across the bands and a
heavy-tailed size: gain (along the spectrum itself), haze (smooth, strongest in the blue), one band's calibration, and
cover (along the variation found within scenes). The first three are taken out.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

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
"""The usual variance of each cause."""
_FREEDOM = 2
MAX_LOG_GAIN, MAX_SHIFT_SPREADS = 0.3, 3.0


def estimate_haze(
    means: NDArray, covariance: NDArray, band_names: Sequence[str], centre: NDArray | None = None
) -> tuple[NDArray, NDArray, NDArray]:
    """Correcting (scene, band) gains and offsets for `means`, given the `covariance` within scenes; and the usual mean."""
    spreads = np.sqrt(np.diag(covariance))
    spreads = np.where(spreads > 0, spreads, 1)
    means = means / spreads
    usual = level = means.mean(0) if centre is None else centre / spreads
    place = _places_in_spectrum(band_names)
    strength = 1.6 - 1.2 * place
    haze = np.outer(strength, strength) * np.exp(-((place[:, None] - place) ** 2))
    causes = np.array(
        [
            _GAIN * np.outer(level, level),
            _HAZE * haze,
            _BAND * np.eye(len(place)),
            _COVER * covariance / np.outer(spreads, spreads),
        ]
    )
    sizes = np.ones((len(means), len(causes)))
    for _ in range(10):
        precisions = np.linalg.inv(np.tensordot(sizes, causes, 1))
        if centre is None:
            usual = np.linalg.solve(precisions.sum(0), np.einsum("sab,sb->a", precisions, means))
        pulls = np.einsum("sab,sb->sa", precisions, means - usual)
        parts = sizes[:, :, None] * np.einsum("cab,sb->sca", causes, pulls)
        gains = np.exp(-(sizes[:, :1] * _GAIN * (pulls @ level)[:, None]).clip(-MAX_LOG_GAIN, MAX_LOG_GAIN))
        seen = sizes * np.einsum("sab,cba->sc", precisions, causes)
        sizes = (_FREEDOM + sizes * np.einsum("sca,sa->sc", parts, pulls)) / (_FREEDOM + seen)
    offsets = (
        (1 - gains) * means - parts[:, 0] - (parts[:, 1] + parts[:, 2]).clip(-MAX_SHIFT_SPREADS, MAX_SHIFT_SPREADS)
    )
    return gains * np.ones_like(means), offsets * spreads, usual * spreads


def _places_in_spectrum(band_names: Sequence[str]) -> NDArray:
    """From 0 to 1. Bands that are not known keep their places in the file's order."""
    places = np.linspace(0, 1, len(band_names))
    known = list(
        dict.fromkeys(band for role in _BY_WAVELENGTH if (band := band_for_role(band_names, role)) is not None)
    )
    places[known] = places[sorted(known)]
    return places
