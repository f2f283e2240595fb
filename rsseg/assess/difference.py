"""Difference rates: how far the map's class shares are from a reference's.

`difference_rates` compares any two sets of amounts, and `against_table` compares a map's counts with official areas,
by region where both have regions. Shares can agree while pixels lie in the wrong places; only accuracy shows that.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.assess.area_table import OfficialAreas
from rsseg.assess.counts import Counts
from rsseg.assess.crosswalk import Join
from rsseg.assess.pixel_area import M2_PER_HA
from rsseg.assess.results import ClassDifference, Rates, RegionRates
from rsseg.core.figures import percent
from rsseg.core.legend import name_key
from rsseg.labels.regions import PolygonRegions
from rsseg.scenes.bands import listing

COVERAGE_TOLERANCE_PCT = 5
"""A mapped area further than this from the table's is of partly different ground, and gets a note."""


class TableComparison(NamedTuple):
    """A map against a table of areas."""

    overall: Rates | None
    """None where the two cannot be compared; a note then says why."""
    regions: list[RegionRates]
    notes: list[str]


def difference_rates(join: Join, mapped: NDArray, reference: NDArray, coverage_pct: float | None) -> Rates:
    """The rates from each joint class's amount on both sides. Classes that neither side has are left out."""
    if not (mapped.any() and reference.any()):
        return {"total": None, "max": None, "mean": None, "coverage_pct": coverage_pct, "classes": []}
    mapped_pct = 100 * mapped / mapped.sum()
    reference_pct = 100 * reference / reference.sum()
    differences = mapped_pct - reference_pct
    present = np.flatnonzero(mapped_pct + reference_pct)
    classes: list[ClassDifference] = [
        {
            **join.classes[at].heading(),
            "mapped_pct": float(mapped_pct[at]),
            "reference_pct": float(reference_pct[at]),
            "difference_pp": float(differences[at]),
            "relative_pct": percent(differences[at], reference_pct[at]),
        }
        for at in present
    ]
    gaps = np.abs(differences[present])
    return {
        "total": float(gaps.sum() / 2),  # ground that changes class counts in two gaps
        "max": float(gaps.max()),
        "mean": float(gaps.mean()),
        "coverage_pct": coverage_pct,
        "classes": classes,
    }


def against_table(counts: Counts, table: OfficialAreas, join: Join, regions: PolygonRegions | None) -> TableComparison:
    """Compare a map's areas with the table's: overall, and in each of the table's regions that has a polygon."""
    mapped_ha = join.of_map(counts.m2).T / M2_PER_HA  # (region, joint class), as is the next
    official = join.of_reference(table.amounts)
    official_ha = table.amounts.sum(axis=1) if table.in_hectares else np.full(len(official), np.nan)
    by_region: list[RegionRates] = []
    notes: list[str] = []

    def rates_of(mapped: NDArray, reference: NDArray, whole_ha: float) -> Rates:
        coverage = percent(mapped.sum(), whole_ha) if counts.has_ground_areas else None
        return difference_rates(join, mapped, reference, coverage)

    if table.regions and regions:
        rows, numbers, notes = _shared_regions(table, regions)
        mapped_ha = mapped_ha[numbers]
        official = official[rows]
        official_ha = official_ha[rows]
        if not table.in_hectares and regions.areas_m2:
            official_ha = np.array(regions.areas_m2)[numbers - 1] / M2_PER_HA
        for at, row in enumerate(rows):
            by_region.append({"name": table.regions[row], **rates_of(mapped_ha[at], official[at], official_ha[at])})
        # A region that is not mapped at all lowers the coverage, but is no fault of the classes.
        sizes = mapped_ha.sum(axis=1)
        region_weights = sizes if table.shares_by_region else sizes > 0
        official = official * region_weights[:, None]
    elif table.regions:
        remedy = "for rates by region, give their polygons as `sites: {by: regions, path: ...}`."
        if table.shares_by_region:
            note = f"The shares in {table.source} are by region, so they cannot be added up; {remedy}"
            return TableComparison(None, [], [note])
        notes.append(f"The regions of {table.source} are added up; {remedy}")

    overall = rates_of(mapped_ha.sum(axis=0), official.sum(axis=0), official_ha.sum())
    if overall["total"] is None:
        notes.append(f"No mapped pixel lies in a region of {table.source}, so there is no rate against it.")
        return TableComparison(None, [], notes)
    covered = overall["coverage_pct"]
    if covered and abs(covered - 100) > COVERAGE_TOLERANCE_PCT:
        notes.append(
            f"The mapped area is {covered:.1f}% of that in {table.source}, so the two describe partly different "
            "ground; read the difference rate with care."
        )
    return TableComparison(overall, by_region, notes)


def _shared_regions(
    table: OfficialAreas, regions: PolygonRegions
) -> tuple[NDArray[np.intp], NDArray[np.intp], list[str]]:
    """The table's rows that have a polygon, those polygons' numbers, and a note on the rest."""
    number_of_key = {name_key(name): number for number, name in enumerate(regions.names, 1)}
    numbers = np.array([number_of_key.get(name_key(name), 0) for name in table.regions])
    missing = [name for name, number in zip(table.regions, numbers, strict=True) if not number]
    notes = [f"Regions of {table.source} with no polygon are left out: {listing(missing)}."] if missing else []
    return np.flatnonzero(numbers), numbers[numbers > 0], notes
