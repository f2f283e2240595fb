"""Letting neighbouring granules bear on each other's memberships."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsseg.features.views import GranuleFeatures

_PINNED = 1e6


@dataclass(frozen=True)
class Smoothing:
    kind: str = "none"
    """`diffusion` along links between like granules; `product` with the neighbours' mean membership; or `none`."""
    steps: int = 0
    kept: float = 0.0
    """What a granule's own evidence weighs against neighbours that are exactly like it."""
    stray_doubt: float = 0.0
    """Added to a granule's memberships to give its strays' prior; 0 leaves them in their granule's class."""

    @property
    def reach(self) -> int:
        """In cells."""
        return self.steps

    def __call__(self, memberships: NDArray, features: GranuleFeatures, pinned: NDArray | None) -> NDArray:
        if self.kind == "diffusion":
            own = self.kept * features.graph.strengths
            return features.alike.diffuse(memberships, self.steps, own if pinned is None else own + _PINNED * pinned)
        current = memberships
        for _ in range(self.steps):
            current = memberships * np.maximum(features.graph.average(current), 1e-12)
            current /= current.sum(0)
        return current


DIFFUSION = Smoothing("diffusion", 8, 0.03, 0.01)
PRODUCT = Smoothing("product", 4)
