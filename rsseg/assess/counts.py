"""One pass over a map, which yields all the counts that its assessment needs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rsseg.assess.class_map import Countable
from rsseg.assess.counting import count_bytes, count_pairs
from rsseg.assess.pixel_area import PixelAreas, pixel_areas
from rsseg.core.grid import Box, Grid
from rsseg.core.workers import Workers
from rsseg.labels.opening import Labels, PointLabels
from rsseg.labels.regions import PolygonRegions

TILE_SHAPE = (1024, 4096)
"""Wide, since striped files are decoded a whole row at a time."""


@dataclass(frozen=True)
class Tally:
    """Rows are the legend's classes. Without a CRS, a pixel counts as one square metre."""

    pixels: NDArray[np.int64]
    """(class, region); region 0 is the ground outside all regions."""
    m2: NDArray[np.float64]
    compared: NDArray[np.int64]
    """(class, reference class): the pixels or points that both have a class for."""
    compared_weights: NDArray[np.float64]
    """The same, with pixels counting as their square metres."""
    sampled: NDArray[np.int64]
    """Those of `compared` that were given as samples."""
    all_dates_m2: float
    """The sum of `m2`, except that a batch's overlapping ground counts as often as it does in `compared`."""
    unplaced: int
    """How many of the tiles counted have no ground areas."""

    def __add__(self, other: Tally) -> Tally:
        return Tally(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))

    def without_comparisons(self) -> Tally:
        none = self.compared[:, :0]
        return replace(self, compared=none, compared_weights=none.astype(float), sampled=none)

    def to_json(self) -> dict[str, Any]:
        return {name: _sparse(part) if isinstance(part, np.ndarray) else part for name, part in vars(self).items()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Tally:
        parts: dict[str, Any] = {
            name: _dense(part) if isinstance(part, dict) else part for name, part in content.items()
        }
        return cls(**parts)


@dataclass(frozen=True)
class Overlays:
    """What a map is counted against."""

    reference: Labels | None = None
    regions: PolygonRegions | None = None
    samples: Labels | None = None


def tally_map(class_map: Countable, overlays: Overlays, workers: Workers, boxes: Iterable[Box] | None = None) -> Tally:
    grid = class_map.grid
    task = _TileTally(class_map, overlays, areas_or_units(grid), int(pixel_areas(grid) is None))
    return reduce(add, workers.map(task, grid.box.tiles(*TILE_SHAPE) if boxes is None else boxes))


def areas_or_units(grid: Grid) -> PixelAreas:
    return pixel_areas(grid) or PixelAreas.uniform(grid.height, grid.width, 1.0)


@dataclass(frozen=True)
class _TileTally:
    class_map: Countable
    overlays: Overlays
    areas: PixelAreas
    unplaced: int

    def __call__(self, box: Box) -> Tally:
        slot_classes = self.class_map.slot_classes
        slots = self.class_map.slots(self.class_map.grid, box)
        slot_count = slot_classes.shape[1]
        counts = (*self._by_region(slots, slot_count, box), *self._by_reference(slots, slot_count, box))
        used = np.flatnonzero(slot_classes.any(axis=0))
        pixels, m2, compared, weights, sampled = (slot_classes[:, used] @ by_slot[used] for by_slot in counts)
        return Tally(pixels, m2, compared[:, 1:], weights[:, 1:], sampled[:, 1:], float(m2.sum()), self.unplaced)

    def _by_region(self, slots: NDArray, slot_count: int, box: Box) -> tuple[NDArray, NDArray]:
        regions, cells = self.overlays.regions, (*self.areas.cells_of(box), self.areas.cell_m2)
        if regions is not None:
            numbers = regions.read(self.class_map.grid, box)
            return count_pairs(slots, numbers, (slot_count, len(regions.names) + 1), *cells)
        if slots.dtype != np.uint8:
            return count_pairs(slots, np.zeros_like(slots), (slot_count, 1), *cells)
        pixels, m2 = count_bytes(slots, *cells)
        return pixels[:, None], m2[:, None]

    def _by_reference(self, slots: NDArray, slot_count: int, box: Box) -> tuple[NDArray, NDArray, NDArray]:
        grid, reference, samples = self.class_map.grid, self.overlays.reference, self.overlays.samples
        shape = (slot_count, len(reference.classes) + 1 if reference else 1)
        nothing = np.zeros(shape, np.int64)
        if reference is None or not reference.touches(grid, box):
            return nothing, nothing.astype(float), nothing
        is_sample = samples.read(grid, box) > 0 if samples and samples.touches(grid, box) else None
        if isinstance(reference, PointLabels):
            rows, columns, codes = reference.points(grid, box)
            slots, is_sample = slots[rows, columns], None if is_sample is None else is_sample[rows, columns]
            compared = _cross_tabulate(slots, codes, shape)
            weights = compared.astype(float)
        else:
            codes = reference.read(grid, box)
            compared, weights = count_pairs(slots, codes, shape, *self.areas.cells_of(box), self.areas.cell_m2)
        sampled = nothing if is_sample is None else _cross_tabulate(slots[is_sample], codes[is_sample], shape)
        return compared, weights, sampled


def _cross_tabulate(first: NDArray, second: NDArray, shape: tuple[int, int]) -> NDArray[np.int64]:
    return np.bincount(np.ravel_multi_index((first, second), shape), minlength=shape[0] * shape[1]).reshape(shape)


def _sparse(array: NDArray) -> dict[str, Any]:
    positions = np.flatnonzero(array)
    return {"shape": list(array.shape), "at": positions.tolist(), "values": array.ravel()[positions].tolist()}


def _dense(content: dict[str, Any]) -> NDArray:
    array = np.zeros(content["shape"], np.result_type(np.int64, *map(type, content["values"][:1])))
    array.flat[content["at"]] = content["values"]
    return array
