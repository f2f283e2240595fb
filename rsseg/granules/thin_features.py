"""Finds the pixels that a granule's mean would hide: those of roads and streams too thin to form granules."""

import math

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, bits, load, lowest_bit, where
from rsseg.granules.parameters import Granulation
from rsseg.granules.scaling import Scaling
from rsseg.granules.slic import DISTANCE_UNIT, GUIDE_UNIT, Superpixels
from rsseg.granules.table import GranuleTable, ThinPixels
from rsseg.scenes.scene import Pixels


def thresholds(granules: GranuleTable, scaling: Scaling, granulation: Granulation) -> NDArray[np.float32]:
    """(cell row, cell column): the squared guide distance at which a pixel stands out. Those on the rim see less."""
    factors = np.divide(1, scaling.spread**2, out=np.zeros_like(scaling.spread), where=scaling.spread > 0)
    variances = np.einsum(
        "b,brc,brc->rc", (factors / max(np.count_nonzero(factors), 1)).astype(np.float32), *[granules.spread] * 2
    )
    calmest = np.pad(np.where(granules.weight > 2, variances, np.inf), 1, "edge")
    calmest = np.minimum(np.minimum(calmest[2:], calmest[:-2]), calmest[1:-1])
    calmest = np.minimum(np.minimum(calmest[:, 2:], calmest[:, :-2]), calmest[:, 1:-1])
    return np.maximum(granulation.thin_variances * calmest, granulation.thin_distance) * GUIDE_UNIT**2


def find_thin_pixels(
    pixels: Pixels, superpixels: Superpixels, core: Box, limits: NDArray, likeness: float
) -> ThinPixels:
    """Among the pixels of the cells `core`, to which their places are relative. `limits` are its `thresholds`."""
    rows, blocks, phases, _ = superpixels.distances.shape
    cell_size, width = math.isqrt(phases), pixels.valid.shape[1]
    everywhere = np.full((rows, blocks * LANES), np.inf, np.float32)
    everywhere[core.within(Box(0, 0, *everywhere.shape))] = limits
    candidates = np.empty(pixels.valid.size, np.int32)
    count = _far_pixels(superpixels.distances, everywhere, cell_size, candidates)
    guide, labels = superpixels.guide.reshape(-1), superpixels.labels
    count = _keep_linear(
        candidates[:count],
        labels,
        guide,
        *superpixels.guide_offsets,
        superpixels.seeds,
        everywhere,
        cell_size,
        likeness,
    )
    flat = candidates[:count]
    places = (flat // width - core.top * cell_size) * (core.shape[1] * cell_size) + flat % width - core.left * cell_size
    return ThinPixels(
        places.astype(np.int32), pixels.values.reshape(len(pixels.values), -1).take(flat, axis=1).astype(np.float32)
    )


@compiled
def _far_pixels(distances: NDArray, limits: NDArray, cell_size: int, out: NDArray) -> int:
    count = 0
    for row in range(distances.shape[0]):
        for block in range(distances.shape[1]):
            limit = load(limits, (row, block * LANES)) * (1 / DISTANCE_UNIT)
            limit = where(limit < np.inf, min(limit, 254), limit)
            for down in range(cell_size):
                for across in range(cell_size):
                    far = bits(load(distances, (row, block, down * cell_size + across, 0)) > limit)
                    while far:
                        out[count] = (
                            (row * cell_size + down) * limits.shape[1] + block * LANES + lowest_bit(far)
                        ) * cell_size + across
                        count, far = count + 1, far & (far - 1)
    return count


@compiled
def _keep_linear(
    places: NDArray,
    labels: NDArray,
    guide: NDArray,
    row_offsets: NDArray,
    column_offsets: NDArray,
    seeds: NDArray,
    limits: NDArray,
    cell_size: int,
    likeness: float,
) -> int:
    (height, width), channels, count = labels.shape, seeds.shape[1] - 2, 0
    for place in places:
        row, column = int(place // width), int(place % width)
        label, own, distance = np.uintp(labels[row, column]), row_offsets[row] + column_offsets[column], np.float32(0)
        for channel in range(channels):
            distance += (np.float32(guide[np.uintp(own + channel * LANES)]) - seeds[label, 2 + channel]) ** 2
        if distance > limits[row // cell_size, column // cell_size]:
            alike = -1
            for other_row in range(max(row - 1, 0), min(row + 2, height)):
                for other_column in range(max(column - 1, 0), min(column + 2, width)):
                    other, gap = row_offsets[other_row] + column_offsets[np.uintp(other_column)], np.float32(0)
                    for channel in range(0, channels * LANES, LANES):
                        gap += (
                            np.float32(guide[np.uintp(own + channel)]) - np.float32(guide[np.uintp(other + channel)])
                        ) ** 2
                    alike += (gap < likeness * distance) & (labels[other_row, np.uintp(other_column)] != 0)
            places[count] = place
            count += alike >= 2
    return count
