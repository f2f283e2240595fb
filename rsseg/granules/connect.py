"""Makes each granule one 4-connected piece, by local rules that give the same answer in every tile.

A granule keeps its largest piece. The pixels of its other pieces join, in synchronous rounds, the spectrally nearest
granule that they touch. Only a piece that nodata cuts off from every granule keeps its label.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, bits, count_bits, load, lowest_bit
from rsseg.granules.slic import DISTANCE_UNIT, Superpixels

SPAN = 2
"""A granule's pixels lie within this many cells of its own."""
REACH = 4
"""The cells around a pixel whose labels decide its own: two to find the largest pieces, two for the rounds."""
_WORD = 64


def connect(superpixels: Superpixels, cell_size: int) -> NDArray[np.int32]:
    """Mend the labels and distances in place, and return the flat places of the pixels that stay cut off."""
    labels = superpixels.labels
    starts, parents, sizes, orphans = (np.empty(labels.size + 1, np.int32) for _ in range(4))
    runs = _join_runs(
        labels.ravel(), labels.shape[1], starts, parents, *np.zeros((2, 2, labels.shape[1] // _WORD + 1), np.int64)
    )
    count = _orphans(labels.ravel(), starts, parents[:runs], sizes, np.zeros(len(superpixels.seeds), np.int64), orphans)
    guide = superpixels.guide.reshape(-1)
    left = _adopt(
        labels,
        orphans[:count],
        sizes,
        guide,
        *superpixels.guide_offsets,
        superpixels.seeds,
        superpixels.distances,
        cell_size,
    )
    return orphans[:left].copy()


@compiled
def _join_runs(labels: NDArray, width: int, starts: NDArray, parents: NDArray, here: NDArray, above: NDArray) -> int:
    """Union-find over runs of one label along rows; a piece's root is its first run. Returns the number of runs.

    For each word of a row's pixels, `here` and `above` hold a bit where a run starts, and the last run before it.
    """
    runs = 0
    for row_start in range(0, len(labels), width):
        for word in range(-(-width // _WORD)):
            first = row_start + word * _WORD
            size = min(_WORD, width - word * _WORD)
            opens, is_joined = np.int64(word == 0), 0
            for part in range(0, size, LANES):
                own = load(labels, (first + part,))
                if first + part:
                    opens |= (bits(own == load(labels, (first + part - 1,))) ^ 0xFFFF) << part
                else:
                    opens |= (bits(own == load(labels, (1,))) ^ 0xFFFF) << 1 & 0xFFFF
                if row_start:
                    is_joined |= bits(own == load(labels, (first + part - width,))) << part
            here[0, word], here[1, word] = opens, runs - 1
            contacts = is_joined & (opens | above[0, word])
            while opens:
                starts[np.uintp(runs)], parents[np.uintp(runs)] = first + lowest_bit(opens), runs
                runs, opens = runs + 1, opens & (opens - 1)
            while contacts:
                up_to_here = contacts ^ (contacts - 1)
                lower = parents[np.uintp(here[1, word] + count_bits(here[0, word] & up_to_here))]
                upper = parents[np.uintp(parents[np.uintp(above[1, word] + count_bits(above[0, word] & up_to_here))])]
                while parents[np.uintp(upper)] != upper:
                    upper = parents[np.uintp(upper)]
                while parents[np.uintp(lower)] != lower:
                    lower = parents[np.uintp(lower)]
                parents[np.uintp(max(lower, upper))] = min(lower, upper)
                contacts &= contacts - 1
        here, above = above, here
    starts[runs] = len(labels)
    return runs


@compiled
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


@compiled
def _adopt(
    labels: NDArray,
    orphans: NDArray,
    adopters: NDArray,
    guide: NDArray,
    row_offsets: NDArray,
    column_offsets: NDArray,
    seeds: NDArray,
    distances: NDArray,
    cell_size: int,
) -> int:
    height, width = labels.shape
    flat = labels.reshape(-1)
    count = len(orphans)
    for _ in range(SPAN * cell_size):
        for orphan in range(count):
            pixel = orphans[orphan]
            row, column = np.uint32(pixel) // np.uint32(width), np.uint32(pixel) % np.uint32(width)
            cell_row, cell_column = row // np.uint32(cell_size), column // np.uint32(cell_size)
            first = row_offsets[row] + column_offsets[column]
            least, adopter = np.float32(np.inf), np.intp(0)
            for gap in (-width * (row > 0), -1 * (column > 0), 1 * (column < width - 1), width * (row < height - 1)):
                neighbour = int(max(flat[np.uintp(pixel + gap)], 0))
                label = np.uintp(neighbour)
                away = max(abs(seeds[label, 0] - np.float32(cell_row)), abs(seeds[label, 1] - np.float32(cell_column)))
                distance = np.float32(np.inf) if away > SPAN else np.float32(0)
                for channel in range(seeds.shape[1] - 2):
                    difference = np.float32(guide[np.uintp(first + channel * LANES)]) - seeds[label, 2 + channel]
                    distance += difference * difference
                adopter += (distance < least) * (neighbour - adopter)
                least = min(distance, least)
            adopters[orphan] = adopter
            phase = np.uintp(row % np.uint32(cell_size) * cell_size + column % np.uint32(cell_size))
            distances[cell_row, np.uintp(cell_column // LANES), phase, np.uintp(cell_column % LANES)] = min(
                least / DISTANCE_UNIT + 1, 255
            )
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
