"""Gaussian blurs over the raster of cells, for the views that look beyond a granule's neighbours.

Cells with no granule have no say: each result is a mean over those that have one (normalised convolution).
"""

import math

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, aligned_zeros, full, load, padded, store

_REACH_SIGMAS = 2
_LEAST_WEIGHT = 1e-9


def blur_reach(sigma: float) -> int:
    """In cells."""
    return math.ceil(_REACH_SIGMAS * sigma)


def blurred(values: NDArray, has_granule: NDArray[np.bool_], sigma: float) -> NDArray[np.float32]:
    """(plane, cell) `values` of the (row, column) cells `has_granule`, blurred by `sigma` cells."""
    reach = blur_reach(sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)
    rows, columns = has_granule.shape
    # Rows are laid end to end with empty cells between them, so that both passes are plain shifts.
    stride = padded(columns + reach)
    source, across, result = aligned_zeros((3, rows + 2 * reach, stride))
    inside = np.s_[reach : reach + rows, :columns]

    def blur(plane: NDArray) -> NDArray:
        np.multiply(plane, has_granule, out=source[inside])
        _convolve(source.reshape(-1), taps, 1, reach * stride, across.reshape(-1))
        _convolve(across.reshape(-1), taps, stride, reach * stride, result.reshape(-1))
        return result[inside]

    factors = 1 / np.maximum(blur(has_granule), np.float32(_LEAST_WEIGHT))
    planes = np.empty((len(values), rows, columns), np.float32)
    for plane, target in zip(values, planes, strict=True):
        np.multiply(blur(plane.reshape(rows, columns)), factors, out=target)
    return planes.reshape(len(values), -1)


@compiled
def _convolve(values: NDArray, taps: NDArray, step: int, margin: int, out: NDArray) -> None:
    first = -(len(taps) // 2) * step
    for cell in range(margin, len(values) - margin, LANES):
        weighted = full(values, 0)
        for tap in range(len(taps)):
            weighted += load(values, (cell + first + tap * step,)) * taps[tap]
        store(out, (cell,), weighted)
