"""The spectrum and texture of a group of bands, from granules' means and spreads. Arrays are (band, granule).

A band's height above its dark level is logged, so that ratios count alike in shade and sun; then standardised, with
far values drawn in, so that clouds and glints claim no class; then turned to its principal components.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled, inlined
from rsseg.core.simd import LANES, aligned_zeros, full, load, log, padded, sqrt, store, where
from rsseg.granules.graph import Graph
from rsseg.granules.sample import GranuleSample

COMPONENTS = 8
_DARK_SPREADS = 1.5
_SQUASH_SPREADS = 1.3
_AGREEMENT = 0.3
_TEXTURE_WEIGHTS, _COOCCURRENCE_WEIGHT = np.array([0.48, 0.35]), 0.25
_TEXTURE_FLOOR, _ROUGHEST, _TEXTURE_SQUASH = 0.2, 10.0, 0.6


class _Transform(NamedTuple):
    """A group's arrays as the kernel takes them."""

    bands: NDArray
    index_bands: NDArray
    limits: NDArray
    dark: NDArray
    centre: NDArray
    spread: NDArray
    projection: NDArray
    texture_floor: NDArray
    texture_projection: NDArray


@dataclass(frozen=True)
class BandGroup:
    bands: NDArray
    index_bands: NDArray
    """(index, 2)"""
    limits: NDArray
    """(2, band)"""
    dark: NDArray
    centre: NDArray
    spread: NDArray
    """Both by band and then by index, after the logarithm."""
    projection: NDArray
    """(component, band and index)"""
    texture_floor: NDArray
    texture_projection: NDArray
    """(component, band)"""
    cooccurrence_weights: NDArray
    texture_centre: NDArray

    def __call__(self, means: NDArray, spreads: NDArray | None = None) -> tuple[NDArray, NDArray]:
        """The spectra and, given `spreads`, the textures before they are centred."""
        count = means.shape[1]
        rows = len(self.projection), 0 if spreads is None else len(self.texture_projection)
        spectra, textures = (aligned_zeros((size, padded(count))) for size in rows)
        arrays = (getattr(self, name) for name in _Transform._fields)
        transform = _Transform(
            *(np.array(a, np.intp if a.dtype.kind == "i" else np.float32, order="C") for a in arrays)
        )
        wide_means = _widened(means)
        _transform(wide_means, wide_means if spreads is None else _widened(spreads), transform, spectra, textures)
        return spectra[:, :count], textures[:, :count]

    def textures(self, of_bands: NDArray, cooccurrence: NDArray) -> NDArray:
        """All texture features, from the second result of a call and the granules' co-occurrence measures."""
        if len(self.cooccurrence_weights):
            of_bands = np.vstack(
                [of_bands, _evened(cooccurrence) * self.cooccurrence_weights[:, None].astype(np.float32)]
            )
        return _TEXTURE_SQUASH * np.arcsinh(
            (of_bands - self.texture_centre[:, None].astype(np.float32)) / _TEXTURE_SQUASH
        )

    def check(self, band_count: int) -> None:
        """Raise unless the arrays fit each other, as the kernel assumes."""
        bands, rows = len(self.bands), len(self.bands) + len(self.index_bands)
        shapes = [
            self.limits.shape,
            self.index_bands.shape[1:],
            self.projection.shape[1:],
            self.texture_projection.shape[1:],
        ]
        shapes += [array.shape for array in (self.dark, self.texture_floor, self.centre, self.spread)]
        is_known = set(np.hstack([self.bands, *self.index_bands]).tolist()) <= set(range(band_count))
        if not is_known or shapes != [(2, bands), (2,), (rows,), (bands,), (bands,), (bands,), (rows,), (rows,)]:
            raise ValueError("its features do not fit its bands")

    @classmethod
    def fit(
        cls,
        sample: GranuleSample,
        bands: list[int],
        index_bands: list[list[int]],
        limits: NDArray,
        components: int | None,
        has_texture: bool,
    ) -> BandGroup:
        """`limits` are every band's range without its tails. With no `components`, the bands stay unturned."""
        means, (low, high) = sample.pick(sample.granules.mean), limits[:, bands]
        spread = np.maximum(means[bands].clip(low[:, None], high[:, None]).std(1, dtype=float), 0.02 * (high - low))
        dark, wide_limits = low - _DARK_SPREADS * spread, np.array([low - _DARK_SPREADS * spread / 2, high + spread])
        pairs = np.array(index_bands, int).reshape(-1, 2)
        heights = means[bands].clip(*wide_limits[:, :, None]) - dark[:, None]
        first, second = means[pairs.T].clip(0)
        plain = np.vstack([np.log(heights), (first - second) / np.maximum(first + second, 1e-20)])
        group = cls(
            np.array(bands), pairs, wide_limits, dark, plain.mean(1), np.maximum(plain.std(1), 1e-3),
            np.eye(len(plain)), np.zeros(len(bands)), np.zeros((0, len(bands))), np.zeros(0), np.zeros(0),
        )  # fmt: skip
        group = replace(group, projection=_spectral_axes(group(means)[0], components))
        return group._with_texture(sample, heights) if has_texture else group

    def _with_texture(self, sample: GranuleSample, heights: NDArray) -> BandGroup:
        """The leading components of the bands' log spreads: how rough a granule is, and in which bands."""
        table, bands = sample.granules, len(self.bands)
        usual = np.median(sample.pick(table.spread)[self.bands] / heights, axis=1) / self.spread[:bands]
        group = replace(self, texture_floor=_TEXTURE_FLOOR * usual + 2e-3, texture_projection=np.eye(bands))
        graph, measures = Graph.of(table), np.zeros((0, len(sample.chosen)))
        roughness = group(*(planes.reshape(len(planes), -1) for planes in (table.mean, table.spread)))[1]
        roughness = sample.pick(graph.average(roughness, 2, graph.strengths))
        variances, axes = _principal_axes(roughness, len(_TEXTURE_WEIGHTS))
        projection = axes * (_TEXTURE_WEIGHTS[: len(axes)] / np.sqrt(variances + 0.1))[:, None]
        if len(table.cooccurrence):
            measures = sample.pick(graph.average(_evened(table.cooccurrence), 2, graph.strengths))
        weights = _COOCCURRENCE_WEIGHT / (measures.std(1) + 0.01)
        centre = np.hstack([projection @ roughness.mean(1), weights * measures.mean(1)])
        return replace(group, texture_projection=projection, cooccurrence_weights=weights, texture_centre=centre)


