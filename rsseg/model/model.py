"""Everything that painting needs, and nothing of the scenes themselves."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.cluster.classifier import LocalResidual
from rsseg.cluster.gaussians import Gaussians
from rsseg.cluster.rules import Rule
from rsseg.config.schema import LegendEntry
from rsseg.core.legend import Legend
from rsseg.features.normalise import GainOffset, RadiometricReference
from rsseg.features.views import FeatureSpace
from rsseg.granules.table import GranuleTable
from rsseg.model.regions import RegionGrid, RegionPolygons
from rsseg.model.smoothing import Smoothing

FIT_SECTIONS = ("features", "granules", "clustering")
"""The config's sections that a model records, and that cannot change without a new fit."""


@dataclass(frozen=True)
class SceneFit:
    """How one scene takes the legend."""

    identity: str
    calibration: GainOffset
    regions: str | None
    """The fingerprint of the regions that `rules` follow."""
    rules: tuple[Rule, ...]
    """The scene's own; or, with regions, one for the ground outside them all and then one for each."""
    surroundings: LocalResidual | None = None


@dataclass(frozen=True)
class Model:
    key: str
    settings: dict[str, Any]
    band_names: tuple[str, ...]
    step: int
    compactness: float
    yardstick: RadiometricReference
    space: FeatureSpace
    shared: Rule
    """Its clusters are the classes of `legend`, in order."""
    collaboration: float
    """How firmly a new site is anchored to `shared`; 0 where sites do not adapt."""
    fuzzifier: float
    smoothing: Smoothing
    legend: Legend
    legend_entries: tuple[LegendEntry, ...]
    class_spectra: NDArray
    """(2, class, band): means and standard deviations on the common scale."""
    class_shares: NDArray
    familiar: Gaussians
    """Each class's usual spectra, for judging how well a scene fits."""
    usual_distances: NDArray
    """The median and the 99th percentile of the founders' distances from those."""
    regions: RegionGrid | RegionPolygons | None
    founders: tuple[SceneFit, ...]
    record: dict[str, Any]

    def check(self) -> None:
        """Kernels trust their arrays' shapes, so a model from a file is first tried on one granule."""
        bands = len(self.band_names)
        for fit in self.founders:
            if fit.surroundings:
                fit.surroundings.check(len(self.legend))
        for group in self.space.groups:
            group.check(bands)
        points = self.space.features(GranuleTable.none((1, 1), bands, self.space.has_cooccurrence)).points
        for rule in (self.shared, *(rule for fit in self.founders for rule in fit.rules)):
            if not np.isfinite(memberships := rule.memberships(points)).all() or len(memberships) != len(self.legend):
                raise ValueError("its rules do not give its classes")
