"""Makes each granule one 4-connected piece, by local rules that give the same answer in every tile.

`connect` is the entry point. A granule keeps its largest piece. The pixels of its other pieces, the orphans, join in
synchronous rounds the spectrally nearest granule that they touch. Only a piece that nodata cuts off from every granule
keeps its label. Indices are cast to unsigned in the loops, which spares numba's test for negative ones.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled, inlined
from rsseg.core.simd import LANES, bits, count_bits, load, lowest_bit
from rsseg.granules.slic import DISTANCE_UNIT, GREATEST_DISTANCE, SEED_COLUMN, SEED_ROW, SEED_SPECTRUM, Superpixels

SPAN = 2
"""A granule's pixels lie within this many cells of its own."""
REACH = 4
"""The cells around a pixel whose labels decide its own: two to find the largest pieces, two for the rounds."""
ALL_LANES = (1 << LANES) - 1
"""What `bits` gives for a vector that is true throughout."""
_WORD = 64
"""The pixels whose bits fit in one integer."""
_RUN_BITS = 32
"""A piece's size and its first run share one integer, of which the run takes this many bits."""
_RUN_MASK = (1 << _RUN_BITS) - 1
# What is kept for each word of a row: a bit wherever a run opens, and the number of the last run before the word.
_OPENS = 0
_RUN_BEFORE = 1


