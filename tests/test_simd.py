"""The vector operations that kernels are written in, against NumPy."""

import numpy as np
import pytest
from numba import njit

from rsseg.core.simd import LANES, exp, load, log, store, total, where


@njit
def through_lanes(x, out):
    whole = 0.0
    for first in range(0, len(x), LANES):
        value = load(x, (first,))
        store(out, (0, first), exp(value))
        store(out, (1, first), log(exp(value)))
        store(out, (2, first), where(value < 1, 2 - value / 4, max(value * value, 9)))
        whole += total(value)
    return whole


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-6), ("float64", 1e-13)])
def test_lanes_compute_as_numpy_does(dtype, tolerance):
    x = np.linspace(-30, 40, 64 * LANES, dtype=dtype)
    out = np.empty((3, len(x)), dtype)
    assert through_lanes(x, out) == pytest.approx(x.sum(dtype=float), rel=tolerance)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=tolerance)
    np.testing.assert_allclose(out[1], x, atol=tolerance)
    np.testing.assert_allclose(out[2], np.where(x < 1, 2 - x / 4, np.maximum(x * x, 9)), rtol=tolerance)
