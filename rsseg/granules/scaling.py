"""A scene's own band scaling, under which its superpixels are drawn."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rsseg.jit import kernel

TAIL = 0.001
"""The share of values at each end that has no say in a band's spread."""
_KEPT_VARIANCE = 0.99
_MAX_CHANNELS = 12
_OVERFLOW_SPREADS = 1000


class Scaling(NamedTuple):
    centre: NDArray[np.float64]
    """(band,)"""
    spread: NDArray[np.float64]
    """(band,): the standard deviation without the tails; 0 for a constant band."""
    projection: NDArray[np.float32]
    """(channel, band): centred values to guide channels, whose squared distance is a mean over standardised bands."""

    @classmethod
    def of(cls, trimmed: NDArray[np.float64]) -> Self:
        """From a (band, pixel) sample `without_tails`."""
        centre, spread = trimmed.mean(1), np.where(np.ptp(trimmed, axis=1) > 0, trimmed.std(1), 0)
        varying = max(np.count_nonzero(spread), 1)
        factors = np.divide(varying**-0.5, spread, out=np.zeros_like(spread), where=spread > 0)
        standard = (trimmed - centre[:, None]) * factors[:, None]
        variances, axes = np.linalg.eigh(standard @ standard.T / standard.shape[1])
        needed = 1 + np.searchsorted(np.cumsum(variances[::-1]), _KEPT_VARIANCE * variances.sum())
        leading = axes.T[::-1][: min(needed, _MAX_CHANNELS)]
        return cls(centre, spread, np.ascontiguousarray(leading * factors, np.float32))


def without_tails(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Clip each row's tails, unless all its variety lies in them."""
    ordered = np.sort(values, axis=1)
    cut = int(TAIL * values.shape[1])
    low, high = ordered[:, [cut]], ordered[:, [-1 - cut]]
    return np.where(low < high, values.clip(low, high), values)


@kernel
def centre_row(values: NDArray, valid: NDArray, row: int, scaling: Scaling, out: NDArray[np.float32]) -> None:
    """Write one row of (band, row, column) `values`, centred, to (band, column) `out`; 0 where not valid."""
    for band in range(values.shape[0]):
        centre, limit = scaling.centre[band], np.float32(_OVERFLOW_SPREADS * scaling.spread[band])
        for column in range(values.shape[2]):
            value = min(max(np.float32(values[band, row, column] - centre), -limit), limit)
            out[band, column] = value if valid[row, column] else np.float32(0)
