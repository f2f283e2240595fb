"""Reads the tables that users type and spreadsheets save: CSV and xlsx.

`read_table` finds the header below any title lines, detects the separator and gives every cell as text.
`Table.numbers` then reads a column under one decimal mark, and refuses one in which `1.234` could mean either.
"""

from __future__ import annotations

import csv
import io
import json
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rsseg.errors import InputError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
SEPARATORS = "\t;|,"
"""The comma comes last, as it also stands in numbers and headings."""
MAX_LINES_ABOVE_HEADER = 50
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
"""Text that starts so is run by a spreadsheet, unless an apostrophe precedes it."""

_NUMBER = re.compile(r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?")
_PADDING = re.compile(r"[\s'\u2019]|(?:%|ha|km2|m2|°)$", re.IGNORECASE)
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:\.\d{2,3})*\.\d{3}(?:,\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?"),
}
_UNIT = re.compile(r"-?|[(\[].*[)\]]|%|ha|k?m[2²]?|acres?|deg(rees)?|°", re.IGNORECASE)
_INVISIBLE = re.compile("[\x00-\x1f\x7f]")
_OTHER_MARK = {".": ",", ",": "."}

HeaderTest = Callable[[Sequence[str]], bool]


class Row(NamedTuple):
    """A row's cells, and its line in the file from 1."""

    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """A file's header and data rows, as text."""

    path: Path
    header: list[str]
    rows: list[Row]
    """Those that are not empty, each as long as the header."""
    point_is_decimal: bool
    """The format itself says that 1.234 is less than two."""

    def error(self, row: Row, problem: str) -> InputError:
        """A refusal that names the file and the row's line."""
        return InputError(f"{self.path}, line {row.line}: {problem}")

    def numbers(self, column: int, rows: Sequence[Row], grouped: bool = True) -> list[float]:
        """A column's numbers, under one decimal mark. Without `grouped`, a lone mark never separates thousands."""
        texts = [_bare(row.cells[column]) for row in rows]
        decimal = self._decimal_mark(column, rows, texts, grouped)
        numbers = []
        for row, text in zip(rows, texts, strict=True):
            number = _parse_number(text, decimal)
            if not math.isfinite(number):
                raise self.error(
                    row, f'"{row.cells[column]}" under "{self.header[column]}" is not a number like 1234{decimal}5; '
                    "correct it or remove the row.",
                )  # fmt: skip
            numbers.append(number)
        return numbers

    def _decimal_mark(self, column: int, rows: Sequence[Row], texts: Sequence[str], grouped: bool) -> str:
        """The mark that the first unambiguous cell shows."""
        doubtful = None
        for row, text in zip(rows, texts, strict=True):
            marks = [character for character in text if character in ".,"]
            if not marks or not _NUMBER.fullmatch(text):
                continue
            last = marks[-1]
            if marks.count(last) > 1:
                return _OTHER_MARK[last]
            if len(marks) > 1 or not grouped or not _GROUPED[last].fullmatch(text):
                return last
            if last == "," or not self.point_is_decimal:
                doubtful = doubtful or row
        if doubtful:
            raise self.error(
                doubtful,
                f'"{doubtful.cells[column]}" is ambiguous: its mark may separate thousands or decimals; '
                "write the column without thousands separators, and with other than three decimals.",
            )
        return "."


def read_table(path: Path, is_header: HeaderTest, needs: str) -> Table:
    """The table under the row that passes `is_header`. `needs` describes that row, for the error if none does."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    if path.suffix.lower() in (".xls", ".ods"):
        raise InputError(f"{path} is a kind of workbook that rsseg does not read; save it as .xlsx or CSV.")
    read = _read_workbook if path.suffix.lower() in WORKBOOK_SUFFIXES else _read_text
    table = read(path, content, is_header)
    if table is None:
        raise InputError(f"{path} has no header row with {needs}; add one above the data.")
    if not table.rows:
        raise InputError(f"{path} has a header but no rows; check that the table was saved.")
    return table


def heading_words(heading: str) -> list[str]:
    """A heading's words, in lower case and without accents: `Diện tích (km²)` gives dien, tich, km2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    letters = unicodedata.normalize("NFKD", spaced.casefold().replace("đ", "d"))
    unaccented = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+|%", unaccented)


