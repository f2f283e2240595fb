"""Spatial context in painting: neighbouring granules bear on each other's memberships.

`diffusion` is label propagation (Zhou et al. 2004) along links between like granules, so it stops at edges. `product`
multiplies each membership by the neighbours' mean, as spatial FCM does. A classifier needs neither, as its views look
around already; it classes single pixels instead. A method names one of SMOOTHINGS.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rsseg.features.views import GranuleFeatures


@dataclass(frozen=True)
class Smoothing:
    kind: str = "none"
    """`diffusion`, `product` or `none`."""
    steps: int = 0
    own_weight: float = 0.0
    """In diffusion, what a granule's own evidence weighs against neighbours that are exactly like it."""
    thin_prior: float = 0.0
    """Added to a granule's memberships to give the prior of its thin-feature pixels; 0 leaves them in its class."""
    pixel_doubt: float = 0.0
    """A pixel is classed by its own features if its distance from its granule, times this, exceeds the log odds of
    that granule's two strongest classes; with 0, none is."""
    blend_pixels: int = 64
    """Neighbouring regions' memberships are blended this far to each side of their border..."""
    least_blend_cells: int = 12
    """...and at least this far, where granules are large."""

    @property
    def reach(self) -> int:
        """In cells."""
        return self.steps

    def __call__(self, memberships: NDArray, features: GranuleFeatures) -> NDArray:
        """The (cluster, cell) `memberships` smoothed."""
        if self.kind == "diffusion":
            own = self.own_weight * features.graph.strengths
            return features.alike.diffuse(memberships, self.steps, own)
        current = memberships
        for _ in range(self.steps):
            current = memberships * np.maximum(features.graph.average(current), 1e-12)
            current /= current.sum(0)
        return current


SMOOTHINGS = {
    "none": Smoothing(),
    "diffusion": Smoothing("diffusion", steps=8, own_weight=0.05, thin_prior=0.01),
    "product": Smoothing("product", steps=4),
    "pixels": Smoothing(pixel_doubt=2.0),
}
