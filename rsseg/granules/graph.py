"""Averaging over neighbouring granules. Values are (plane, cell), with the cells of a table in row order."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled
from rsseg.core.simd import LANES, aligned_zeros, exp, full, load, padded, store
from rsseg.granules.table import NEIGHBOURS, GranuleTable

_TINY = 1e-12


@dataclass(frozen=True)
class Graph:
    links: NDArray[np.float32]
    """(neighbour, margin + cells + margin): the strength of the link to the cell `gaps` further on."""
    gaps: NDArray[np.intp]
    cells: int
    margin: int

    @classmethod
    def of(cls, granules: GranuleTable) -> Graph:
        """Links as strong as the borders are long."""
        width, cells = granules.weight.shape[1], granules.weight.size
        gaps = np.array([down * width + across for down, across in NEIGHBOURS[: len(granules.borders)]])
        margin = padded(int(np.abs(gaps).max()))
        return cls(_with_margins(granules.borders.reshape(len(gaps), cells), margin), gaps, cells, margin)

    def by_similarity(self, features: NDArray[np.float32], squared_width: float) -> Graph:
        """Weaken each link by exp(-squared distance between its ends / `squared_width`)."""
        links = aligned_zeros(self.links.shape)
        _weaken(self.links, self.gaps, self.margin, _with_margins(features, self.margin), -1 / squared_width, links)
        return Graph(links, self.gaps, self.cells, self.margin)

    @cached_property
    def strengths(self) -> NDArray[np.float32]:
        """(cell,): the sum of each cell's links."""
        sums = aligned_zeros((1, self.links.shape[1]))
        _sum_links(self.links, self.gaps, self.margin, sums)
        return sums[0, self.margin : self.margin + self.cells]

    def pairs(self) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
        """The two cells and the strength of every link."""
        cells, links = np.nonzero(self.links.T[self.margin :])
        return cells.copy(), cells + self.gaps[links], self.links[links, cells + self.margin]

    def average(self, values: NDArray, steps: int = 1, own: float | NDArray = 0.0) -> NDArray[np.float32]:
        """Replace each value `steps` times by the mean of its neighbours' and, with weight `own`, itself."""
        return self._iterate(values, steps, own, is_anchored=False)

    def diffuse(self, values: NDArray, steps: int, own: float | NDArray) -> NDArray[np.float32]:
        """Like `average`, but `own` weighs each cell's starting value, which so is never washed out."""
        return self._iterate(values, steps, own, is_anchored=True)

    def _iterate(self, values: NDArray, steps: int, own: float | NDArray, is_anchored: bool) -> NDArray[np.float32]:
        own_weights = _with_margins(np.broadcast_to(own, (1, self.cells)), self.margin)
        start = current = _with_margins(values, self.margin)
        buffers = [aligned_zeros(start.shape) for _ in range(min(steps, 2))]
        scratch = aligned_zeros((2 * len(self.gaps), LANES))
        for index in range(steps):
            kept = start if is_anchored else current
            _step(self.links, self.gaps, self.margin, own_weights, kept, current, scratch, buffers[index % 2])
            current = buffers[index % 2]
        return current[:, self.margin : self.margin + self.cells]


def _with_margins(values: NDArray, margin: int) -> NDArray[np.float32]:
    wide = aligned_zeros((len(values), 2 * margin + padded(values.shape[1])))
    wide[:, margin : margin + values.shape[1]] = values
    return wide


@compiled
def _weaken(links: NDArray, gaps: NDArray, margin: int, features: NDArray, factor: float, out: NDArray) -> None:
    for cell in range(margin, links.shape[1] - margin, LANES):
        for link in range(len(gaps)):
            distance = full(features, 0)
            for plane in range(len(features)):
                difference = load(features, (plane, cell)) - load(features, (plane, cell + gaps[link]))
                distance += difference * difference
            store(out, (link, cell), load(links, (link, cell)) * exp(max(distance * factor, -20.0)))


@compiled
def _sum_links(links: NDArray, gaps: NDArray, margin: int, out: NDArray) -> None:
    for cell in range(margin, links.shape[1] - margin, LANES):
        strength = full(links, 0)
        for link in range(len(gaps)):
            strength += load(links, (link, cell)) + load(links, (link, cell - gaps[link]))
        store(out, (0, cell), strength)


@compiled
def _step(
    links: NDArray,
    gaps: NDArray,
    margin: int,
    own_weights: NDArray,
    kept: NDArray,
    current: NDArray,
    scratch: NDArray,
    out: NDArray,
) -> None:
    for cell in range(margin, links.shape[1] - margin, LANES):
        strength = own = max(load(own_weights, (0, cell)), _TINY)
        for link in range(len(gaps)):
            ahead, behind = load(links, (link, cell)), load(links, (link, cell - gaps[link]))
            store(scratch, (2 * link, 0), ahead)
            store(scratch, (2 * link + 1, 0), behind)
            strength += ahead + behind
        factor = 1 / strength
        for plane in range(len(current)):
            ahead, behind = load(kept, (plane, cell)) * own, full(current, 0)
            for link in range(len(gaps)):
                ahead += load(scratch, (2 * link, 0)) * load(current, (plane, cell + gaps[link]))
                behind += load(scratch, (2 * link + 1, 0)) * load(current, (plane, cell - gaps[link]))
            store(out, (plane, cell), (ahead + behind) * factor)
