"""The kernels that count pixels and add up their areas. Areas come by cell, as `ground.PixelAreas` keeps them."""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled


@compiled
def count_bytes(
    values: NDArray[np.uint8], row_cells: NDArray[np.intp], column_cells: NDArray[np.intp], cell_m2: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The pixels and the square metres of each value from 0 to 255."""
    pixels, m2 = np.zeros(256, np.int64), np.zeros(256)
    # Neighbours are mostly equal; with one counter for them, each increment would wait for the last.
    counters = np.zeros((4, 256), np.int64)
    top = 0
    while top < len(row_cells):
        bottom = _end_of_run(row_cells, top)
        left = 0
        while left < len(column_cells):
            right = _end_of_run(column_cells, left)
            for row in range(top, bottom):
                line = values[row, left:right]
                for quad in range(len(line) // 4):
                    for lane in range(4):
                        counters[lane, line[4 * quad + lane]] += 1
                for column in range(len(line) // 4 * 4, len(line)):
                    counters[0, line[column]] += 1
            for value in range(256):
                count = counters[0, value] + counters[1, value] + counters[2, value] + counters[3, value]
                pixels[value] += count
                m2[value] += count * cell_m2[row_cells[top], column_cells[left]]
            counters[:] = 0
            left = right
        top = bottom
    return pixels, m2


@compiled
def count_pairs(
    first: NDArray[np.unsignedinteger],
    second: NDArray[np.unsignedinteger],
    shape: tuple[int, int],
    row_cells: NDArray[np.intp],
    column_cells: NDArray[np.intp],
    cell_m2: NDArray[np.float64],
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The pixels and the square metres of each pair of values, which must be less than `shape`."""
    pixels, m2 = np.zeros(shape, np.int64), np.zeros(shape)
    for row in range(len(row_cells)):
        areas, first_line, second_line = cell_m2[row_cells[row]], first[row], second[row]
        for column in range(len(column_cells)):
            pixels[first_line[column], second_line[column]] += 1
            m2[first_line[column], second_line[column]] += areas[column_cells[column]]
    return pixels, m2


@compiled
def _end_of_run(cells: NDArray[np.intp], start: int) -> int:
    stop = start + 1
    while stop < len(cells) and cells[stop] == cells[start]:
        stop += 1
    return stop
