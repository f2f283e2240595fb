"""What is kept of a scene after its survey, and after its granulation."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rsseg.core.keys import key_of
from rsseg.core.limits import MAX_CLASSES
from rsseg.core.workers import Workers
from rsseg.granules.parameters import Granulation
from rsseg.granules.sample import GranuleSample, draw_sample
from rsseg.granules.scaling import Scaling, without_tails
from rsseg.granules.store import Occupancy, Store
from rsseg.scenes.scene import Scene
from rsseg.scenes.survey import survey


@dataclass(frozen=True)
class Surveyed:
    scene: Scene
    scaling: Scaling
    limits: NDArray[np.float64]
    """(2, band): the lowest and highest stored values, but for the tails."""
    valid_pixels: int
    cloud_share: float | None
    distinct: int
    """The number of different spectra, where that could be fewer than the classes."""
    identity: str
    """The same for a copy of the file, wherever it lies."""

    @property
    def key(self) -> str:
        """Changes with the files or their content; a size and a date alone can be another file's too."""
        return key_of(self.scene.fingerprint, self.identity)

    @classmethod
    def of(cls, scene: Scene, granulation: Granulation, workers: Workers | None = None) -> Self:
        found, grid = survey(scene, workers), scene.grid
        trimmed = without_tails(found.values, granulation.tail)
        distinct = len(np.unique(np.random.default_rng(0).random(len(scene.bands)) @ found.values))
        scales = [(band.scale, band.offset) for band in scene.bands]
        return cls(
            scene,
            Scaling.of(trimmed, granulation),
            np.array([trimmed.min(1), trimmed.max(1)]),
            round(found.valid_share * grid.height * grid.width),
            found.cloud_share,
            min(distinct, MAX_CLASSES),
            key_of(hashlib.sha256(found.values.data).hexdigest(), grid.box, grid.transform[:6], scales),
        )


@dataclass(frozen=True)
class Granulated:
    surveyed: Surveyed
    store: Store
    occupancy: list[Occupancy]

    @property
    def scene(self) -> Scene:
        return self.surveyed.scene

    def sample(self, budget: int, workers: Workers) -> GranuleSample:
        return draw_sample(self.store, self.occupancy, budget, workers)
