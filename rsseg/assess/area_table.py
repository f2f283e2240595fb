"""Reads a table of official areas or shares, by class and perhaps by region.

`read_official_areas` is the entry point. It takes tables as statistical offices publish them: it finds the columns by
their English or Vietnamese headings, converts units, and leaves out totals and footnotes. It needs a row for each
class, not a column. Whatever it cannot tell for sure is refused with the line and the remedy.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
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
_TOTAL_ROUNDING = ROUNDING / 10
"""How far an unnamed row may be from the sum of those above it, and still be their total."""
_HECTARES_PER = {
    "ha": 1.0, "hectare": 1.0, "hectares": 1.0, "kha": 1e3, "km2": 100.0, "sqkm": 100.0, "km": 100.0,
    "kilometres": 100.0, "kilometers": 100.0, "m2": 1e-4, "sqm": 1e-4, "metres": 1e-4, "meters": 1e-4,
    "acre": 0.40468564224, "acres": 0.40468564224, "sqmi": 258.9988110336, "mi2": 258.9988110336,
}  # fmt: skip
_AREA_WORDS = frozenset({"area", "areas", "dientich", "surface", "superficie", "extent", *_HECTARES_PER})
_SHARE_WORDS = frozenset(
    {"%", "share", "pct", "percent", "percentage", "proportion", "fraction", "tyle", "tile", "cocau"}
)
_REGION_WORDS = frozenset({
    "region", "district", "province", "county", "commune", "municipality", "zone", "ward",
    "huyen", "tinh", "xa", "vung",
})  # fmt: skip
_THOUSAND_WORDS = frozenset({"1000", "000", "thousand", "nghin"})
_FIGURE_WORDS = _AREA_WORDS | _SHARE_WORDS
_VALUE_WORDS = frozenset({"value", "code", "gridcode", "ma"})
_NAME_WORDS = frozenset({"name", "ten", "type"})
_TOTAL = re.compile(
    r"(grand |sub ?)?totals?\b.*|.* total|sum|all|all classes|overall|tong( (cong|so|dien tich).*)?|cong"
)
_NOTHING = ("-", "\N{EN DASH}", "\N{EM DASH}")
"""Cells that stand for 0."""


@dataclass(frozen=True, eq=False)
class OfficialAreas:
    """A table's figures, by region and class."""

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
        """The code of each class that has a number in the table."""
        return {entry.value: entry.code for entry in self.classes if entry.value is not None}


class _Layout(NamedTuple):
    """The positions of the columns."""

    amount: int
    name: int
    value: int | None
    region: int | None


def read_official_areas(path: Path) -> OfficialAreas:
    """Read a CSV or xlsx table. Areas come back in hectares, and shares as they were typed."""
    table = read_table(
        path,
        lambda header: any(_words(heading) & _FIGURE_WORDS for heading in header),
        "a class column and an area or share column, such as `class,area_ha` or `class,share_pct`",
    )
    layout = _layout(table)
    rows, notes = _class_rows(table, layout)
    classes, regions, amounts = _gather(table, layout, rows, notes)
    heading = table.header[layout.amount]
    if not amounts.any():
        raise InputError(f'Every figure under "{heading}" in {path} is 0; fill the column in.')

    first_figure = rows[0].cells[layout.amount]
    are_shares = bool(_words(heading) & _SHARE_WORDS) or first_figure.endswith("%")
    if not are_shares:
        hectares = _hectares_per_unit(heading) or _hectares_per_unit(first_figure)
        if hectares is None:
            notes.append(f'"{heading}" in {path} names no unit, so coverage takes it as hectares.')
        amounts = amounts * (hectares or 1)
    return OfficialAreas(
        source=str(path),
        classes=classes,
        regions=regions,
        amounts=amounts,
        in_hectares=not are_shares,
        shares_by_region=are_shares and _shares_are_by_region(amounts, regions, path),
        notes=tuple(notes),
    )


def _words(heading: str) -> set[str]:
    """With neighbours joined, so that `sq km` and `diện tích` are found as one word."""
    words = heading_words(heading)
    return {*words, *map("".join, pairwise(words))}


