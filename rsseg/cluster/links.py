"""Which points neighbour which, as a list of pairs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.jit import compiled


class Links(NamedTuple):
    firsts: NDArray[np.intp]
    seconds: NDArray[np.intp]
    strengths: NDArray[np.float32]

    @classmethod
    def none(cls) -> Links:
        return cls(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0, np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Links], counts: Sequence[int]) -> Links:
        """For sets of `counts` points, one after the other."""
        starts = np.cumsum([0, *counts[:-1]])
        moved = [
            (part.firsts + start, part.seconds + start, part.strengths)
            for part, start in zip(parts, starts, strict=True)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def among(self, chosen: NDArray, count: int) -> Links:
        """The links between the `chosen` of `count` points, renumbered."""
        numbers = np.full(count, -1)
        numbers[chosen] = np.arange(len(numbers[chosen]))
        firsts, seconds = numbers[self.firsts], numbers[self.seconds]
        kept = (firsts >= 0) & (seconds >= 0)
        return Links(firsts[kept], seconds[kept], self.strengths[kept])

    def mean(self, values: NDArray) -> NDArray:
        """The neighbours' mean of (row, point) `values`; a point with no neighbour keeps its own."""
        sums = np.zeros((len(values) + 1, values.shape[1]), values.dtype)
        _add(*self, np.ascontiguousarray(values), sums)
        return np.divide(sums[:-1], sums[-1], out=values.copy(), where=sums[-1] > 0)


@compiled
def _add(firsts: NDArray, seconds: NDArray, strengths: NDArray, values: NDArray, sums: NDArray) -> None:
    for link in range(len(firsts)):
        first, second, strength = np.uintp(firsts[link]), np.uintp(seconds[link]), strengths[link]
        for row in range(len(values)):
            sums[row, first] += strength * values[row, second]
            sums[row, second] += strength * values[row, first]
        sums[len(values), first] += strength
        sums[len(values), second] += strength
