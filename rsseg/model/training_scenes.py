"""The scenes that found a batch's legend. The others join it afterwards, so memory does not grow with their number."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from rsseg.model.surveyed import Surveyed

Item = TypeVar("Item")

MAX_FOUNDERS = 32


def choose_founders(scenes: Mapping[str, Surveyed], labelled: Sequence[str]) -> list[str]:
    """Scenes with samples; then some evenly spread; then those least like any so far, which may hold a rare class."""
    names = list(scenes)
    if len(names) <= MAX_FOUNDERS:
        return names
    chosen = set(_spread(labelled, 3 * MAX_FOUNDERS // 4))
    chosen |= set(_spread(names, (MAX_FOUNDERS - len(chosen)) * 3 // 4))
    looks = np.array([_look(one) for one in scenes.values()])
    looks /= np.maximum(looks.std(0), 1e-30)
    strangeness = np.min([((looks - looks[names.index(name)]) ** 2).sum(1) for name in chosen], axis=0)
    while len(chosen) < MAX_FOUNDERS and strangeness.max() > 0:
        strangest = int(strangeness.argmax())
        chosen.add(names[strangest])
        strangeness = np.minimum(strangeness, ((looks - looks[strangest]) ** 2).sum(1))
    return [name for name in names if name in chosen]


def _spread(items: Sequence[Item], count: int) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def _look(surveyed: Surveyed) -> np.ndarray:
    scales, offsets = np.array([(band.scale, band.offset) for band in surveyed.scene.bands]).T
    return (np.vstack([surveyed.limits, surveyed.scaling.centre]) * scales + offsets).ravel()