def _hectares_per_unit(text: str) -> float | None:
    """The size of the unit that a heading or a cell names, if it names one."""
    words = _words(text)
    factor = 1000 if words & _THOUSAND_WORDS and not is_number(text) else 1
    return next((hectares * factor for unit, hectares in _HECTARES_PER.items() if unit in words), None)


def _headed(table: Table, words: frozenset[str], columns: Sequence[int]) -> list[int]:
    """Those of `columns` whose heading has one of `words`."""
    return [column for column in columns if _words(table.header[column]) & words]


def _layout(table: Table) -> _Layout:
    filled = [column for column in range(len(table.header)) if _is_filled(table, column)]
    numeric = [column for column in filled if _is_numeric(table, column)]
    shares = _headed(table, _SHARE_WORDS, numeric)
    amounts = _amount_columns(table, filled, numeric, shares)

    others = [column for column in filled if column not in amounts + shares]
    regional = _headed(table, _REGION_WORDS, others)
    others = [column for column in others if column not in regional]
    name, value = _class_columns(table, others, numeric)

    def detail(column: int) -> tuple[bool, int]:
        # Of a province and its districts, the districts are meant; of their codes and names, the names.
        return column not in numeric, len({row.cells[column] for row in table.rows})

    return _Layout(amounts[0], name, value, max(regional, key=detail, default=None))


def _amount_columns(table: Table, filled: list[int], numeric: list[int], shares: list[int]) -> list[int]:
    """The columns of areas, else of shares. Several must be one figure in different units."""
    areas = [column for column in _headed(table, _AREA_WORDS, numeric) if column not in shares]
    amounts = areas or shares or _headed(table, _FIGURE_WORDS, filled)[-1:]
    units = {_hectares_per_unit(table.header[column]) for column in amounts}
    if not amounts or len(units) < len(amounts):
        listed = ", ".join(table.header[column] for column in amounts) or "none is filled in"
        raise InputError(f"{table.path} needs exactly one column of areas or shares ({listed}); keep one.")
    return amounts


def _class_columns(table: Table, candidates: list[int], numeric: list[int]) -> tuple[int, int | None]:
    """The column that names the classes, and any that numbers them. The two may be one."""
    headed_as_class = [column for column in candidates if is_class_heading(table.header[column])]
    texts = [column for column in candidates if column not in numeric]
    values = [column for column in headed_as_class + _headed(table, _VALUE_WORDS, candidates) if column in numeric]
    names = [column for column in headed_as_class if column in texts] or _headed(table, _NAME_WORDS, texts) or texts
    if len(names) > 1:
        codes = _headed(table, _VALUE_WORDS, names)
        names = _headed(table, _NAME_WORDS, names) or [column for column in names if column not in codes]
    if len(names) > 1 or not (names or values):
        raise InputError(
            f"It is not clear which column of {table.path} holds the class ({', '.join(table.header)}); "
            "fill one in and head it `class`, and any column of regions `region`."
        )
    return (names or values)[0], values[0] if values else None


def _is_filled(table: Table, column: int) -> bool:
    return any(row.cells[column] for row in table.rows)


def _filled_cells(row: Row) -> int:
    return sum(map(bool, row.cells))


def _is_numeric(table: Table, column: int) -> bool:
    """Whether at least half of its cells are figures. A row of one cell is a title or a footnote."""
    cells = [row.cells[column] for row in table.rows if row.cells[column] and _filled_cells(row) > 1]
    figures = sum(is_number(cell) or cell in _NOTHING for cell in cells)
    return 2 * figures >= max(len(cells), 1)


def _class_rows(table: Table, layout: _Layout) -> tuple[list[Row], list[str]]:
    """The rows without totals and footnotes, each with its region, which merged cells name only once; and notes."""
    last_figure_line = max((row.line for row in table.rows if row.cells[layout.amount]), default=0)
    rows = []
    notes = []
    region = ""
    for row in table.rows:
        cells = list(row.cells)
        if layout.region is not None:
            region = cells[layout.region] or region
            cells[layout.region] = region
        labels = (cells[0], cells[layout.name], region)
        if any(_TOTAL.fullmatch(" ".join(heading_words(label))) for label in labels):
            continue
        if row.line > last_figure_line and _filled_cells(row) == 1:
            notes.append(f'Line {row.line} of {table.path}, "{max(row.cells)}", has no figure and is left out.')
        elif cells[layout.name] or cells[layout.amount]:
            if cells[layout.amount] in _NOTHING:
                cells[layout.amount] = "0"
            rows.append(Row(row.line, cells))
    if not rows:
        raise InputError(f"{table.path} has no row for a class; add a row for each.")
    return rows, notes


