"""Kernels as explicit features (Nystrom's method), so that kernel clustering is linear in the points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.points import Points, squared_distances
from rsseg.cluster.rules import Anchoring, Rule
from rsseg.cluster.starts import summarise
from rsseg.config.schema import Kernel

LANDMARKS = 32
_SCALING_POINTS = 4096
_KEPT_VARIANCE = 0.99


class Views(NamedTuple):
    """Which rows of the features hold what."""

    spectrum: range
    neighbours: range = range(0)
    texture: range = range(0)
    origin: NDArray | None = None
    """Where a spectrum of zeros would lie, if features are centred."""

    @property
    def rows(self) -> list[int]:
        return [*self.spectrum, *self.neighbours, *self.texture]


@dataclass(frozen=True)
class FeatureMap:
    """Turns some rows of the features into one block of columns."""

    rows: NDArray
    kind: str
    origin: NDArray
    width: float
    landmarks: NDArray
    """(row, landmark)"""
    projection: NDArray
    offset: NDArray

    @classmethod
    def linear(cls, rows: Sequence[int], projection: NDArray) -> FeatureMap:
        nothing = np.zeros((len(rows), 0))
        return cls(np.array(rows), "linear", np.zeros(len(rows)), 1.0, nothing, projection, np.zeros(len(projection)))

    @classmethod
    def of_kernel(cls, kind: str, rows: Sequence[int], origin: NDArray, width: float, landmarks: NDArray) -> FeatureMap:
        """Features whose dot products are the kernel's values, exactly so among the landmarks."""
        raw = replace(cls.linear(rows, np.eye(len(rows))), kind=kind, origin=origin, width=width)
        if kind in ("linear", "cosine"):
            return raw
        raw = replace(raw, landmarks=(landmarks - origin[:, None]) / width)
        variances, axes = np.linalg.eigh(raw._similarities(landmarks))
        kept = variances > 1e-6 * variances[-1]
        return replace(raw, projection=(axes[:, kept] / np.sqrt(variances[kept])).T, offset=np.zeros(kept.sum()))

    def __call__(self, values: NDArray) -> NDArray:
        block = self.projection.astype(values.dtype) @ self._similarities(values[self.rows])
        block -= self.offset[:, None].astype(values.dtype)
        return block

    def standardised(self, points: Points) -> FeatureMap:
        """Centred, scaled to a total variance of 1, and without the directions in which `points` barely vary."""
        block = points.with_values(self(points.values.astype(float)))
        centred = block.values - block.mean[:, None]
        variances, axes = np.linalg.eigh((centred * block.weights) @ centred.T / block.total_weight)
        kept = 1 + np.searchsorted(np.cumsum(variances[::-1]), _KEPT_VARIANCE * variances.sum())
        rotation = axes.T[::-1][:kept] / np.sqrt(max(variances[::-1][:kept].sum(), 1e-12))
        return replace(self, projection=rotation @ self.projection, offset=rotation @ (self.offset + block.mean))

    def _similarities(self, view: NDArray) -> NDArray:
        view = (view - self.origin[:, None].astype(view.dtype)) / view.dtype.type(self.width)
        landmarks = self.landmarks.astype(view.dtype)
        match self.kind:
            case "gaussian":
                exponents = squared_distances(landmarks, view)
                return np.exp(-np.minimum(exponents, 40, out=exponents), out=exponents)
            case "polynomial":
                return (1 + landmarks.T @ view) ** 2
            case "cosine":
                return view / np.maximum(np.linalg.norm(view, axis=0), 1e-12)
        return view


@dataclass(frozen=True)
class Embedding:
    maps: tuple[FeatureMap, ...]

    @classmethod
    def of_kernels(
        cls, kernels: Sequence[Kernel], views: Views, sites: Sequence[Points], rng: np.random.Generator
    ) -> Embedding:
        """Landmarks are centres of the sites' own k-means centres, so they are shared and none is a raw point."""
        samples = [site.sample(max(_SCALING_POINTS // len(sites), 8 * LANDMARKS), rng) for site in sites]
        everything, maps = Points.pooled(samples), []
        landmarks = {}
        for kernel in kernels:
            rows = list(getattr(views, kernel.view))
            if kernel.view not in landmarks and kernel.kind in ("gaussian", "polynomial"):
                centres = [summarise(site.with_values(site.values[rows]), LANDMARKS, rng) for site in samples]
                landmarks[kernel.view] = summarise(Points.pooled(centres), LANDMARKS, rng).values.astype(float)
            origin = everything.mean[rows]
            if kernel.kind == "cosine":
                origin = np.zeros(len(rows)) if views.origin is None or kernel.view == "texture" else views.origin
            width = kernel.width * np.sqrt(2 * everything.variances[rows].sum()) or 1.0
            raw = FeatureMap.of_kernel(kernel.kind, rows, origin, width, landmarks.get(kernel.view, np.zeros(0)))
            maps.append(raw.standardised(everything))
        return cls(tuple(maps))

    @property
    def blocks(self) -> tuple[int, ...]:
        return tuple(len(feature_map.projection) for feature_map in self.maps)

    def __call__(self, points: Points) -> Points:
        return points.with_values(np.vstack([feature_map(points.values) for feature_map in self.maps]))


@dataclass(frozen=True)
class Embedded(Rule):
    embedding: Embedding
    rule: Rule

    def bounds(self, points: Points) -> NDArray:
        return self.rule.bounds(self.embedding(points))

    def anchored(self, points: Points, anchoring: Anchoring) -> Rule:
        return replace(self, rule=self.rule.anchored(self.embedding(points), anchoring))
