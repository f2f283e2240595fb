"""A scene's own band scaling, under which its superpixels are drawn."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import inlined
from rsseg.core.simd import load, where
from rsseg.granules.parameters import Granulation

_OVERFLOW_SPREADS = 1000


class Scaling(NamedTuple):
    centre: NDArray[np.float32]
    """(band,)"""
    spread: NDArray[np.float64]
    """(band,): the standard deviation without the tails; 0 for a constant band."""
    limit: NDArray[np.float32]
    projection: NDArray[np.float32]
    """(channel, band): centred values to guide channels, whose squared distance is a mean over standardised bands."""

    @classmethod
    def of(cls, trimmed: NDArray[np.float64], granulation: Granulation) -> Self:
        """From a (band, pixel) sample `without_tails`."""
        centre, spread = trimmed.mean(1), np.where(np.ptp(trimmed, axis=1) > 0, trimmed.std(1), 0)
        varying = int(np.count_nonzero(spread)) or 1
        factors = np.divide(varying**-0.5, spread, out=np.zeros_like(spread), where=spread > 0)
        standard = (trimmed - centre[:, None]) * factors[:, None]
        variances, axes = np.linalg.eigh(standard @ standard.T / standard.shape[1])
        needed = 1 + np.searchsorted(np.cumsum(variances[::-1]), granulation.guide_variance * variances.sum())
        leading = axes.T[::-1][: min(needed, granulation.guide_channels)]
        return cls(
            centre.astype(np.float32),
            spread,
            (_OVERFLOW_SPREADS * spread).astype(np.float32),
            np.ascontiguousarray(leading * factors, np.float32),
        )


def without_tails(values: NDArray[np.float64], tail: float) -> NDArray[np.float64]:
    """Clip each row's tails, unless all its variety lies in them."""
    ordered = np.sort(values, axis=1)
    cut = int(tail * values.shape[1])
    low, high = ordered[:, [cut]], ordered[:, [-1 - cut]]
    return np.where(low < high, values.clip(low, high), values)


@inlined
def centred(values: NDArray, valid: NDArray, band: int, row: int, column: int, scaling: Scaling) -> Any:
    """A vector of (band, row, column) `values`, centred and kept from overflowing; 0 where not valid."""
    limit = scaling.limit[band]
    return where(
        load(valid, (row, column)) > 0,
        min(max(load(values, (band, row, column)) - scaling.centre[band], -limit), limit),
        0,
    )
