"""Difference rates: how far the map's class shares are from a reference's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.assess.area_table import OfficialAreas
from rsseg.assess.counts import Tally
from rsseg.assess.crosswalk import Join
from rsseg.assess.pixel_area import M2_PER_HA
from rsseg.core.figures import percent
from rsseg.core.files import Json
from rsseg.core.legend import name_key
from rsseg.labels.regions import PolygonRegions
from rsseg.scenes.bands import listing

FAIR_COVERAGE_PCT = (95, 105)


def difference_rate(join: Join, mapped: NDArray, reference: NDArray, coverage_pct: float | None) -> Json:
    """From each joint class's amount on both sides. Classes that neither side has are left out."""
    if not (mapped.any() and reference.any()):
        return {"total": None, "max": None, "mean": None, "coverage_pct": coverage_pct, "classes": []}
    mapped, reference = 100 * mapped / mapped.sum(), 100 * reference / reference.sum()
    present = np.flatnonzero(mapped + reference)
    gaps = np.abs(mapped - reference)[present]
    classes = [
        {
            **join.classes[at].heading(),
            "mapped_pct": float(mapped[at]),
            "reference_pct": float(reference[at]),
            "difference_pp": float(mapped[at] - reference[at]),
            "relative_pct": percent(mapped[at] - reference[at], reference[at]),
        }
        for at in present
    ]
    rates = {"total": float(gaps.sum() / 2), "max": float(gaps.max()), "mean": float(gaps.mean())}
    return {**rates, "coverage_pct": coverage_pct, "classes": classes}


def against_table(
    tally: Tally, table: OfficialAreas, join: Join, regions: PolygonRegions | None
) -> tuple[Json | None, list[str]]:
    """The rate with its `regions`, and notes on it."""
    mapped_ha, official = join.of_map(tally.m2).T / M2_PER_HA, join.of_reference(table.amounts)
    official_ha = table.amounts.sum(axis=1) if table.in_hectares else np.full(len(official), np.nan)
    by_region: list[Json] = []
    notes: list[str] = []

    def coverage(mapped: NDArray, whole_ha: float) -> float | None:
        return None if tally.unplaced else percent(mapped.sum(), whole_ha)

    if table.regions and regions:
        rows, numbers, notes = _shared_regions(table, regions)
        mapped_ha, official, official_ha = mapped_ha[numbers], official[rows], official_ha[rows]
        if not table.in_hectares and regions.areas_m2:
            official_ha = np.array(regions.areas_m2)[numbers - 1] / M2_PER_HA
        for at, row in enumerate(rows):
            rate = difference_rate(join, mapped_ha[at], official[at], coverage(mapped_ha[at], official_ha[at]))
            by_region.append({"name": table.regions[row], **rate})
        # A region that is not mapped at all lowers the coverage, but is no fault of the classes.
        sizes = mapped_ha.sum(axis=1)
        official = official * (sizes if table.shares_by_region else sizes > 0)[:, None]
    elif table.regions:
        remedy = "for rates by region, give their polygons as `sites: {by: regions, path: ...}`."
        if table.shares_by_region:
            return None, [f"The shares in {table.source} are by region, so they cannot be added up; {remedy}"]
        notes = [f"The regions of {table.source} are added up; {remedy}"]

    rate = difference_rate(join, mapped_ha.sum(axis=0), official.sum(axis=0), coverage(mapped_ha, official_ha.sum()))
    if rate["total"] is None:
        return None, [*notes, f"No mapped pixel lies in a region of {table.source}, so there is no rate against it."]
    if (covered := rate["coverage_pct"]) and not FAIR_COVERAGE_PCT[0] <= covered <= FAIR_COVERAGE_PCT[1]:
        notes.append(
            f"The mapped area is {covered:.1f}% of that in {table.source}, so the two describe partly different "
            "ground; read the difference rate with care."
        )
    return {**rate, "regions": by_region}, notes


def _shared_regions(
    table: OfficialAreas, regions: PolygonRegions
) -> tuple[NDArray[np.intp], NDArray[np.intp], list[str]]:
    """The table's rows that have a polygon, those polygons' numbers, and a note on the rest."""
    number_of_key = {name_key(name): number for number, name in enumerate(regions.names, 1)}
    numbers = np.array([number_of_key.get(name_key(name), 0) for name in table.regions])
    missing: Sequence[str] = [name for name, number in zip(table.regions, numbers, strict=True) if not number]
    notes = [f"Regions of {table.source} with no polygon are left out: {listing(missing)}."] if missing else []
    return np.flatnonzero(numbers), numbers[numbers > 0], notes
