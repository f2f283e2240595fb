"""The outlines of a tile's patches, as valid polygons."""

import numpy as np
import shapely
from numpy.typing import NDArray

from rsseg.core.grid import Box
from rsseg.core.jit import compiled
from rsseg.products.patches import Patches


def outline(patches: Patches, box: Box) -> NDArray[np.object_]:
    """A polygon for each patch from 1 on, in the scene's columns and rows."""
    corners, ring_starts, ring_patches = _trace(np.pad(patches.of_pixel, 1))
    # Stable, since a patch's shell is found before its holes.
    order = np.argsort(ring_patches, kind="stable")
    ring_sizes = np.diff(ring_starts)[order]
    ring_offsets = np.concatenate([[0], ring_sizes.cumsum()])
    corners = corners.take(np.repeat(ring_starts[order] - ring_offsets[:-1], ring_sizes) + np.arange(len(corners)), 0)
    polygon_offsets = np.bincount(ring_patches, minlength=1).cumsum()
    return shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, corners + np.array([box.left, box.top], float), (ring_offsets, polygon_offsets)
    )


def join_outlines(pieces: NDArray[np.object_]) -> shapely.Polygon:
    """The pieces of one patch, from several tiles. Their holes lie within the tiles, so only shells need a union."""
    rings, owners = shapely.get_rings(pieces, return_index=True)
    is_shell = np.diff(owners, prepend=-1) > 0
    joined = shapely.get_rings(shapely.union_all(shapely.polygons(rings[is_shell])))
    all_rings = np.concatenate([joined, rings[~is_shell]])
    return shapely.polygons(all_rings, indices=np.zeros(len(all_rings), int))[0]


@compiled
def _trace(padded: NDArray[np.int32]) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int32]]:
    """The (x, y) corners of all closed rings, where each ring starts among them, and its patch.

    Where a patch touches itself at a corner, the ring crosses over to the other pixel. That gives a hole that touches
    the shell at a point, which is valid, rather than a ring that touches itself, which is not.
    """
    height, width = padded.shape
    corners = np.empty((5 * height * width, 2), np.int32)  # only the part that is filled takes memory
    ring_starts, ring_patches = np.empty(height * width, np.int64), np.empty(height * width, np.int32)
    top_traced = np.zeros((height, width), np.bool_)
    corner_count = ring_count = 0
    for first_row in range(1, height - 1):
        for first_column in range(1, width - 1):
            patch = padded[first_row, first_column]
            if patch == padded[first_row - 1, first_column] or patch == 0 or top_traced[first_row, first_column]:
                continue
            ring_starts[ring_count], ring_patches[ring_count] = corner_count, patch
            ring_count += 1
            corners[corner_count, 0], corners[corner_count, 1] = first_column - 1, first_row - 1
            corner_count += 1
            # Walk (down, across) along the side of pixel (row, column) that lies on the left hand.
            row, column, down, across = first_row, first_column, 0, 1
            while True:
                if across == 1:
                    if top_traced[row, column]:
                        break
                    top_traced[row, column] = True
                turns_left = padded[row + down - across, column + across + down] == patch
                if not turns_left and padded[row + down, column + across] == patch:
                    row, column = row + down, column + across
                    continue
                corners[corner_count, 0] = column - 1 + (across + down > 0)
                corners[corner_count, 1] = row - 1 + (down - across > 0)
                corner_count += 1
                if turns_left:
                    row, column, down, across = row + down - across, column + across + down, -across, down
                else:
                    down, across = across, -down
    ring_starts[ring_count] = corner_count
    return corners[:corner_count], ring_starts[: ring_count + 1], ring_patches[:ring_count]
