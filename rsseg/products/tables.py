"""An assessment as CSV files."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rsseg.core.files import Json, replacing
from rsseg.io.tables import FORMULA_STARTS, whole_number

AREA_COLUMNS = ("value", "name", "pixels", "area_ha", "share_pct")
DIFFERENCE_COLUMNS = ("name", "mapped_pct", "reference_pct", "difference_pp", "relative_pct")
ACCURACY_COLUMNS = ("name", "mapped", "reference", "users", "producers", "f1")
ESTIMATE_COLUMNS = (
    "name", "area_ha", "area_ha_ci", "share_pct", "share_pct_ci", "users", "users_ci", "producers", "producers_ci",
)  # fmt: skip
CHANGE_COLUMNS = ("from_scene", "to_scene", "from_value", "from_name", "to_value", "to_name", "pixels", "area_ha")
TABLE_NAMES = (
    "areas.csv", "areas_by_region.csv", "difference.csv", "difference_by_region.csv", "accuracy.csv",
    "error_matrix.csv", "area_estimates.csv",
)  # fmt: skip
"""All that `write_tables` may write."""
DECIMALS = 6


def write_tables(folder: Path, assessment: Json) -> list[Path]:
    """Write the tables that this assessment has. Those of an earlier one that it lacks are removed."""
    tables = _tables(assessment)
    for name in TABLE_NAMES:
        if name in tables:
            write_csv(folder / name, tables[name])
        else:
            (folder / name).unlink(missing_ok=True)
    return [folder / name for name in tables]


def write_summary(path: Path, assessments: Mapping[str, Json], failures: Mapping[str, str] | None = None) -> None:
    """A row for each scene and class, then a row for each failed scene with its cause. Both are by scene name."""
    rows = [
        {"scene": scene, **entry}
        for scene, assessment in assessments.items()
        for entry in assessment["areas"]["classes"]
    ]
    rows += [{"scene": scene, "error": cause} for scene, cause in (failures or {}).items()]
    write_csv(path, _rows(("scene", *AREA_COLUMNS, "error"), rows))


def write_changes(path: Path, changes: Iterable[Json]) -> None:
    write_csv(path, _rows(CHANGE_COLUMNS, changes))


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    # Excel needs a byte-order mark to show accents; plain tables go without, as some scripts trip over it.
    encoding = "utf-8" if all(cell.isascii() for row in cells for cell in row) else "utf-8-sig"
    with replacing(path) as partial, partial.open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows(cells)


def _tables(assessment: Json) -> dict[str, list[Sequence[Any]]]:
    areas, rate, accuracy = assessment["areas"], assessment["difference_rate"], assessment["accuracy"]
    tables = {"areas.csv": _rows(AREA_COLUMNS, areas["classes"])}
    if areas["regions"]:
        tables["areas_by_region.csv"] = _by_region(AREA_COLUMNS, areas["regions"])
    if rate:
        tables["difference.csv"] = _rows(DIFFERENCE_COLUMNS, rate["classes"])
        if rate["regions"]:
            tables["difference_by_region.csv"] = _by_region(DIFFERENCE_COLUMNS, rate["regions"])
    if accuracy:
        names, counts = accuracy["error_matrix"]["classes"], accuracy["error_matrix"]["counts"]
        tables["accuracy.csv"] = _rows(ACCURACY_COLUMNS, accuracy["classes"])
        tables["error_matrix.csv"] = [
            ["map \\ reference", *names],
            *([name, *row] for name, row in zip(names, counts, strict=True)),
        ]
        if accuracy["stratified"]:
            tables["area_estimates.csv"] = _rows(ESTIMATE_COLUMNS, accuracy["stratified"]["classes"])
    return tables


def _by_region(columns: Sequence[str], regions: Iterable[Json]) -> list[Sequence[Any]]:
    """A region with nothing mapped still has a row, which shows its coverage."""
    rows = [
        {"region": region["name"], "coverage_pct": region["coverage_pct"], **entry}
        for region in regions
        for entry in region["classes"] or [{}]
    ]
    return _rows(("region", *columns, "coverage_pct"), rows)


def _rows(columns: Sequence[str], entries: Iterable[Json]) -> list[Sequence[Any]]:
    return [columns, *([entry.get(column) for column in columns] for entry in entries)]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, DECIMALS) + 0.0:.{DECIMALS}f}".rstrip("0").rstrip(".")
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) and whole_number(value) is None:
        return f"'{value}"
    return "" if value is None else str(value)