def connect(superpixels: Superpixels, cell_size: int) -> NDArray[np.int32]:
    """Mend the labels and distances in place, and return the flat places of the pixels that stay cut off."""
    labels = superpixels.labels
    width = labels.shape[1]
    starts, parents, scratch, orphans = (np.empty(labels.size + 1, np.int32) for _ in range(4))
    this_row, row_above = np.zeros((2, 2, width // _WORD + 1), np.int64)
    runs = _join_runs(labels.ravel(), width, starts, parents, this_row, row_above)
    largest = np.zeros(len(superpixels.seeds), np.int64)
    count = _find_orphans(labels.ravel(), starts, parents[:runs], scratch, largest, orphans)
    count = _adopt(
        labels,
        orphans[:count],
        scratch,
        superpixels.guide.reshape(-1),
        *superpixels.guide_offsets,
        superpixels.seeds,
        superpixels.distances,
        cell_size,
    )
    return orphans[:count].copy()


@compiled
def _join_runs(labels: NDArray, width: int, starts: NDArray, parents: NDArray, here: NDArray, above: NDArray) -> int:
    """Union-find over runs of one label along rows; a piece's root is its first run. Returns the number of runs.

    Fills each run's flat start and its parent. `here` and `above` are scratch, for the words of two rows.
    """
    runs = 0
    for row_start in range(0, len(labels), width):
        for word in range((width + _WORD - 1) // _WORD):
            first = row_start + word * _WORD
            size = min(_WORD, width - word * _WORD)
            opens = np.int64(word == 0)
            is_like_above = 0
            for part in range(0, size, LANES):
                these = load(labels, (first + part,))
                if first + part:
                    opens |= (bits(these == load(labels, (first + part - 1,))) ^ ALL_LANES) << part
                else:
                    # Nothing precedes the very first vector, so compare forwards and shift the bits.
                    opens |= (bits(these == load(labels, (1,))) ^ ALL_LANES) << 1 & ALL_LANES
                if row_start:
                    is_like_above |= bits(these == load(labels, (first + part - width,))) << part
            here[_OPENS, word] = opens
            here[_RUN_BEFORE, word] = runs - 1
            # Two runs that touch need joining only once: where the later of them opens.
            contacts = is_like_above & (opens | above[_OPENS, word])
            while opens:
                starts[np.uintp(runs)] = first + lowest_bit(opens)
                parents[np.uintp(runs)] = runs
                runs += 1
                opens &= opens - 1
            while contacts:
                up_to_contact = contacts ^ (contacts - 1)
                lower_run = here[_RUN_BEFORE, word] + count_bits(here[_OPENS, word] & up_to_contact)
                upper_run = above[_RUN_BEFORE, word] + count_bits(above[_OPENS, word] & up_to_contact)
                # The first steps towards the roots are taken untested, which is quicker than branching.
                lower = _root(parents, parents[np.uintp(lower_run)])
                upper = _root(parents, parents[np.uintp(parents[np.uintp(upper_run)])])
                parents[np.uintp(max(lower, upper))] = min(lower, upper)
                contacts &= contacts - 1
        here, above = above, here
    starts[runs] = len(labels)
    return runs


@inlined
def _root(parents: NDArray, run: int) -> int:
    while parents[np.uintp(run)] != run:
        run = parents[np.uintp(run)]
    return run


@compiled
def _find_orphans(
    labels: NDArray, starts: NDArray, parents: NDArray, scratch: NDArray, largest: NDArray, out: NDArray
) -> int:
    """List the pixels outside their granule's largest piece, negate their labels, and return their number."""
    sizes = scratch
    for run in range(len(parents)):
        root = parents[np.uintp(parents[run])]  # a parent comes earlier, so it points at the root already
        parents[run] = root
        sizes[run] = 0
        sizes[np.uintp(root)] += starts[run + 1] - starts[run]
    # Size and root share one integer, so that a maximum picks the largest piece, and the first among equals.
    for run in range(len(parents)):
        label = np.uintp(labels[np.uintp(starts[run])])
        largest[label] = max(largest[label], (np.int64(sizes[run]) << _RUN_BITS) - run)

    orphan_runs = scratch
    run_count = 0
    for run in range(len(parents)):
        label = labels[np.uintp(starts[run])]
        kept_root = -largest[np.uintp(label)] & _RUN_MASK
        orphan_runs[np.uintp(run_count)] = run
        run_count += (parents[run] != kept_root) & (label != 0)
    count = 0
    for run in orphan_runs[:run_count]:
        for pixel in range(np.uintp(starts[run]), np.uintp(starts[run + 1])):
            out[np.uintp(count)] = pixel
            labels[pixel] = -labels[pixel]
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
    """Give the orphans to granules, and return how many are left at the front of `orphans`. `adopters` is scratch.

    Choices are made by arithmetic, because branches on them would be mispredicted.
    """
    height, width = labels.shape
    flat = labels.reshape(-1)
    size = np.uint32(cell_size)  # 32-bit division is quicker
    count = len(orphans)
    for _ in range(SPAN * cell_size):
        for orphan in range(count):
            pixel = orphans[orphan]
            row, column = np.uint32(pixel) // np.uint32(width), np.uint32(pixel) % np.uint32(width)
            cell_row, cell_column = row // size, column // size
            first_channel = row_offsets[row] + column_offsets[column]
            least = np.float32(np.inf)
            adopter = np.intp(0)
            # At the array's edge the step is 0. That, other orphans and nodata all give label 0, which is far away.
            for step in (-width * (row > 0), -1 * (column > 0), 1 * (column < width - 1), width * (row < height - 1)):
                neighbour = int(max(flat[np.uintp(pixel + step)], 0))
                label = np.uintp(neighbour)
                rows_away = abs(seeds[label, SEED_ROW] - np.float32(cell_row))
                columns_away = abs(seeds[label, SEED_COLUMN] - np.float32(cell_column))
                distance = np.float32(np.inf) if max(rows_away, columns_away) > SPAN else np.float32(0)
                for channel in range(seeds.shape[1] - SEED_SPECTRUM):
                    value = np.float32(guide[np.uintp(first_channel + channel * LANES)])
                    difference = value - seeds[label, SEED_SPECTRUM + channel]
                    distance += difference * difference
                adopter += (distance < least) * (neighbour - adopter)
                least = min(distance, least)
            adopters[orphan] = adopter
            phase = np.uintp(row % size * cell_size + column % size)
            block, lane = np.uintp(cell_column // LANES), np.uintp(cell_column % LANES)
            distances[cell_row, block, phase, lane] = min(least / DISTANCE_UNIT + 1, GREATEST_DISTANCE)
        left = 0
        for orphan in range(count):
            pixel = orphans[orphan]
            adopter = adopters[orphan]
            flat[np.uintp(pixel)] = adopter + (adopter == 0) * flat[np.uintp(pixel)]
            orphans[np.uintp(left)] = pixel
            left += adopter == 0
        if left == count:
            break
        count = left
    for orphan in range(count):
        flat[orphans[orphan]] *= -1
    return count