def is_number(text: str) -> bool:
    """Whether a cell looks like a number, under either decimal mark and with any unit."""
    return _NUMBER.fullmatch(_bare(text)) is not None


def whole_number(text: str) -> int | None:
    """The integer that `7`, `07` or `7.0` spells."""
    match = re.fullmatch(r"([+-]?\d{1,18})(?:[.,]0{1,2})?", text.strip())
    return int(match[1]) if match else None


def printable(text: str) -> str:
    """Line breaks and other control characters become spaces, as XML cannot hold them all."""
    return _INVISIBLE.sub(" ", text).strip()


def _parse_number(text: str, decimal: str) -> float:
    """NaN for text that is no number under this decimal mark."""
    thousands = _OTHER_MARK[decimal]
    if _GROUPED[thousands].fullmatch(text):
        text = text.replace(thousands, "")
    try:
        return math.nan if thousands in text else float(text.replace(decimal, "."))
    except ValueError:
        return math.nan


def _bare(text: str) -> str:
    return _PADDING.sub("", unicodedata.normalize("NFKC", text)).replace("\N{MINUS SIGN}", "-")


def _read_text(path: Path, content: bytes, is_header: HeaderTest) -> Table | None:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8" or as .xlsx.') from error
    lines = io.StringIO(text, newline=None).readlines()
    try:
        position = _header_position((_split(line) for line in lines), is_header)
        if position is None:
            return None
        separator = _separator(lines[position])
        reader = csv.reader(lines[position:], delimiter=separator, skipinitialspace=True)
        rows = [Row(position + reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV table ({error}); save it again as CSV or .xlsx.") from error
    return _table(path, rows, point_is_decimal=separator == ",")


def _separator(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    return sniffer.sniff(line, SEPARATORS).delimiter


def _split(line: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=_separator(line), skipinitialspace=True))
    except csv.Error:  # a title, with no separator
        return [line]


def _read_workbook(path: Path, content: bytes, is_header: HeaderTest) -> Table | None:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(content), data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, OSError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable workbook; save it again as .xlsx, without a password.") from error
    tables = {}
    for sheet in workbook.worksheets:
        cells = [_as_text(row) for row in sheet.iter_rows(values_only=True)]
        position = _header_position(cells, is_header)
        if position is not None and sheet.sheet_state == "visible":
            rows = [Row(line, row) for line, row in enumerate(cells, 1)]
            tables[sheet.title] = _table(path, rows[position:], point_is_decimal=True)
    if len(tables) > 1:
        raise InputError(f"{path} has such a table on several sheets ({', '.join(tables)}); keep only one.")
    return next(iter(tables.values()), None)


def _as_text(values: Iterable[object]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _header_position(rows: Iterable[Sequence[str]], is_header: HeaderTest) -> int | None:
    """The last passing row above the first numbers, since a title may use the header's words."""
    found = None
    for position, cells in zip(range(MAX_LINES_ABOVE_HEADER), rows, strict=False):
        filled = [cell for cell in cells if cell.strip()]
        if len(filled) < 2:
            continue
        if found is not None and any(map(is_number, filled)):
            break
        if is_header(cells):
            found = position
    return found


def _table(path: Path, rows: Sequence[Row], point_is_decimal: bool) -> Table:
    header = [_cleaned(cell) for cell in rows[0].cells]
    data = list(_data_rows(path, header, rows[1:]))
    if data and all(_UNIT.fullmatch(cell) for cell in data[0].cells):
        units = data.pop(0).cells
        header = [f"{name} {unit}" if unit.strip("-") else name for name, unit in zip(header, units, strict=True)]
    return Table(path, header, data, point_is_decimal)


def _data_rows(path: Path, header: list[str], rows: Sequence[Row]) -> Iterator[Row]:
    for line, raw in rows:
        cells = [_cleaned(cell) for cell in raw] + [""] * (len(header) - len(raw))
        is_comment = cells[0].startswith("#") and not any(map(is_number, cells))
        if not any(cells) or cells == header or is_comment:
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: it has {len(cells)} cells, but the header has {len(header)}; "
                "put quotes around names and numbers that hold the separator."
            )
        yield Row(line, cells[: len(header)])


def _cleaned(cell: str) -> str:
    text = printable(cell.replace("\ufeff", "").replace("\u200b", ""))
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text