def _spectral_axes(values: NDArray, components: int | None) -> NDArray:
    """A projection to a total variance of 1. A band that no other band echoes is likely noise, and counts less."""
    spreads = values.std(1, dtype=float) + 1e-12
    correlations = np.atleast_2d(np.cov(values, ddof=0)) / np.outer(spreads, spreads)
    weights = (correlations**4).sum(1) ** _AGREEMENT / spreads
    weighted = values * weights[:, None]
    variances, axes = _principal_axes(weighted, components) if components else (weighted.var(1), np.eye(len(values)))
    return axes * weights / np.sqrt(variances.sum() + 1e-12)


def _principal_axes(values: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """The leading variances, and their axes as rows."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(values, ddof=0)))
    variances, axes = variances[::-1][:count].clip(0), axes.T[::-1][:count]
    return variances, axes * np.where(axes.sum(1, keepdims=True) < 0, -1, 1)


def _evened(cooccurrence: NDArray) -> NDArray:
    contrast, *others = cooccurrence.reshape(3, -1)
    return np.array([np.log1p(contrast), *others])


def _widened(values: NDArray) -> NDArray[np.float32]:
    spare = padded(values.shape[1]) - values.shape[1]
    return np.require(np.pad(values, ((0, 0), (0, spare))) if spare else values, np.float32, ["C", "W"])


@compiled
def _transform(means: NDArray, spreads: NDArray, group: _Transform, spectra: NDArray, textures: NDArray) -> None:
    """Adds to `spectra` and `textures`."""
    for cell in range(0, spectra.shape[1], LANES):
        for row in range(len(group.centre)):
            value = full(means, 0)
            if row < len(group.bands):
                height = (
                    min(max(load(means, (group.bands[row], cell)), group.limits[0, row]), group.limits[1, row])
                    - group.dark[row]
                )
                value = log(height)
                if len(textures):
                    relative = load(spreads, (group.bands[row], cell)) / (height * group.spread[row])
                    roughness = log(min(relative + group.texture_floor[row], _ROUGHEST))
                    _add_along(group.texture_projection, row, roughness, textures, cell)
            else:  # surface reflectance dips below 0 over water
                first = max(load(means, (group.index_bands[row - len(group.bands), 0], cell)), 0)
                second = max(load(means, (group.index_bands[row - len(group.bands), 1], cell)), 0)
                value = (first - second) / max(first + second, 1e-20)
            value = (value - group.centre[row]) * (1 / (group.spread[row] * _SQUASH_SPREADS))
            value = _arcsinh(value)
            _add_along(group.projection, row, value, spectra, cell)


@inlined
def _add_along(projection: NDArray, row: int, value: Any, out: NDArray, cell: int) -> None:
    for axis in range(len(out)):
        if projection[axis, row]:  # while a group is fitted, its projections are identities
            store(out, (axis, cell), load(out, (axis, cell)) + value * projection[axis, row])


@inlined
def _arcsinh(value: Any) -> Any:
    size = log(max(value, 0 - value) + sqrt(value * value + 1))
    return where(value < 0, 0 - size, size)
