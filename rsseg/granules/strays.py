"""Finds the pixels that a granule's mean would hide: those of roads and streams too thin to form granules."""

import numpy as np
from numpy.typing import NDArray

from rsseg.granules.slic import GUIDE_UNIT, Superpixels
from rsseg.granules.table import Strays
from rsseg.grid import Box
from rsseg.jit import kernel
from rsseg.scenes.scene import Pixels
from rsseg.simd import LANES

_SQUARED_DISTANCE = 0.4 * GUIDE_UNIT**2
"""From its granule's centre, beyond which a pixel stands out."""
_COMPANION = 0.25
"""A neighbour within this share of that squared distance is like it. A pixel with no such neighbour is only noise."""


def find_strays(pixels: Pixels, superpixels: Superpixels, box: Box) -> Strays:
    """Among the pixels of `box`, to which their places are relative."""
    places = np.empty(box.shape[0] * box.shape[1] + 1, np.int32)
    guide, channels = superpixels.guide.reshape(-1), superpixels.guide.shape[3]
    count = _find(
        superpixels.labels, guide, *superpixels.guide_offsets, superpixels.seeds[:, 2:].copy(), channels, box, places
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
    channels: int,
    box: Box,
    places: NDArray,
) -> int:
    height, width = labels.shape
    count = 0
    for row in range(box.top, box.bottom):
        for column in range(box.left, box.right):
            label = np.uintp(labels[row, np.uintp(column)])
            own, distance = row_offsets[row] + column_offsets[np.uintp(column)], np.float32(0)
            for channel in range(channels):
                distance += (np.float32(guide[np.uintp(own + channel * LANES)]) - centres[label, channel]) ** 2
            if (distance > _SQUARED_DISTANCE) & (label != 0):
                alike = 0
                for other_row in range(max(row - 1, 0), min(row + 2, height)):
                    for other_column in range(max(column - 1, 0), min(column + 2, width)):
                        other, gap = row_offsets[other_row] + column_offsets[np.uintp(other_column)], np.float32(0)
                        for channel in range(0, channels * LANES, LANES):
                            gap += (
                                np.float32(guide[np.uintp(own + channel)])
                                - np.float32(guide[np.uintp(other + channel)])
                            ) ** 2
                        alike += (gap < _COMPANION * distance) & (labels[other_row, np.uintp(other_column)] != 0)
                places[count] = (row - box.top) * (box.right - box.left) + column - box.left
                count += alike > 1
    return count
