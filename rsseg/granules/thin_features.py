"""Finds the pixels that a granule's mean would hide: those of roads and streams too thin to form granules.

A thin-feature pixel is far from its granule's centre, by the `thresholds` of its cell, and has neighbours like itself,
which sets it apart from noise. `find_thin_pixels` keeps their values, so that painting can class them one by one.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, bits, load, lowest_bit, where
from rsseg.granules.parameters import Granulation
from rsseg.granules.scaling import Scaling
from rsseg.granules.slic import DISTANCE_UNIT, GREATEST_DISTANCE, GUIDE_UNIT, SEED_SPECTRUM, Superpixels
from rsseg.granules.table import GranuleTable, ThinPixels
from rsseg.scenes.scene import Pixels


def thresholds(granules: GranuleTable, scaling: Scaling, granulation: Granulation) -> NDArray[np.float32]:
    """(cell row, cell column): the squared guide distance at which a pixel stands out.

    It follows the most uniform of the nine granules around, so those on the table's rim are not to be relied on.
    """
    variances = np.einsum("b,brc,brc->rc", (scaling.factors**2).astype(np.float32), granules.spread, granules.spread)
    variances = np.where(granules.weight >= granulation.thin_granule_pixels, variances, np.inf)
    least = np.pad(variances, 1, "edge")
    least = np.minimum(np.minimum(least[2:], least[:-2]), least[1:-1])
    least = np.minimum(np.minimum(least[:, 2:], least[:, :-2]), least[:, 1:-1])
    return np.maximum(granulation.thin_variances * least, granulation.thin_distance) * GUIDE_UNIT**2


def find_thin_pixels(
    pixels: Pixels, superpixels: Superpixels, core: Box, core_limits: NDArray, granulation: Granulation
) -> ThinPixels:
    """Among the pixels of the cells `core`, to which their places are relative. `core_limits` are its `thresholds`."""
    cell_size = granulation.cell_size
    height, width = pixels.valid.shape
    all_cells = Box(0, 0, height // cell_size, width // cell_size)
    limits = np.full(all_cells.shape, np.inf, np.float32)
    limits[core.within(all_cells)] = core_limits

    candidates = np.empty(pixels.valid.size, np.int32)
    count = _far_pixels(superpixels.distances, limits, cell_size, candidates)
    count = _keep_thin(
        candidates[:count],
        superpixels.labels,
        superpixels.guide.reshape(-1),
        *superpixels.guide_offsets,
        superpixels.seeds,
        limits,
        cell_size,
        granulation.thin_likeness,
        granulation.thin_neighbours,
    )
    found = candidates[:count]

    box = core.scaled(cell_size)
    places = (found // width - box.top) * box.shape[1] + found % width - box.left
    values = pixels.values.reshape(len(pixels.values), -1).take(found, axis=1)
    return ThinPixels(places.astype(np.int32), values.astype(np.float32))


@compiled
def _far_pixels(distances: NDArray, limits: NDArray, cell_size: int, out: NDArray) -> int:
    """List the flat places whose rounded `distances` exceed their cell's limit, and return their number."""
    count = 0
    for cell_row in range(distances.shape[0]):
        for block in range(distances.shape[1]):
            limit = load(limits, (cell_row, block * LANES)) * (1 / DISTANCE_UNIT)
            # A distance too great for its byte may exceed any finite limit.
            limit = where(limit < np.inf, min(limit, GREATEST_DISTANCE - 1), limit)
            for down in range(cell_size):
                first_cell = (cell_row * cell_size + down) * limits.shape[1] + block * LANES
                for across in range(cell_size):
                    far_lanes = bits(load(distances, (cell_row, block, down * cell_size + across, 0)) > limit)
                    while far_lanes:
                        out[count] = (first_cell + lowest_bit(far_lanes)) * cell_size + across
                        count += 1
                        far_lanes &= far_lanes - 1
    return count


@compiled
def _keep_thin(
    places: NDArray,
    labels: NDArray,
    guide: NDArray,
    row_offsets: NDArray,
    column_offsets: NDArray,
    seeds: NDArray,
    limits: NDArray,
    cell_size: int,
    likeness: float,
    neighbours: int,
) -> int:
    """Move to the front the `places` that are far by exact distance and have like neighbours; return their number."""
    height, width = labels.shape
    channels = seeds.shape[1] - SEED_SPECTRUM
    count = 0
    for place in places:
        row, column = int(place // width), int(place % width)
        label = np.uintp(labels[row, column])
        pixel = row_offsets[row] + column_offsets[column]
        distance = np.float32(0)
        for channel in range(channels):
            value = np.float32(guide[np.uintp(pixel + channel * LANES)])
            distance += (value - seeds[label, SEED_SPECTRUM + channel]) ** 2
        if distance > limits[row // cell_size, column // cell_size]:
            alike = -1  # the pixel will count itself
            for other_row in range(max(row - 1, 0), min(row + 2, height)):
                for other_column in range(max(column - 1, 0), min(column + 2, width)):
                    other = row_offsets[other_row] + column_offsets[np.uintp(other_column)]
                    gap = np.float32(0)
                    for offset in range(0, channels * LANES, LANES):
                        value = np.float32(guide[np.uintp(pixel + offset)])
                        gap += (value - np.float32(guide[np.uintp(other + offset)])) ** 2
                    is_valid = labels[other_row, np.uintp(other_column)] != 0
                    alike += (gap < likeness * distance) & is_valid
            places[count] = place
            count += alike >= neighbours
    return count
