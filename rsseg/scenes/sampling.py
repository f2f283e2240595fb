"""Chooses where to look in a scene without reading it all.

`rounds` gives ever denser lattices of patches, and `rim_patches` those along the edge. The places depend on the box's
shape alone, so the same scene is always sampled alike.
"""

import math
from collections.abc import Iterator
from itertools import product

from rsseg.core.grid import Box

PATCH_ROWS = 128
"""Few, so that a patch costs few strips."""
PATCH_COLUMNS = 512
"""The usual width of a file's tiles, so that a patch costs few of them."""
SMALL_PIXELS = 2048 * 2048
"""A box up to this size is read whole."""
FIRST_PATCHES = 36
GROWTH = 4
"""How many times as many patches each round has as the one before."""
_GOLDEN_RATIO = 0.618034
"""Shifts each row of a lattice, so that no two rows share their columns."""

_Place = tuple[int, int]


def rounds(box: Box, first: int | None = None) -> Iterator[list[Box]]:
    """Ever denser lattices of patches, which in the end cover `box` once.

    The first has about `first` patches. By default, a small box takes a single round.
    """
    height, width = box.shape
    rows, columns = _patch_counts(box)
    wanted = first or (rows * columns if height * width <= SMALL_PIXELS else FIRST_PATCHES)
    seen: set[_Place] = set()
    while 2 * wanted < rows * columns:
        lattice = _lattice(box, wanted)
        yield _patches(box, lattice - seen)
        seen |= lattice
        wanted *= GROWTH
    yield _patches(box, set(product(range(rows), range(columns))) - seen)


def corner_patches(box: Box) -> list[Box]:
    last_row, last_column = (count - 1 for count in _patch_counts(box))
    return _patches(box, set(product((0, last_row), (0, last_column))))


def rim_patches(box: Box) -> list[Box]:
    """The patches at the corners and at the middle of each side."""
    last_row, last_column = (count - 1 for count in _patch_counts(box))
    top_and_bottom = product((0, last_row), (0, last_column // 2, last_column))
    sides = product([last_row // 2], (0, last_column))
    return _patches(box, {*top_and_bottom, *sides})


def _patch_counts(box: Box) -> tuple[int, int]:
    height, width = box.shape
    return math.ceil(height / PATCH_ROWS), math.ceil(width / PATCH_COLUMNS)


def _lattice(box: Box, wanted: int) -> set[_Place]:
    """About `wanted` places, as far apart down as across."""
    height, width = box.shape
    rows, columns = _patch_counts(box)
    down = max(round(math.sqrt(wanted * height / width)), 1)
    down = min(down, rows, wanted)
    across = min(math.ceil(wanted / down), columns)
    places = set()
    for row, column in product(range(down), range(across)):
        shift = (0.5 + row * _GOLDEN_RATIO) % 1
        places.add((int((row + 0.5) * rows / down), int((column + shift) * columns / across)))
    return places


def _patches(box: Box, places: set[_Place]) -> list[Box]:
    patches = []
    for row, column in sorted(places):
        top = box.top + row * PATCH_ROWS
        left = box.left + column * PATCH_COLUMNS
        patches.append(Box(top, left, top + PATCH_ROWS, left + PATCH_COLUMNS).clipped(box))
    return patches
