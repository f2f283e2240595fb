"""Finds the pixels that a granule's mean would hide: those of roads and streams too thin to form granules."""

import numpy as np
from numpy.typing import NDArray

from rsseg.granules.scaling import Scaling
from rsseg.granules.slic import GUIDE_UNIT, Superpixels
from rsseg.granules.table import Granules, Strays
from rsseg.grid import Box
from rsseg.jit import kernel
from rsseg.scenes.scene import Pixels
from rsseg.simd import LANES

_LEAST_SQUARED_DISTANCE, _CALM_VARIANCES = 0.3, 8
"""A pixel stands out beyond this distance from its granule, and beyond this many variances of the calmest one nearby."""
_ALIKE = 0.25
"""A neighbour within this share of that squared distance is like it. In a line, a pixel has two such neighbours."""


def thresholds(granules: Granules, scaling: Scaling) -> NDArray[np.float32]:
    """(cell row, cell column): the squared guide distance at which a pixel stands out. Those on the rim see less."""
    factors = np.divide(1, scaling.spread**2, out=np.zeros_like(scaling.spread), where=scaling.spread > 0)
    variances = np.einsum(
        "b,brc,brc->rc", (factors / max(np.count_nonzero(factors), 1)).astype(np.float32), *[granules.spread] * 2
    )
    calmest = np.pad(np.where(granules.weight > 2, variances, np.inf), 1, "edge")
    calmest = np.minimum(np.minimum(calmest[2:], calmest[:-2]), calmest[1:-1])
    calmest = np.minimum(np.minimum(calmest[:, 2:], calmest[:, :-2]), calmest[:, 1:-1])
    return np.maximum(_CALM_VARIANCES * calmest, _LEAST_SQUARED_DISTANCE) * GUIDE_UNIT**2


def find_strays(pixels: Pixels, superpixels: Superpixels, box: Box, limits: NDArray) -> Strays:
    """Among the pixels of `box`, to which their places are relative. `limits` are the `thresholds` of its cells."""
    places, step = np.empty(box.shape[0] * box.shape[1] + 1, np.int32), box.shape[0] // len(limits)
    guide, centres = superpixels.guide.reshape(-1), superpixels.seeds[:, 2:].copy()
    count = _find(
        superpixels.labels, guide, *superpixels.guide_offsets, centres, box, limits.repeat(step, 1), step, places
    )
    rows, columns = np.divmod(places[:count], box.shape[1])
    flat = (rows + box.top) * pixels.valid.shape[1] + columns + box.left
    return Strays(
        places[:count].copy(), pixels.values.reshape(len(pixels.values), -1).take(flat, axis=1).astype(np.float32)
    )


@kernel
def _find(
    labels: NDArray,
    guide: NDArray,
    row_offsets: NDArray,
    column_offsets: NDArray,
    centres: NDArray,
    box: Box,
    limits: NDArray,
    step: int,
    places: NDArray,
) -> int:
    (height, width), channels, count = labels.shape, centres.shape[1], 0
    for row in range(box.top, box.bottom):
        row_limits = limits[(row - box.top) // step]
        for column in range(box.left, box.right):
            label = np.uintp(labels[row, np.uintp(column)])
            own, distance = row_offsets[row] + column_offsets[np.uintp(column)], np.float32(0)
            for channel in range(channels):
                distance += (np.float32(guide[np.uintp(own + channel * LANES)]) - centres[label, channel]) ** 2
            if (distance > row_limits[np.uintp(column - box.left)]) & (label != 0):
                alike = -1
                for other_row in range(max(row - 1, 0), min(row + 2, height)):
                    for other_column in range(max(column - 1, 0), min(column + 2, width)):
                        other, gap = row_offsets[other_row] + column_offsets[np.uintp(other_column)], np.float32(0)
                        for channel in range(0, channels * LANES, LANES):
                            gap += (
                                np.float32(guide[np.uintp(own + channel)])
                                - np.float32(guide[np.uintp(other + channel)])
                            ) ** 2
                        alike += (gap < _ALIKE * distance) & (labels[other_row, np.uintp(other_column)] != 0)
                places[count] = (row - box.top) * (box.right - box.left) + column - box.left
                count += alike >= 2
    return count
