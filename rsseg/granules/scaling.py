"""A scene's own band scaling, under which its superpixels are drawn.

`Scaling.of` standardises the bands and reduces them to their leading principal components, the guide channels that SLIC
sees. It serves granulation only: granule means stay in the bands' stored units, and features have a scale of their own.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import inlined
from rsseg.core.simd import load, where
from rsseg.granules.parameters import Granulation
from rsseg.scenes.scene import BandSet

_OVERFLOW_SPREADS = 1000
"""Values are clipped this far from the centre, so that an undeclared fill value cannot overflow a sum."""


class Scaling(NamedTuple):
    """A tuple of arrays, so that compiled loops can take it."""

    centre: NDArray[np.float32]
    """(band,)"""
    spread: NDArray[np.float64]
    """(band,): the standard deviation without the tails; 0 for a constant band."""
    limit: NDArray[np.float32]
    """(band,): the farthest that a value may lie from the centre."""
    projection: NDArray[np.float32]
    """(channel, band): centred values to guide channels, whose squared distance is a mean over standardised bands."""
    factors: NDArray[np.float64]
    """(band,): what standardises each in that mean; 0 for a band that granules do not follow."""

    @classmethod
    def of(cls, trimmed: NDArray[np.float64], granulation: Granulation, band_sets: Sequence[BandSet] = ()) -> Self:
        """From a (band, pixel) sample `without_tails`. By default, all its bands are one image."""
        centre = trimmed.mean(1)
        spread = np.where(np.ptp(trimmed, axis=1) > 0, trimmed.std(1), 0)
        factors = _guide_factors(spread, band_sets or [BandSet("image", "optical", range(len(spread)))])
        standard = (trimmed - centre[:, None]) * factors[:, None]
        variances, axes = np.linalg.eigh(standard @ standard.T / standard.shape[1])
        needed = 1 + np.searchsorted(np.cumsum(variances[::-1]), granulation.guide_variance * variances.sum())
        leading = axes.T[::-1][: min(needed, granulation.guide_channels)]
        return cls(
            centre=centre.astype(np.float32),
            spread=spread,
            limit=(_OVERFLOW_SPREADS * spread).astype(np.float32),
            projection=np.ascontiguousarray(leading * factors, np.float32),
            factors=factors,
        )


def _guide_factors(spread: NDArray[np.float64], band_sets: Sequence[BandSet]) -> NDArray[np.float64]:
    guides = [own for own in band_sets if own.is_guide]
    factors = np.zeros_like(spread)
    for own in guides:
        varying = [band for band in own.bands if spread[band]]
        share = own.variance / sum(other.variance for other in guides)
        # Components keep their sizes, as the least are mostly noise.
        scales = np.sqrt((spread[varying] ** 2).mean()) if own.kind == "season" and varying else spread[varying]
        factors[varying] = (share / max(len(varying), 1)) ** 0.5 / scales
    return factors


def without_tails(values: NDArray[np.float64], tail: float) -> NDArray[np.float64]:
    """Clip the share `tail` at both ends of each row, unless all its variety lies there."""
    ordered = np.sort(values, axis=1)
    cut = int(tail * values.shape[1])
    low = ordered[:, [cut]]
    high = ordered[:, [-1 - cut]]
    return np.where(low < high, values.clip(low, high), values)


@inlined
def centred(values: NDArray, valid: NDArray, band: int, row: int, column: int, scaling: Scaling) -> Any:
    """A vector of (band, row, column) `values`, centred and kept from overflowing; 0 where not valid."""
    limit = scaling.limit[band]
    is_valid = load(valid, (row, column)) > 0
    value = load(values, (band, row, column)) - scaling.centre[band]
    return where(is_valid, min(max(value, -limit), limit), 0)
