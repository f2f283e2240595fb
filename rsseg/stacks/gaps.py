"""Fills the gaps of a series from the dates that saw each pixel. The entry point is `GapModel.fit`.

The dates and bands of a pixel are taken to be a few common factors plus noise (factor analysis), and a gap gets its
expected value given what was seen. So a field that was seen only in spring gets the summer of the fields that it then
resembled, where interpolation in time would miss the harvest and leave the cloud's outline. The fit starts from that
interpolation, which therefore decides between dates that never see the same ground.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled, inlined
from rsseg.core.simd import LANES, aligned_empty, aligned_zeros, bits, full, load, padded, sqrt, store

_FACTORS = 16
_ROUNDS = 4
_POINTS = 5000
_NOISE_POINTS = 50
"""Each date's and band's noise is drawn towards the mean of all, which counts as so many points."""
_LEAST_NOISE = 0.02
_ROWS_AT_ONCE = 4
"""The compiled product keeps so many sums in registers, so matrices are padded to it."""


class _Matrices(NamedTuple):
    means: NDArray
    """(date x band,)"""
    loadings: NDArray
    """(date x band, factor)"""
    pulls: NDArray
    """(factor, date x band): the loadings over the noise."""
    precisions: NDArray
    """(pair of factors, date): the lower triangle of what each date tells of the factors."""


@dataclass(frozen=True)
class GapModel:
    matrices: _Matrices

    @classmethod
    def fit(cls, values: NDArray, trust: NDArray, times: NDArray) -> GapModel:
        """From (date x band, pixel) standard `values` and (date, pixel) `trust`. `times` are the dates', rising."""
        seen = np.flatnonzero(trust.any(0))[:_POINTS]
        values, trust = values[:, seen], trust[:, seen]
        weights = trust.repeat(len(values) // len(trust), axis=0)
        filled = _interpolated(values.reshape(len(trust), -1, len(seen)), trust, times).reshape(values.shape)
        factors = min(_FACTORS, len(values) - 1)
        for _ in range(_ROUNDS):
            means = filled.mean(1)
            centred = filled - means[:, None]
            variances, axes = leading_axes(centred, factors)
            squares = ((centred - axes.T @ (axes @ centred)) ** 2 * weights).sum(1)
            # The residuals lack the share of the noise that lies along the factors.
            squares *= len(values) / (len(values) - factors)
            usual = squares.sum() / weights.sum()
            noise = (squares + _NOISE_POINTS * usual) / (weights.sum(1) + _NOISE_POINTS) + _LEAST_NOISE
            model = cls._of(means, axes.T * np.sqrt(variances), noise, len(trust))
            filled = model.filled(values, trust)
        return model

    @classmethod
    def _of(cls, means: NDArray, loadings: NDArray, noise: NDArray, dates: int) -> GapModel:
        pulls = loadings / noise[:, None]
        by_date = np.einsum("tbf,tbg->fgt", *(own.reshape(dates, -1, own.shape[1]) for own in (loadings, pulls)))
        matrices = (loadings, pulls.T, by_date[np.tril_indices(loadings.shape[1])])
        padded_matrices = (np.pad(own, ((0, -len(own) % _ROWS_AT_ONCE), (0, 0))) for own in matrices)
        return cls(_Matrices(*(np.ascontiguousarray(own, np.float32) for own in (means, *padded_matrices))))

    def fill(self, values: NDArray, trust: NDArray) -> None:
        """Complete `values` in place. Both are padded to whole vectors."""
        rows = max(len(own) for own in self.matrices)
        _fill(values, trust, self.matrices, *aligned_empty((4, max(rows, len(trust)), LANES)))

    def filled(self, values: NDArray, trust: NDArray) -> NDArray:
        """As `fill`, on a copy."""
        count = values.shape[1]
        wide_values, wide_trust = (aligned_zeros((len(own), padded(count))) for own in (values, trust))
        wide_values[:, :count] = values
        wide_trust[:, :count] = trust
        self.fill(wide_values, wide_trust)
        return wide_values[:, :count]


def leading_axes(centred: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The greatest variances of (feature, point) values, and their axes as rows, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((len(centred), min(2 * count, len(centred))), np.float32)
    for _ in range(3):
        basis, _ = np.linalg.qr(centred @ (centred.T @ basis))
    reduced = (basis.T @ centred).astype(float)
    variances, axes = np.linalg.eigh(reduced @ reduced.T / centred.shape[1])
    return variances[::-1][:count].clip(0), (basis @ axes).T[::-1][:count].astype(np.float32)


def _interpolated(values: NDArray, trust: NDArray, times: NDArray) -> NDArray:
    """(date, band, pixel), with each gap between its neighbours in time, and at its own date's level."""
    weights = trust[:, None]
    levels = np.zeros((*values.shape[:2], 1), np.float32)
    for _ in range(_ROUNDS):
        own = ((values - levels) * weights).sum(0) / weights.sum(0)
        levels = ((values - own) * weights).sum(2, keepdims=True) / (weights.sum(2, keepdims=True) + 1)

    numbers = np.arange(len(values))[:, None]
    is_seen = trust >= trust.max(0) / 2
    before = np.maximum.accumulate(np.where(is_seen, numbers, -1))
    after = np.minimum.accumulate(np.where(is_seen, numbers, len(values))[::-1])[::-1]
    before, after = np.where(before < 0, after, before), np.where(after == len(values), before, after)
    share = ((times[:, None] - times[before]) / np.maximum(times[after] - times[before], 1)).clip(0, 1)
    first, second = (np.take_along_axis(values - levels, ends[:, None], axis=0) for ends in (before, after))
    return levels + first + (second - first) * share[:, None].astype(np.float32)


@compiled
def _fill(
    values: NDArray, trust: NDArray, model: _Matrices, own: NDArray, seen: NDArray, lower: NDArray, factors: NDArray
) -> None:
    """The last four are scratch."""
    bands = len(values) // len(trust)
    for point in range(0, values.shape[1], LANES):
        has_gap = 0
        for date in range(len(trust)):
            store(seen, (date, 0), load(trust, (date, point)))
            has_gap |= bits(load(trust, (date, point)) < 1)
        if not has_gap:
            continue
        for date in range(len(trust)):
            for row in range(date * bands, (date + 1) * bands):
                store(own, (row, 0), (load(values, (row, point)) - model.means[row]) * load(seen, (date, 0)))
        _multiply(model.precisions, seen, lower)
        _multiply(model.pulls, own, factors)
        _solve(lower, factors, model.loadings.shape[1])
        _multiply(model.loadings, factors, own)
        for date in range(len(trust)):
            for row in range(date * bands, (date + 1) * bands):
                expected = load(own, (row, 0)) + model.means[row]
                store(values, (row, point), expected + (load(values, (row, point)) - expected) * load(seen, (date, 0)))


@inlined
def _multiply(matrix: NDArray, vectors: NDArray, out: NDArray) -> None:
    for row in range(0, len(matrix), _ROWS_AT_ONCE):
        first = second = third = fourth = full(vectors, 0)
        for column in range(matrix.shape[1]):
            value = load(vectors, (column, 0))
            first += value * matrix[row, column]
            second += value * matrix[row + 1, column]
            third += value * matrix[row + 2, column]
            fourth += value * matrix[row + 3, column]
        store(out, (row, 0), first)
        store(out, (row + 1, 0), second)
        store(out, (row + 2, 0), third)
        store(out, (row + 3, 0), fourth)


@inlined
def _solve(lower: NDArray, right: NDArray, size: int) -> None:
    """Replace `right` by x, where (I + A) x = `right`, by Cholesky's method. `lower` holds A's triangle, by rows."""
    for row in range(size):
        start = row * (row + 1) // 2
        for column in range(row + 1):
            other = column * (column + 1) // 2
            value = load(lower, (start + column, 0))
            for inner in range(column):
                value -= load(lower, (start + inner, 0)) * load(lower, (other + inner, 0))
            if column < row:
                store(lower, (start + column, 0), value * load(lower, (other + column, 0)))
            else:  # the diagonal is kept as its inverse
                store(lower, (start + row, 0), 1 / sqrt(max(value, 0) + 1))
        value = load(right, (row, 0))
        for column in range(row):
            value -= load(lower, (start + column, 0)) * load(right, (column, 0))
        store(right, (row, 0), value * load(lower, (start + row, 0)))
    for row in range(size - 1, -1, -1):
        start = row * (row + 1) // 2
        value = load(right, (row, 0)) * load(lower, (start + row, 0))
        store(right, (row, 0), value)
        for column in range(row):
            store(right, (column, 0), load(right, (column, 0)) - load(lower, (start + column, 0)) * value)
