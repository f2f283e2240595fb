"""A polygon for each patch of the map, joined across tiles."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from pyogrio import raw, read_info
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.transform import from_gcps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rsseg.assess.pixel_area import M2_PER_HA, PixelAreas
from rsseg.core.grid import Box, Grid
from rsseg.core.jit import compiled
from rsseg.core.legend import Legend
from rsseg.core.workers import Workers
from rsseg.products.cog import unwritable
from rsseg.products.outlines import join_outlines, outline
from rsseg.products.patches import Rim, Seams, distinct_pairs, find_patches
from rsseg.products.quantise import class_rows
from rsseg.products.tiled import TiledRaster, TileNotes, for_each

LAYER = "landcover"
FIELDS = ("value", "name", "area_ha", "membership")
_BYTES_A_WRITE = 32 << 20


class _Features(NamedTuple):
    wkb: NDArray[np.object_]
    values: NDArray[np.uint8]
    totals: NDArray[np.float64]
    """(feature, 3): pixels, square metres, and memberships in the feature's class."""


def _concatenated(parts: list[_Features]) -> _Features:
    return _Features(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Polygons:
    classes: TiledRaster
    memberships: TileNotes
    """Each painted tile's `unit_of_pixel` and `memberships`."""
    grid: Grid
    areas: PixelAreas | None
    legend: Legend

    def write(self, path: Path, boxes: list[Box], workers: Workers) -> None:
        for_each(workers, self._trace_tile, boxes)
        workers.call(self._link_pieces, boxes)
        for_each(workers, self._join_pieces, boxes)
        workers.call(self._write_layer, path, boxes)

    def _notes(self, name: str) -> TileNotes:
        return TileNotes(self.classes.scratch, f"polygons-{name}")

    def _trace_tile(self, box: Box) -> None:
        """Finish the patches within the tile, and set aside as pieces those that may go on in another."""
        patches = find_patches(self.classes.read(box))
        pixels, memberships = _tally(
            patches.of_pixel, class_rows(self.legend)[patches.values], *self.memberships.read(box)
        )
        m2 = patches.sums(self.areas.cell_m2, *self.areas.cells_of(box)) if self.areas else pixels * np.nan
        shapes, values, totals = outline(patches, box), patches.values[1:], np.stack([pixels, m2, memberships], 1)[1:]

        rim = Rim.of(patches.of_pixel)
        is_piece = np.zeros(len(patches.values), bool)
        is_piece[rim.facing_tiles(box, self.grid)] = True
        is_piece[0] = False
        cut = is_piece[1:]
        self._notes("rim").write(box, (rim.renumbered(is_piece.cumsum() * is_piece), values[cut]))
        self._notes("pieces").write(box, _Features(shapely.to_wkb(shapes[cut]), values[cut], totals[cut]))
        self._notes("inner").write(box, _Features(self._on_ground(shapes[~cut]), values[~cut], totals[~cut]))

    def _link_pieces(self, boxes: list[Box]) -> None:
        """Tell each tile which patches end in it, and where their pieces are."""
        seams, meetings, values, starts = Seams(self.grid), [], [np.zeros(1, np.uint8)], [1]
        for box in boxes:
            rim, piece_values = self._notes("rim").read(box)
            numbers = np.concatenate([[0], starts[-1] + np.arange(len(piece_values))])
            meetings.append(distinct_pairs(seams.meet(box, rim.renumbered(numbers)))[0])
            values.append(piece_values)
            starts.append(starts[-1] + len(piece_values))
        value_of_piece, pairs = np.concatenate(values), np.concatenate(meetings)
        one, other = pairs[value_of_piece[pairs[:, 0]] == value_of_piece[pairs[:, 1]]].T - 1
        count = starts[-1] - 1
        patch_count, patch = connected_components(coo_array((np.ones(len(one)), (one, other)), (count, count)), False)

        tile = np.repeat(np.arange(len(boxes)), np.diff(starts))
        place = np.arange(count) - (np.array(starts) - 1)[tile]
        last_tile = np.zeros(patch_count, int)
        np.maximum.at(last_tile, patch, tile)
        order = np.argsort(last_tile[patch], kind="stable")
        shares = np.split(order, np.searchsorted(last_tile[patch[order]], np.arange(1, len(boxes))))
        for box, share in zip(boxes, shares, strict=True):
            sources = [(boxes[source], place[share[tile[share] == source]]) for source in np.unique(tile[share])]
            self._notes("links").write(box, (sources, patch[share]))

    def _join_pieces(self, box: Box) -> None:
        sources, patch_of_piece = self._notes("links").read(box)
        finished = [self._notes("inner").read(box)]
        if sources:
            pieces = _concatenated(
                [_Features(*(part[places] for part in self._notes("pieces").read(tile))) for tile, places in sources]
            )
            order = np.argsort(patch_of_piece, kind="stable")
            firsts = np.flatnonzero(np.diff(patch_of_piece[order], prepend=-1))
            groups = np.split(shapely.from_wkb(pieces.wkb[order]), firsts[1:])
            shapes = np.array([join_outlines(group) if len(group) > 1 else group[0] for group in groups])
            totals = np.add.reduceat(pieces.totals[order], firsts)
            finished.append(_Features(self._on_ground(shapes), pieces.values[order[firsts]], totals))
        self._notes("finished").write(box, _concatenated(finished))

    def _on_ground(self, shapes: NDArray[np.object_]) -> NDArray[np.object_]:
        """As WKB. Control points give an affine fit, since a warp could make rings cross."""
        transform = from_gcps(self.grid.gcps) if self.grid.gcps else self.grid.transform
        across, down, origin = np.array(transform.column_vectors)
        return shapely.to_wkb(shapely.transform(shapes, lambda xy: xy[:, :1] * across + xy[:, 1:] * down + origin))

    def _write_layer(self, path: Path, boxes: list[Box]) -> None:
        batch, batch_bytes, count = [], 0, 0
        try:
            for box in boxes:
                batch.append(self._notes("finished").read(box))
                batch_bytes += sum(map(len, batch[-1].wkb))
                count += len(batch[-1].wkb)
                if batch_bytes >= _BYTES_A_WRITE or box == boxes[-1]:
                    self._append(path, _concatenated(batch))
                    batch, batch_bytes = [], 0
            # GDAL does not raise when a commit fails as it closes a file.
            info = read_info(path)
        except (DataLayerError, DataSourceError) as error:
            raise unwritable(path, error) from error
        if info["features"] != count or not info["capabilities"]["fast_spatial_filter"]:
            raise unwritable(path, "it was cut short")

    def _append(self, path: Path, features: _Features) -> None:
        names = np.array([entry.name for entry in self.legend], object)[class_rows(self.legend)[features.values]]
        pixels, m2, memberships = features.totals.T
        crs = self.grid.crs or self.grid.gcp_crs
        raw.write(
            str(path),
            features.wkb,
            [features.values.astype(np.int32), names, m2 / M2_PER_HA, (memberships / pixels).round(4)],
            FIELDS,
            layer=LAYER,
            driver="GPKG",
            geometry_type="Polygon",
            crs=crs.to_wkt() if crs else 'LOCAL_CS["Undefined Cartesian SRS"]',
            append=path.exists(),
            # Version 1.4 makes GDAL before 3.7 warn.
            dataset_options={"VERSION": "1.2"},
        )


@compiled
def _tally(
    of_pixel: NDArray[np.int32],
    class_of_patch: NDArray[np.intp],
    unit_of_pixel: NDArray[np.int32],
    memberships: NDArray[np.float32],
) -> NDArray[np.float64]:
    """(2, patch): pixels, and their memberships in the patch's class, which the sieve may have changed."""
    totals = np.zeros((2, len(class_of_patch)))
    for row in range(of_pixel.shape[0]):
        for column in range(of_pixel.shape[1]):
            patch = of_pixel[row, column]
            totals[0, patch] += 1
            totals[1, patch] += memberships[class_of_patch[patch], unit_of_pixel[row, column]]
    return totals
