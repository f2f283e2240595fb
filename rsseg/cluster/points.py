"""Weighted points, laid out for the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.links import Links
from rsseg.core.simd import aligned_zeros, padded


@dataclass(frozen=True)
class Points:
    padded_values: NDArray
    padded_weights: NDArray
    count: int
    links: Links = field(default_factory=Links.none)

    @classmethod
    def of(cls, values: NDArray, weights: NDArray | None = None) -> Points:
        """From (feature, point) values. float32 stays so; anything else becomes float64."""
        dtype, count = np.float32 if values.dtype == np.float32 else np.float64, values.shape[1]
        points = cls(aligned_zeros((len(values), padded(count)), dtype), aligned_zeros((padded(count),), dtype), count)
        points.values[:], points.weights[:] = values, 1 if weights is None else weights
        return points

    @classmethod
    def pooled(cls, sites: Sequence[Points]) -> Points:
        if len(sites) == 1:
            return sites[0]
        whole = cls.of(np.hstack([site.values for site in sites]), np.hstack([site.weights for site in sites]))
        return replace(whole, links=Links.joined([site.links for site in sites], [site.count for site in sites]))

    @property
    def values(self) -> NDArray:
        return self.padded_values[:, : self.count]

    @property
    def weights(self) -> NDArray:
        return self.padded_weights[: self.count]

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum(dtype=float))

    @cached_property
    def mean(self) -> NDArray[np.float64]:
        return (self.values @ self.weights).astype(float) / self.total_weight

    @cached_property
    def variances(self) -> NDArray[np.float64]:
        pairs = zip(self.values, self.mean.astype(self.values.dtype), strict=True)
        return np.array([(row - mean) ** 2 @ self.weights for row, mean in pairs], float) / self.total_weight

    def link_gaps(self) -> NDArray:
        """(feature, link): the differences between neighbours."""
        return self.values.take(self.links.firsts, axis=1) - self.values.take(self.links.seconds, axis=1)

    def rows(self, first: int, last: int) -> Points:
        return replace(self, padded_values=self.padded_values[first:last])

    def with_values(self, values: NDArray) -> Points:
        return replace(Points.of(values, self.weights), links=self.links)

    def with_weights(self, weights: NDArray | float) -> Points:
        padded_weights = aligned_zeros(self.padded_weights.shape, self.padded_weights.dtype)
        padded_weights[: self.count] = weights
        return replace(self, padded_weights=padded_weights)

    def normalised(self) -> Points:
        return self.with_weights(self.weights / self.total_weight)

    def take(self, chosen: NDArray) -> Points:
        return replace(
            Points.of(self.values[:, chosen], self.weights[chosen]), links=self.links.among(chosen, self.count)
        )

    def sample(self, limit: int, rng: np.random.Generator) -> Points:
        """At most `limit` of the points that have weight."""
        if self.count <= limit and self.weights.all():
            return self
        weighted = np.flatnonzero(self.weights)
        return self.take(np.sort(rng.choice(weighted, min(limit, len(weighted)), replace=False)))


def squared_distances(first: NDArray, second: NDArray) -> NDArray:
    """Between the columns of two (feature, point) arrays."""
    products = (-2 * first.T) @ second
    products += np.einsum("fp,fp->p", first, first)[:, None]
    products += np.einsum("fp,fp->p", second, second)
    return np.maximum(products, 0, out=products)
