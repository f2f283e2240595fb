"""Makes each granule one 4-connected piece, by local rules that give the same answer in every tile.

A granule keeps its largest piece. The pixels of its other pieces join, in synchronous rounds, the spectrally nearest
granule that they touch. Only a piece that nodata cuts off from every granule keeps its label.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.granules.slic import Superpixels
from rsseg.jit import kernel
from rsseg.simd import LANES

SPAN = 2
"""A granule's pixels lie within this many cells of its own."""
REACH = 4
"""The cells around a pixel whose labels decide its own: two to find the largest pieces, two for the rounds."""


def connect(superpixels: Superpixels, step: int) -> NDArray[np.int32]:
    """Mend `superpixels.labels` in place, and return the flat places of the pixels that stay cut off."""
    labels = superpixels.labels
    starts, parents, sizes, orphans = np.empty((4, labels.size + 1), np.int32)
    runs = _join_runs(labels, starts, parents, *np.zeros((4, labels.shape[1] + 1), np.int32))
    count = _orphans(labels.ravel(), starts, parents[:runs], sizes, np.zeros(len(superpixels.seeds), np.int64), orphans)
    guide = superpixels.guide.reshape(-1)
    left = _adopt(labels, orphans[:count], sizes, guide, *superpixels.guide_offsets, superpixels.seeds, step)
    return orphans[:left].copy()


@kernel
def _join_runs(
    labels: NDArray, starts: NDArray, parents: NDArray, here: NDArray, above: NDArray, lowers: NDArray, uppers: NDArray
) -> int:
    """Union-find over runs of one label along rows; a piece's root is its first run. Returns the number of runs.

    The last four arrays are a row's scratch. Lists are written at every pixel and advanced by arithmetic, because
    branches on labels cannot be predicted.
    """
    height, width = labels.shape
    runs = 0
    for row in range(height):
        these, those, first_run = labels[row], labels[max(row - 1, 0)], runs
        left = -1
        for column in range(width):
            starts[np.uintp(runs)] = row * width + column
            runs += these[column] != left
            here[column], left = runs - 1, these[column]
        for run in range(first_run, runs):
            parents[np.uintp(run)] = run
        contacts, touching = 0, -1
        for column in range(width if row else 0):
            lowers[np.uintp(contacts)], uppers[np.uintp(contacts)] = here[column], above[column]
            now_touching = these[column] | -(these[column] != those[column])
            contacts += (now_touching >= 0) & (now_touching != touching)
            touching = now_touching
        for contact in range(contacts):
            lower, upper = parents[np.uintp(lowers[contact])], parents[np.uintp(parents[np.uintp(uppers[contact])])]
            while parents[np.uintp(upper)] != upper:
                upper = parents[np.uintp(upper)]
            while parents[np.uintp(lower)] != lower:
                lower = parents[np.uintp(lower)]
            parents[np.uintp(max(lower, upper))] = min(lower, upper)
        here, above = above, here
    starts[runs] = labels.size
    return runs


@kernel
def _orphans(labels: NDArray, starts: NDArray, parents: NDArray, sizes: NDArray, largest: NDArray, out: NDArray) -> int:
    """List the pixels outside their granule's largest piece, and negate their labels."""
    for run in range(len(parents)):
        root = parents[run] = parents[np.uintp(parents[run])]
        sizes[run] = 0
        sizes[np.uintp(root)] += starts[run + 1] - starts[run]
    # Size and root share one integer, so that a maximum picks the largest piece, and the first among equals.
    for run in range(len(parents)):
        label = np.uintp(labels[np.uintp(starts[run])])
        largest[label] = max(largest[label], (np.int64(sizes[run]) << 32) - run)
    stray_runs = 0
    for run in range(len(parents)):
        label = labels[np.uintp(starts[run])]
        sizes[np.uintp(stray_runs)] = run
        stray_runs += (parents[run] != (-largest[np.uintp(label)] & 0xFFFFFFFF)) & (label != 0)
    count = 0
    for run in sizes[:stray_runs]:
        for pixel in range(np.uintp(starts[run]), np.uintp(starts[run + 1])):
            out[np.uintp(count)], labels[pixel] = pixel, -labels[pixel]
            count += 1
    return count


@kernel
def _adopt(
    labels: NDArray,
    orphans: NDArray,
    adopters: NDArray,
    guide: NDArray,
    row_offsets: NDArray,
    column_offsets: NDArray,
    seeds: NDArray,
    step: int,
) -> int:
    height, width = labels.shape
    flat = labels.reshape(-1)
    count = len(orphans)
    for _ in range(SPAN * step):
        for orphan in range(count):
            pixel = orphans[orphan]
            row, column = np.uint32(pixel) // np.uint32(width), np.uint32(pixel) % np.uint32(width)
            cell_row, cell_column = row // np.uint32(step), column // np.uint32(step)
            first = row_offsets[row] + column_offsets[column]
            least, adopter = np.float32(np.inf), 0
            for gap in (-width * (row > 0), -1 * (column > 0), 1 * (column < width - 1), width * (row < height - 1)):
                label = np.uintp(max(flat[np.uintp(pixel + gap)], 0))
                away = max(abs(seeds[label, 0] - np.float32(cell_row)), abs(seeds[label, 1] - np.float32(cell_column)))
                distance = np.float32(np.inf) if away > SPAN else np.float32(0)
                for channel in range(seeds.shape[1] - 2):
                    difference = np.float32(guide[np.uintp(first + channel * LANES)]) - seeds[label, 2 + channel]
                    distance += difference * difference
                adopter += (distance < least) * (np.intp(label) - adopter)
                least = min(distance, least)
            adopters[orphan] = adopter
        left = 0
        for orphan in range(count):
            pixel, adopter = orphans[orphan], adopters[orphan]
            flat[np.uintp(pixel)] = adopter + (adopter == 0) * flat[np.uintp(pixel)]
            orphans[np.uintp(left)] = pixel
            left += adopter == 0
        if left == count:
            break
        count = left
    for orphan in range(count):
        flat[orphans[orphan]] *= -1
    return count
