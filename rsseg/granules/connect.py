"""Makes each granule one 4-connected piece, by local rules that give the same answer in every tile.

A granule keeps its largest piece. The pixels of its other pieces join, in synchronous rounds, the spectrally nearest
granule that they touch. Only a piece that nodata cuts off from every granule keeps its label.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.granules.slic import SPECTRUM, Superpixels
from rsseg.jit import kernel
from rsseg.simd import LANES

SPAN = 2
"""A granule's pixels lie within this many cells of its own."""
REACH = 4
"""The cells around a pixel whose labels decide its own: two to find the largest pieces, two for the rounds."""


def connect(superpixels: Superpixels, step: int) -> None:
    """Mend `superpixels.labels` in place."""
    labels = superpixels.labels
    pieces, parents, sizes, owners = np.empty((4, labels.size + 1), np.int32)
    count = _find_pieces(labels.ravel(), labels.shape[1], pieces, parents, sizes, owners)
    cells = (labels.shape[0] // step + 2) * (labels.shape[1] // step + 2)
    orphans = _orphans(labels.ravel(), pieces, parents[:count], sizes, owners, np.zeros(cells, np.int32))
    _adopt(labels, pieces[:orphans], sizes, superpixels.guide, superpixels.centres, step)


@kernel
def _find_pieces(
    labels: NDArray, width: int, pieces: NDArray, parents: NDArray, sizes: NDArray, owners: NDArray
) -> int:
    """Union-find over pixels. A piece's root is its earliest part. Returns the number of parts."""
    count = 0
    for start in range(0, len(labels), width):
        left_label, left = -1, 0
        above_start = max(start - width, 0)
        for column in range(width):
            pixel, pixel_above = np.uintp(start + column), np.uintp(above_start + column)
            label, above = labels[pixel], pieces[pixel_above]
            joins_left, joins_above = label == left_label, (label == labels[pixel_above]) & (start > 0)
            # Written whether or not this pixel starts a part: a branch here would be unpredictable.
            fresh = np.uintp(count)
            parents[fresh], sizes[fresh], owners[fresh] = count, 0, label
            piece = count + joins_above * (above - count)
            piece += joins_left * (left - piece)
            count += 1 - (joins_left | joins_above)
            if joins_above * (piece ^ above):
                while parents[np.uintp(above)] != above:
                    above = parents[np.uintp(above)]
                while parents[np.uintp(piece)] != piece:
                    piece = parents[np.uintp(piece)]
                parents[np.uintp(max(piece, above))] = min(piece, above)
                piece = pieces[pixel_above]
            pieces[pixel] = piece
            sizes[np.uintp(piece)] += 1
            left_label, left = label, piece
    return count


@kernel
def _orphans(
    labels: NDArray, pieces: NDArray, parents: NDArray, sizes: NDArray, owners: NDArray, largest: NDArray
) -> int:
    """List, at the start of `pieces`, the pixels outside their granule's largest piece, and negate their labels."""
    for part in range(len(parents)):
        root = parents[part] = parents[np.uintp(parents[part])]
        sizes[np.uintp(root)] += sizes[part] * (root != part)
    for part in range(len(parents) - 1, -1, -1):
        largest[np.uintp(owners[part])] = parents[part]
    for part in range(len(parents)):
        owner, root = np.uintp(owners[part]), parents[part]
        best = largest[owner]
        largest[owner] = best + (sizes[np.uintp(root)] > sizes[np.uintp(best)]) * (root - best)
    for part in range(len(parents)):
        sizes[part] = (parents[part] != largest[np.uintp(owners[part])]) & (owners[part] != 0)
    count = 0
    for pixel in range(len(labels)):
        is_orphan = sizes[np.uintp(pieces[pixel])]
        pieces[np.uintp(count)] = pixel
        count += is_orphan
    for orphan in range(count):
        labels[np.uintp(pieces[orphan])] *= -1
    return count


@kernel
def _adopt(labels: NDArray, orphans: NDArray, adopters: NDArray, guide: NDArray, centres: NDArray, step: int) -> None:
    height, width = labels.shape
    cells_across = np.uint32(width // step + 2)
    flat = labels.reshape(-1)
    count = len(orphans)
    for _ in range(SPAN * step):
        for orphan in range(count):
            row, column = divmod(np.uint32(orphans[orphan]), np.uint32(width))
            cell_row, down = divmod(row, np.uint32(step))
            cell_column, across = divmod(column, np.uint32(step))
            block, lane, phase = cell_column // LANES, cell_column % LANES, down * step + across
            least, adopter = np.float32(np.inf), 0
            for y, x in ((row - 1, column + 0), (row + 0, column - 1), (row + 0, column + 1), (row + 1, column + 0)):
                label = max(labels[np.uintp(min(max(y, 0), height - 1)), np.uintp(min(max(x, 0), width - 1))], 0)
                seed_row, seed_column = divmod(np.uint32(label), cells_across)
                distance = np.float32(0)
                for channel in range(guide.shape[3]):
                    value = np.float32(guide[cell_row, np.uintp(block), np.uintp(phase), channel, np.uintp(lane)])
                    distance += (value - centres[seed_row, SPECTRUM + channel, seed_column]) ** 2
                is_near = max(abs(seed_row - 1 - cell_row), abs(seed_column - 1 - cell_column)) <= SPAN
                distance = distance if is_near & (label > 0) else np.float32(np.inf)
                adopter += (distance < least) * (label - adopter)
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
