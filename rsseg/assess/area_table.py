"""A table of official areas or shares, by class and perhaps by region."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.legend import name_key
from rsseg.errors import InputError
from rsseg.io.tables import Row, Table, heading_words, is_number, read_table, whole_number
from rsseg.labels.fields import is_class_heading
from rsseg.labels.opening import LabelClass

ROUNDING = 0.02
"""How far rounded shares may sum from the whole."""
_HECTARES_PER = {
    "ha": 1.0, "hectare": 1.0, "hectares": 1.0, "kha": 1e3, "km2": 100.0, "sqkm": 100.0, "km": 100.0,
    "kilometres": 100.0, "kilometers": 100.0, "m2": 1e-4, "sqm": 1e-4, "metres": 1e-4, "meters": 1e-4,
    "acre": 0.40468564224, "acres": 0.40468564224, "sqmi": 258.9988110336, "mi2": 258.9988110336,
}  # fmt: skip
_AREA_WORDS = frozenset({"area", "areas", "dientich", "surface", "superficie", "extent", *_HECTARES_PER})
_SHARE_WORDS = frozenset(
    {"%", "share", "pct", "percent", "percentage", "proportion", "fraction", "tyle", "tile", "cocau"}
)
_REGION_WORDS = frozenset(
    {
        "region",
        "district",
        "province",
        "county",
        "commune",
        "municipality",
        "zone",
        "ward",
        "huyen",
        "tinh",
        "xa",
        "vung",
    }
)
_VALUE_WORDS = frozenset({"value", "code", "gridcode", "ma"})
_NAME_WORDS = frozenset({"name", "ten", "type"})
_TOTAL = re.compile(
    r"(grand |sub ?)?totals?\b.*|.* total|sum|all|all classes|overall|tong( (cong|so|dien tich).*)?|cong"
)
_NOTHING = ("-", "\N{EN DASH}", "\N{EM DASH}")


@dataclass(frozen=True, eq=False)
class OfficialAreas:
    source: str
    classes: tuple[LabelClass, ...]
    regions: tuple[str, ...]
    """Empty without a region column."""
    amounts: NDArray[np.float64]
    """(region, class), with one row if there are no regions."""
    in_hectares: bool
    """Else the amounts are shares."""
    shares_by_region: bool
    """Each region's shares make a whole of their own, so they say nothing of the regions' sizes."""
    notes: tuple[str, ...]

    @property
    def code_of_value(self) -> dict[int, int]:
        return {entry.value: entry.code for entry in self.classes if entry.value is not None}


class _Layout(NamedTuple):
    """The positions of the columns."""

    amount: int
    name: int
    value: int | None
    region: int | None


def read_official_areas(path: Path) -> OfficialAreas:
    table = read_table(
        path,
        lambda header: any(_words(heading) & (_AREA_WORDS | _SHARE_WORDS) for heading in header),
        "a class column and an area or share column, such as `class,area_ha` or `class,share_pct`",
    )
    layout = _layout(table)
    rows, notes = _class_rows(table, layout)
    amounts = table.numbers(layout.amount, rows)
    is_share = bool(_words(table.header[layout.amount]) & _SHARE_WORDS) or rows[0].cells[layout.amount].endswith("%")
    classes, regions, matrix = _gather(table, layout, rows, amounts, notes)
    if not matrix.any():
        raise InputError(f'Every figure under "{table.header[layout.amount]}" in {path} is 0; fill the column in.')
    areas = OfficialAreas(str(path), classes, regions, matrix, not is_share, False, tuple(notes))
    if is_share:
        return replace(areas, shares_by_region=_shares_are_by_region(areas))
    hectares = _hectares_per_unit(table.header[layout.amount]) or _hectares_per_unit(rows[0].cells[layout.amount])
    if hectares is None:
        notes.append(f'"{table.header[layout.amount]}" in {path} names no unit, so coverage takes it as hectares.')
    return replace(areas, amounts=matrix * (hectares or 1), notes=tuple(notes))


def _words(heading: str) -> set[str]:
    """With neighbours joined, so that `sq km` and `diện tích` are found as one word."""
    words = heading_words(heading)
    return {*words, *map("".join, pairwise(words))}


def _hectares_per_unit(heading: str) -> float | None:
    words = _words(heading)
    factor = 1000 if words & {"1000", "000", "thousand", "nghin"} and not is_number(heading) else 1
    return next((hectares * factor for unit, hectares in _HECTARES_PER.items() if unit in words), None)


def _layout(table: Table) -> _Layout:
    def headed(words: frozenset[str], among: Sequence[int]) -> list[int]:
        return [column for column in among if _words(table.header[column]) & words]

    filled = [column for column in range(len(table.header)) if any(row.cells[column] for row in table.rows)]
    numeric = [column for column in filled if _is_numeric(table, column)]
    shares = headed(_SHARE_WORDS, numeric)
    amounts = [column for column in headed(_AREA_WORDS, numeric) if column not in shares] or shares
    amounts = amounts or headed(_AREA_WORDS | _SHARE_WORDS, filled)[-1:]
    if len({_hectares_per_unit(table.header[column]) for column in amounts}) < len(amounts) or not amounts:
        listed = ", ".join(table.header[column] for column in amounts) or "none is filled in"
        raise InputError(f"{table.path} needs exactly one column of areas or shares ({listed}); keep one.")

    others = [column for column in filled if column not in amounts + shares]
    regional = headed(_REGION_WORDS, others)
    others = [column for column in others if column not in regional]
    classy = [column for column in others if is_class_heading(table.header[column])]
    texts = [column for column in others if column not in numeric]
    values = [column for column in classy + headed(_VALUE_WORDS, others) if column in numeric]
    names = [column for column in classy if column in texts] or headed(_NAME_WORDS, texts) or texts
    if len(names) > 1:
        names = headed(_NAME_WORDS, names) or [at for at in names if at not in headed(_VALUE_WORDS, names)]
    if len(names) > 1 or not (names or values):
        raise InputError(
            f"It is not clear which column of {table.path} holds the class ({', '.join(table.header)}); "
            "fill one in and head it `class`, and any column of regions `region`."
        )
    # Of a province and its districts, the districts are meant; of their codes and names, the names.
    region = max(regional, key=lambda at: (at not in numeric, len({row.cells[at] for row in table.rows})), default=None)
    return _Layout(amounts[0], (names or values)[0], values[0] if values else None, region)


def _is_numeric(table: Table, column: int) -> bool:
    cells = [row.cells[column] for row in table.rows if row.cells[column] and sum(map(bool, row.cells)) > 1]
    return 2 * sum(is_number(cell) or cell in _NOTHING for cell in cells) >= max(len(cells), 1)


def _class_rows(table: Table, layout: _Layout) -> tuple[list[Row], list[str]]:
    """The rows without totals and footnotes, each with its region, which merged cells name only once."""
    last = max((row.line for row in table.rows if row.cells[layout.amount]), default=0)
    rows, notes, region = [], [], ""
    for row in table.rows:
        cells = list(row.cells)
        if layout.region is not None:
            region = cells[layout.region] = cells[layout.region] or region
        labels = (cells[0], cells[layout.name], region)
        if any(_TOTAL.fullmatch(" ".join(heading_words(label))) for label in labels):
            continue
        if row.line > last and sum(map(bool, row.cells)) == 1:
            notes.append(f'Line {row.line} of {table.path}, "{max(row.cells)}", has no figure and is left out.')
        elif cells[layout.name] or cells[layout.amount]:
            cells[layout.amount] = "0" if cells[layout.amount] in _NOTHING else cells[layout.amount]
            rows.append(Row(row.line, cells))
    if not rows:
        raise InputError(f"{table.path} has no row for a class; add a row for each.")
    return rows, notes


def _gather(
    table: Table, layout: _Layout, rows: Sequence[Row], amounts: Sequence[float], notes: list[str]
) -> tuple[tuple[LabelClass, ...], tuple[str, ...], NDArray[np.float64]]:
    classes: dict[str, LabelClass] = {}
    regions: dict[str, str] = {}
    sums: dict[tuple[str, str], float] = {}
    first_rows: dict[tuple[str, str], Row] = {}
    for row, amount in zip(rows, amounts, strict=True):
        value = whole_number(row.cells[layout.name if layout.value is None else layout.value])
        name = row.cells[layout.name] if layout.value != layout.name else ""
        name = name or (row.cells[layout.name] if value is None else str(value))
        region = "" if layout.region is None else row.cells[layout.region]
        if not name and _is_total(amount, sums, name_key(region)):
            continue
        if not name or amount < 0 or (layout.region is not None and not region):
            raise table.error(row, "it needs a class, any region, and a figure of 0 or more; correct or remove it.")
        key = name_key(region), name_key(name)
        if key in first_rows:
            notes.append(_repeat_note(table, layout, first_rows[key], row))
        first_rows.setdefault(key, row)
        regions.setdefault(key[0], region)
        classes.setdefault(key[1], LabelClass(len(classes) + 1, value, name))
        sums[key] = sums.get(key, 0) + amount
    matrix = np.array([[sums.get((region, name), 0.0) for name in classes] for region in regions])
    return tuple(classes.values()), () if layout.region is None else tuple(regions.values()), matrix


def _is_total(amount: float, sums: dict[tuple[str, str], float], region: str) -> bool:
    of_region = sum(part for (where, _), part in sums.items() if where == region)
    return any(math.isclose(amount, total, rel_tol=ROUNDING / 10) for total in (of_region, sum(sums.values())))


def _repeat_note(table: Table, layout: _Layout, first: Row, again: Row) -> str:
    """Rows of one class are added up, unless another column, such as a year, tells them apart."""
    name = again.cells[layout.name]
    for column, heading in enumerate(table.header):
        is_figure = _words(heading) & (_AREA_WORDS | _SHARE_WORDS)
        if column not in layout and not is_figure and first.cells[column] != again.cells[column]:
            raise table.error(
                again,
                f'"{name}" is also on line {first.line}, with another "{heading}"; keep one row a class, '
                "or head that column `region` if it names regions.",
            )
    return f'"{name}" is on lines {first.line} and {again.line} of {table.path}; the two are added up.'


def _shares_are_by_region(areas: OfficialAreas) -> bool:
    def are_wholes(sums: NDArray[np.float64]) -> bool:
        return any(np.allclose(sums, whole, rtol=ROUNDING) for whole in (1, 100))

    sums = areas.amounts.sum(axis=1)
    if not (are_wholes(sums) or are_wholes(sums.sum())):
        worst = int(np.abs(sums - 100).argmax())
        where = f' of "{areas.regions[worst]}"' if areas.regions else ""
        raise InputError(
            f"The shares{where} in {areas.source} sum to {sums[worst]:.4g}, not to 100 or 1; "
            "list every class once, with a row for any remainder."
        )
    return len(sums) > 1 and are_wholes(sums)