def _gather(
    table: Table, layout: _Layout, rows: Sequence[Row], notes: list[str]
) -> tuple[tuple[LabelClass, ...], tuple[str, ...], NDArray[np.float64]]:
    """The classes, the regions, and the amounts by (region, class). Repeated rows add to `notes`."""
    classes: dict[str, LabelClass] = {}
    regions: dict[str, str] = {}
    sums: dict[tuple[str, str], float] = {}
    first_rows: dict[tuple[str, str], Row] = {}
    for row, amount in zip(rows, table.numbers(layout.amount, rows), strict=True):
        name, value = _class_of(row, layout)
        region = "" if layout.region is None else row.cells[layout.region]
        region_key = name_key(region)
        if not name and _is_total(amount, sums, region_key):
            continue
        if not name or amount < 0 or (layout.region is not None and not region):
            raise table.error(row, "it needs a class, any region, and a figure of 0 or more; correct or remove it.")
        class_key = name_key(name)
        key = (region_key, class_key)
        if key in first_rows:
            notes.append(_repeat_note(table, layout, first_rows[key], row))
        first_rows.setdefault(key, row)
        regions.setdefault(region_key, region)
        classes.setdefault(class_key, LabelClass(len(classes) + 1, value, name))
        sums[key] = sums.get(key, 0) + amount

    amounts = np.zeros((len(regions), len(classes)))
    for at, region_key in enumerate(regions):
        amounts[at] = [sums.get((region_key, class_key), 0.0) for class_key in classes]
    region_names = () if layout.region is None else tuple(regions.values())
    return tuple(classes.values()), region_names, amounts


def _class_of(row: Row, layout: _Layout) -> tuple[str, int | None]:
    """A row's class name and value. A class that has only a value is named after it."""
    name = row.cells[layout.name]
    value = whole_number(name if layout.value is None else row.cells[layout.value])
    has_name = name and layout.value != layout.name
    return name if has_name or value is None else str(value), value


def _is_total(amount: float, sums: dict[tuple[str, str], float], region_key: str) -> bool:
    of_region = sum(part for (where, _), part in sums.items() if where == region_key)
    return any(math.isclose(amount, total, rel_tol=_TOTAL_ROUNDING) for total in (of_region, sum(sums.values())))


def _repeat_note(table: Table, layout: _Layout, first: Row, again: Row) -> str:
    """Rows of one class are added up, unless another column, such as a year, tells them apart."""
    name = again.cells[layout.name]
    for column, heading in enumerate(table.header):
        is_figure = _words(heading) & _FIGURE_WORDS
        if column not in layout and not is_figure and first.cells[column] != again.cells[column]:
            raise table.error(
                again,
                f'"{name}" is also on line {first.line}, with another "{heading}"; keep one row a class, '
                "or head that column `region` if it names regions.",
            )
    return f'"{name}" is on lines {first.line} and {again.line} of {table.path}; the two are added up.'


def _shares_are_by_region(shares: NDArray[np.float64], regions: Sequence[str], path: Path) -> bool:
    """Whether each region's shares make a whole. Shares that make no whole at all are refused."""

    def are_wholes(sums: NDArray[np.float64]) -> bool:
        return any(np.allclose(sums, whole, rtol=ROUNDING) for whole in (1, 100))

    sums = shares.sum(axis=1)
    if not (are_wholes(sums) or are_wholes(sums.sum())):
        worst = int(np.abs(sums - 100).argmax())
        where = f' of "{regions[worst]}"' if regions else ""
        raise InputError(
            f"The shares{where} in {path} sum to {sums[worst]:.4g}, not to 100 or 1; "
            "list every class once, with a row for any remainder."
        )
    return len(sums) > 1 and are_wholes(sums)
