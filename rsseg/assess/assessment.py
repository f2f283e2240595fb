"""Turning a map's counts into its assessment, laid out as docs/assessment.md shows."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from rsseg.assess.accuracy import accuracy_figures
from rsseg.assess.counts import Tally
from rsseg.assess.crosswalk import Classed, Join, carry_matches, join_classes, match_clusters
from rsseg.assess.difference import against_table, difference_rate
from rsseg.assess.pixel_area import M2_PER_HA
from rsseg.assess.reference import OpenReference, nothing_shared
from rsseg.assess.stratified import area_proportions, stratified_estimates
from rsseg.core.figures import percent
from rsseg.core.files import Json
from rsseg.core.legend import Legend
from rsseg.labels.opening import Labels, PointLabels
from rsseg.labels.regions import PolygonRegions
from rsseg.scenes.bands import listing

BEST_CASE = (
    "The clusters have no names, so each is matched to the reference class that suits it best: "
    "accuracy and difference rates are a best case."
)


def spatial_join(tally: Tally, legend: Legend, reference: OpenReference) -> Join | None:
    if reference.labels is None:
        return None
    return match_clusters(join_classes(legend, reference.labels, reference.crosswalk), tally.compared - tally.sampled)


def judge(
    tally: Tally,
    legend: Legend,
    reference: OpenReference,
    regions: PolygonRegions | None,
    join: Join | None,
    with_table: bool = True,
) -> Json:
    """`join` is a `spatial_join`: this map's own, or that of its whole batch."""
    judging = _Judging(tally, legend, reference, regions, reference.notes)
    accuracy, spatial_rate = judging.spatial(reference.labels, join) if reference.labels and join else (None, None)
    table_rate = judging.tabular(join) if with_table else None
    if tally.unplaced:
        judging.notes.append("The map has no CRS, so its areas are given in pixels and shares only.")
    notes = judging.notes
    for part in reference.parts:  # a report is sent to people who have no use for the analyst's folders
        notes = [note.replace(part.source, _file_name(part)) for note in notes]
    return {
        "areas": judging.areas(),
        "difference_rate": {**table_rate, "spatial": spatial_rate} if table_rate else spatial_rate,
        "accuracy": accuracy,
        "notes": notes,
        "tally": tally.to_json(),
    }


