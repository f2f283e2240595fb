"""Where to look in a scene without reading it all. The places depend on its shape alone."""

import math
from collections.abc import Iterator

from rsseg.core.grid import Box

CELL = (128, 512)
"""Flat, so that it costs few strips, and aligned, so that it costs few tiles."""
SMALL_PIXELS = 2048 * 2048
FIRST_CELLS = 36
_GOLDEN = 0.618034


def rounds(box: Box) -> Iterator[list[Box]]:
    """Ever denser lattices of cells, which in the end cover `box` once. A small box takes a single round."""
    height, width = box.shape
    rows, columns = math.ceil(height / CELL[0]), math.ceil(width / CELL[1])
    wanted = rows * columns if height * width <= SMALL_PIXELS else FIRST_CELLS
    seen: set[tuple[int, int]] = set()
    while 2 * wanted < rows * columns:
        down = min(max(round(math.sqrt(wanted * height / width)), 1), rows, wanted)
        across = min(math.ceil(wanted / down), columns)
        lattice = {
            (int((row + 0.5) * rows / down), int((column + (0.5 + row * _GOLDEN) % 1) * columns / across))
            for row in range(down)
            for column in range(across)
        }
        yield [_cell(box, *place) for place in sorted(lattice - seen)]
        seen |= lattice
        wanted *= 4
    yield [_cell(box, row, column) for row in range(rows) for column in range(columns) if (row, column) not in seen]


def rim_cells(box: Box) -> list[Box]:
    """The cells at the corners and at the middle of each side."""
    last_row, last_column = (box.shape[0] - 1) // CELL[0], (box.shape[1] - 1) // CELL[1]
    places = {(row, column) for row in (0, last_row) for column in (0, last_column // 2, last_column)}
    return [_cell(box, *place) for place in sorted(places | {(last_row // 2, 0), (last_row // 2, last_column)})]


def _cell(box: Box, row: int, column: int) -> Box:
    top, left = box.top + row * CELL[0], box.left + column * CELL[1]
    return Box(top, left, top + CELL[0], left + CELL[1]).clipped(box)
