"""`slic`: the superpixels of an array in memory, drawn as a run draws its granules.

The array is worked on in tiles, on several threads, and neither changes the result.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.config.load import load_section
from rsseg.config.schema import Granules
from rsseg.core.workers import start_workers
from rsseg.errors import InputError
from rsseg.granules.numbering import number_granules
from rsseg.granules.parameters import Granulation, cell_size_for
from rsseg.granules.scaling import Scaling, without_tails
from rsseg.granules.tiles import Tiling
from rsseg.scenes.array import ArrayScene
from rsseg.scenes.survey import sample_pixels

_SAMPLE_PIXELS = 8000
"""About this many decide the bands' scaling."""
_LEAST_SAMPLE_PIXELS = _SAMPLE_PIXELS // 10
"""A lattice with no more valid pixels than this gives way to a survey."""
_MOST_LAST_BANDS = 16
"""An array with more bands than this, and no more columns, has its bands last by mistake."""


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
    if len(scene.bands) > _MOST_LAST_BANDS >= scene.grid.width:
        raise InputError(
            f"The array has the shape {scene.array.shape}; put its bands first, as np.moveaxis(array, -1, 0) does."
        )
    values = _sample(scene)
    if not values.size:
        return np.zeros(scene.grid.box.shape, np.int32)
    granulation = Granulation(cell_size_for(size), settings.compactness)
    scaling = Scaling.of(without_tails(values, granulation.tail), granulation)
    with start_workers(workers) as pool:
        return number_granules(Tiling(scene, scaling, granulation), pool)


def _sample(scene: ArrayScene) -> NDArray[np.float64]:
    """An array has no blocks to decode, so a lattice of its pixels is the cheapest sample, unless few are valid."""
    stride = max(math.isqrt(scene.grid.height * scene.grid.width // _SAMPLE_PIXELS), 1)
    mask = None if scene.mask is None else scene.mask[::stride, ::stride]
    lattice = ArrayScene.of(scene.array[..., ::stride, ::stride], mask=mask, nodata="none")
    values, valid = lattice.read(lattice.grid.box)
    sample = values.reshape(len(values), -1).compress(valid.ravel(), axis=1).astype(float)
    if sample.shape[1] > _LEAST_SAMPLE_PIXELS and np.ptp(sample, axis=1).all():
        return sample
    return sample_pixels(scene).values