@dataclass
class _Judging:
    tally: Tally
    legend: Legend
    reference: OpenReference
    regions: PolygonRegions | None
    notes: list[str] = field(default_factory=list)

    def areas(self) -> Json:
        pixels, m2 = self.tally.pixels, self.tally.m2
        by_region = []
        for number, name in enumerate(self.regions.names if self.regions else (), 1):
            if self.regions and pixels[:, number].any():
                whole = self.regions.areas_m2[number - 1] if self.regions.areas_m2 and not self.tally.unplaced else None
                coverage = percent(m2[:, number].sum(), whole)
                by_region.append(
                    {"name": name, "coverage_pct": coverage, **self._sizes(pixels[:, number], m2[:, number])}
                )
        return {**self._sizes(pixels.sum(axis=1), m2.sum(axis=1)), "regions": by_region}

    def spatial(self, labels: Labels, join: Join) -> tuple[Json | None, Json | None]:
        """The accuracy and the difference rate."""
        compared, sampled, weights = (
            join.of_map(join.of_reference(counts))
            for counts in (self.tally.compared, self.tally.sampled, self.tally.compared_weights)
        )
        matrix, are_points = compared - sampled, isinstance(labels, PointLabels)
        if not matrix.any() or join.is_empty:
            self.notes.append(
                f"No mapped pixel has a class in {labels.source}, so there is no accuracy." if not compared.any()
                else f"All that {labels.source} labels was given as samples, so there is no accuracy; "
                "keep some labels apart as the reference." if not matrix.any()
                else nothing_shared(self.legend, labels)
            )  # fmt: skip
            return None, None
        mapped = join.of_map(self.tally.m2.sum(axis=1))
        is_stratum = (mapped > 0) & self.reference.stratified
        shown = np.flatnonzero(matrix.sum(axis=0) + matrix.sum(axis=1) + is_stratum)
        headings, square = [join.classes[at].heading() for at in shown], matrix[np.ix_(shown, shown)]
        accuracy = {
            "reference": _file_name(labels),
            "unit": "points" if are_points else "pixels",
            "samples_left_out": int(sampled.sum()),
            "best_case": join.is_best_case,
            **accuracy_figures(square, headings),
            "stratified": self._stratified(square, mapped[shown], headings) if self.reference.stratified else None,
        }
        self._note_join(join, labels, matrix.sum(axis=1), matrix.sum(axis=0))
        if self.reference.stratified:
            # The points' own shares reflect how many were drawn in each stratum, not the ground.
            weights = np.nan_to_num(area_proportions(matrix, mapped))
        coverage = None if are_points else percent(weights.sum(), self.tally.all_dates_m2)
        rate = difference_rate(join, weights.sum(axis=1), weights.sum(axis=0), coverage)
        return accuracy, {**_rate_heading("spatial", labels, join), **rate, "regions": [], "spatial": None}

    def tabular(self, spatial: Join | None) -> Json | None:
        table = self.reference.table
        if table is None:
            return None
        join = join_classes(self.legend, table, self.reference.crosswalk)
        join = carry_matches(join, spatial) if spatial else join
        if join.is_empty:
            self.notes.append(nothing_shared(self.legend, table))
            return None
        rate, notes = against_table(self.tally, table, join, self.regions)
        self.notes += notes
        self._note_join(
            join, table, join.of_map(self.tally.pixels.sum(axis=1)), join.of_reference(table.amounts.sum(0))
        )
        return rate and {**_rate_heading("table", table, join), **rate}

    def _sizes(self, pixels: NDArray[np.int64], m2: NDArray[np.float64]) -> Json:
        classes = [
            {
                "value": entry.value,
                "name": entry.name,
                "color": entry.color,
                "pixels": int(count),
                "area_ha": self._hectares(area),
                "share_pct": percent(area, m2.sum()) or 0.0,
            }
            for entry, count, area in zip(self.legend, pixels, m2, strict=True)
        ]
        return {"pixels": int(pixels.sum()), "area_ha": self._hectares(m2.sum()), "classes": classes}

    def _hectares(self, m2: float) -> float | None:
        return None if self.tally.unplaced else float(m2) / M2_PER_HA

    def _stratified(self, matrix: NDArray[np.int64], mapped: NDArray[np.float64], headings: list[Json]) -> Json:
        names = [heading["name"] for heading in headings]
        if sparse := [names[at] for at in np.flatnonzero((mapped > 0) & (matrix.sum(axis=1) < 2))]:
            self.notes.append(
                "A stratified estimate needs a point in every mapped class, and its interval two; "
                f"add points in {listing(sparse)}."
            )
        return stratified_estimates(matrix, mapped, names, self._hectares(mapped.sum()))

    def _note_join(self, join: Join, reference: Classed, mapped: NDArray, referenced: NDArray) -> None:
        self.notes += join.notes
        if join.is_best_case and BEST_CASE not in self.notes:
            self.notes.append(BEST_CASE)
        if lone := [joint.name for at, joint in enumerate(join.classes) if mapped[at] and not joint.members]:
            self.notes.append(f"Classes of the map that {reference.source} lacks: {listing(lone)}.")
        if lone := [joint.name for at, joint in enumerate(join.classes) if referenced[at] and not joint.mapped]:
            self.notes.append(f"Classes of {reference.source} that the map lacks: {listing(lone)}.")


def _rate_heading(source: str, reference: Classed, join: Join) -> Json:
    return {"source": source, "reference": _file_name(reference), "best_case": join.is_best_case}


def _file_name(reference: Classed) -> str:
    return PurePath(reference.source).name
