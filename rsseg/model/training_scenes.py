"""Chooses the scenes of a large batch on which its model is fitted.

The others join that model afterwards as anchored sites, so memory does not grow with their number. The choice is part
systematic and part farthest-point sampling (Gonzalez 1985) on the surveys; it may miss a class that few scenes hold.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.features.gain_offset import GainOffset
from rsseg.model.surveyed import Surveyed

MAX_TRAINING_SCENES = 32
_SHARE_A_ROUND = 0.75
"""Scenes with samples may take this share of the places, and evenly spread ones this share of the rest."""


def choose_training_scenes(scenes: Mapping[str, Surveyed], labelled: Sequence[str]) -> list[str]:
    """Scenes with samples; then some evenly spread; then those least like any so far, which may hold a rare class."""
    names = list(scenes)
    if len(names) <= MAX_TRAINING_SCENES:
        return names
    chosen = evenly_spread(labelled, int(_SHARE_A_ROUND * MAX_TRAINING_SCENES))
    chosen |= evenly_spread(names, int(_SHARE_A_ROUND * (MAX_TRAINING_SCENES - len(chosen))))

    statistics = np.array([_band_statistics(surveyed) for surveyed in scenes.values()])
    statistics /= np.maximum(statistics.std(0), 1e-30)

    def distances_from(name: str) -> NDArray:
        return ((statistics - statistics[names.index(name)]) ** 2).sum(1)

    distances = np.min([distances_from(name) for name in chosen], axis=0)
    while len(chosen) < MAX_TRAINING_SCENES and distances.max() > 0:
        farthest = names[distances.argmax()]
        chosen.add(farthest)
        distances = np.minimum(distances, distances_from(farthest))
    return [name for name in names if name in chosen]


def evenly_spread(names: Sequence[str], count: int) -> set[str]:
    places = np.linspace(0, len(names) - 1, min(count, len(names)))
    return {names[place] for place in places.round().astype(int)}


def _band_statistics(surveyed: Surveyed) -> NDArray:
    """Each band's lowest, highest and mean value."""
    stored = np.vstack([surveyed.limits, surveyed.scaling.centre])
    return GainOffset.physical(surveyed.scene)(stored.T).T.ravel()
