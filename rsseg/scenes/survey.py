"""A bounded, well-spread sample of a scene's valid pixels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.workers import Workers
from rsseg.errors import InputError
from rsseg.scenes import sampling
from rsseg.scenes.scene import Scene

MAX_SAMPLE = 50_000
MAX_VALUES = 2_000_000
ENOUGH_PIXELS = 20_000
ENOUGH_CELLS = 12


@dataclass(frozen=True)
class Survey:
    values: NDArray[np.float64]
    """(band, pixel) as stored, before the bands' scale and offset."""
    valid_share: float
    """Of the grid's pixels, from 0 to 1."""
    cloud_share: float | None
    """Of the pixels that hold data, those under cloud or shadow; None without a quality band."""
    is_exact: bool = True
    """The shares count every pixel."""


def survey(scene: Scene, workers: Workers | None = None) -> Survey:
    """As `sample_pixels`, but a scene with nothing to tell apart is refused."""
    found = sample_pixels(scene, workers)
    if not found.values.size:
        raise InputError(_why_empty(scene, found))
    if not np.ptp(found.values, axis=1).any():
        count = found.values.shape[1]
        which = "every valid pixel" if count < _sample_size(scene) else f"each of {count:,} pixels sampled across it"
        held = ", ".join(f"{value:g}" for value in found.values[:6, 0])
        raise InputError(
            f"{scene.source} is constant: {which} holds the same value ({held}), so there are no classes to tell "
            "apart. Check the file and `bands`."
        )
    return found


def sample_pixels(scene: Scene, workers: Workers | None = None) -> Survey:
    """Look in ever more places until enough of them hold data, or none is left."""
    sample = _Sample(scene)
    seen = valid = cloudy = cells_with_data = 0
    has_quality = False
    for cells in sampling.rounds(scene.grid.box):
        for cell, (pixels, clouds) in zip(
            cells, (workers or Workers()).map(scene.read_with_clouds, cells), strict=True
        ):
            count = int(np.count_nonzero(pixels.valid))
            seen, valid, cells_with_data = seen + pixels.valid.size, valid + count, cells_with_data + (count > 0)
            if clouds is not None:
                has_quality, cloudy = True, cloudy + int(np.count_nonzero(clouds))
            if count:
                sample.add(cell, pixels.values, pixels.valid)
        if valid >= ENOUGH_PIXELS and cells_with_data >= ENOUGH_CELLS and np.ptp(sample.values(), axis=1).any():
            break
    is_exact = seen == scene.grid.height * scene.grid.width
    return Survey(sample.values(), valid / seen, cloudy / max(cloudy + valid, 1) if has_quality else None, is_exact)


class _Sample:
    """Each position draws a fixed lot, and the valid pixels with the lowest lots are kept."""

    def __init__(self, scene: Scene) -> None:
        self.limit = _sample_size(scene)
        self._lots = [np.empty(0)]
        self._values = [np.empty((len(scene.bands), 0), scene.dtype)]
        self._highest_lot = 1.0

    def add(self, cell: Box, values: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        lots = np.random.default_rng([cell.top, cell.left]).random(valid.size)
        drawn = np.flatnonzero(valid.ravel() & (lots <= self._highest_lot))
        self._lots.append(lots[drawn])
        self._values.append(values.reshape(len(values), -1).take(drawn, axis=1))
        if sum(map(len, self._lots)) > 2 * self.limit:
            self._trim()

    def values(self) -> NDArray[np.float64]:
        self._trim()
        return np.ascontiguousarray(self._values[0], np.float64)

    def _trim(self) -> None:
        lots, values = np.concatenate(self._lots), np.concatenate(self._values, axis=1)
        if len(lots) > self.limit:
            self._highest_lot = np.partition(lots, self.limit - 1)[self.limit - 1]
        kept = np.flatnonzero(lots <= self._highest_lot)
        self._lots, self._values = [lots[kept]], [values.take(kept, axis=1)]


def _sample_size(scene: Scene) -> int:
    return min(MAX_SAMPLE, MAX_VALUES // len(scene.bands))


def _why_empty(scene: Scene, found: Survey) -> str:
    if found.cloud_share:
        return (
            f"{scene.source} has no valid pixel: cloud or shadow covers all that hold data. "
            "Use another date, or set `cloud_mask: false` on this input."
        )
    notes = "".join(f" {note}" for note in scene.notes if "fill" in note)
    return (
        f"{scene.source} has no valid pixel: each is nodata in at least one band, or masked. "
        f"Check `nodata`, `bands`, `mask` and `aoi`.{notes}"
    )
