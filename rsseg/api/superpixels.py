"""Superpixels of an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.config.load import load_section
from rsseg.config.schema import Granules
from rsseg.granules.numbering import number_granules
from rsseg.granules.scaling import Scaling, without_tails
from rsseg.granules.tiles import Tiling, step_for
from rsseg.scenes.array import ArrayScene
from rsseg.scenes.survey import sample_pixels
from rsseg.workers import start_workers


def slic(
    array: Any,
    size: int = 36,
    mask: Any = None,
    *,
    compactness: float = Granules().compactness,
    workers: int | None = None,
) -> NDArray[np.int32]:
    """Label the 4-connected superpixels of a (band, y, x) or (y, x) array from 1, with no gaps.

    `size` is their pixel count, rounded to a square number. Pixels are 0 where `mask` is False or any band is not
    finite. `compactness` is the spectral distance, in standard deviations, that counts as much as a superpixel's width.
    """
    settings = load_section(Granules, {"size": size, "compactness": compactness})
    scene = ArrayScene.of(array if hasattr(array, "ndim") else np.asarray(array), mask=mask, nodata="none")
    values = sample_pixels(scene).values
    if not values.size:
        return np.zeros(scene.grid.box.shape, np.int32)
    with start_workers(workers) as pool:
        return number_granules(
            Tiling(scene, Scaling.of(without_tails(values)), step_for(size), settings.compactness), pool
        )
