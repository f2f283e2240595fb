"""Finds the class column among a table's or a layer's attributes, and the classes in it.

`classify` is the entry point. Without a `field` it goes by the headings, in English or Vietnamese, and then by which
columns repeat their values; if that leaves a doubt, it refuses and lists the columns. Names that differ only in case,
spacing or Unicode form are one class.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rsseg.core.legend import name_key
from rsseg.errors import InputError
from rsseg.io.tables import heading_words, is_number, whole_number
from rsseg.labels.base import MAX_LABEL_CLASSES, LabelClass

Columns = Mapping[str, Sequence[str]]
"""Cells by heading; an empty cell is an empty string."""

_CLASS_STEMS = ("class", "label", "landcover", "landuse", "lulc", "category", "cover")
_CLASS_WORDS = frozenset({"lc", "lu", "lop", "loai", "nhan"})
_WEAK_WORDS = frozenset({"name", "type", "code", "value", "ten", "ma"})
"""Headings that may mean a class, if the column's values repeat."""
_ROW_NUMBERS = frozenset({"", "id", "fid", "gid", "objectid", "ogcfid", "index", "no", "stt", "unnamed0"})


class Classified(NamedTuple):
    """The classes in a column, and the class of each row."""

    classes: tuple[LabelClass, ...]
    codes: NDArray[np.uint16]
    """Each row's; 0 where its cell is empty."""
    notes: tuple[str, ...]

    @property
    def code_of_value(self) -> dict[int, int]:
        """The codes of the classes that the file gives as integers."""
        return {entry.value: entry.code for entry in self.classes if entry.value is not None}


def is_class_heading(heading: str) -> bool:
    """Whether a heading speaks of classes, labels or land cover."""
    words = heading_words(heading)
    return any(stem in "".join(words) for stem in _CLASS_STEMS) or not _CLASS_WORDS.isdisjoint(words)


def find_column(source: str, columns: Sequence[str], field: str) -> str:
    """The heading that `field` means: itself if it is one, else one that differs only in case or spacing."""
    for heading in sorted(columns, key=lambda heading: heading != field):
        if name_key(heading) == name_key(field):
            return heading
    raise InputError(f'{source} has no column "{field}"; set `field` to one of: {", ".join(columns) or "(none)"}.')


def classify(source: str, columns: Columns, field: str | None) -> Classified:
    """Without `field`, a column of numbers and one of names that say the same are used together."""
    headings = [find_column(source, list(columns), field)] if field else _plausible(columns)
    # Among more than two, only the one headed `class` is sure to be meant.
    for pair in combinations(headings, 2):
        is_meant = len(headings) == 2 or "class" in map(name_key, pair)
        if not is_meant:
            continue
        first, second = (_classify(source, heading, columns[heading]) for heading in pair)
        paired = _paired(first, second)
        if paired:
            return paired
    if len(headings) > 1:
        headings = [heading for heading in headings if name_key(heading) == "class"]
    if not any(map(any, columns.values())):
        raise InputError(f"{source} has no column with anything in it for the class; add one, headed `class`.")
    if len(headings) != 1:
        raise InputError(
            f"It is not clear which column of {source} holds the class; set `field` to one of: {', '.join(columns)}."
        )
    return _classify(source, headings[0], columns[headings[0]])


def _plausible(columns: Columns) -> list[str]:
    """The columns of the best kind that may hold the classes."""
    usable = [heading for heading, cells in columns.items() if _could_be_classes(cells)]
    named = [heading for heading in usable if "".join(heading_words(heading)) not in _ROW_NUMBERS]
    repeating = [heading for heading in usable if heading and len(set(columns[heading])) < len(columns[heading])]
    return (
        list(filter(is_class_heading, named))
        or [heading for heading in named if _WEAK_WORDS.issuperset(heading_words(heading)) and heading in repeating]
        or named
        or repeating
    )


def _could_be_classes(cells: Sequence[str]) -> bool:
    distinct = set(cells) - {""}
    return 0 < len(distinct) <= MAX_LABEL_CLASSES and not any(map(_is_fraction, distinct))


def _is_fraction(text: str) -> bool:
    return is_number(text) and whole_number(text) is None


def _classify(source: str, heading: str, cells: Sequence[str]) -> Classified:
    key_of_text = {text: _key(text) for text in dict.fromkeys(cells) if text}
    first_typed: dict[int | str, str] = {}
    for text, key in key_of_text.items():
        first_typed.setdefault(key, text)
    if not 0 < len(first_typed) <= MAX_LABEL_CLASSES:
        raise InputError(
            f'Column "{heading}" of {source} holds {len(first_typed)} different values, where classes number '
            f"1 to {MAX_LABEL_CLASSES}; set `field` to the column of classes."
        )
    keys = sorted(first_typed, key=lambda key: (isinstance(key, str), key))
    classes = {
        key: LabelClass(code, key, str(key)) if isinstance(key, int) else LabelClass(code, None, first_typed[key])
        for code, key in enumerate(keys, 1)
    }
    code_of_text = {"": 0} | {text: classes[key].code for text, key in key_of_text.items()}
    codes = np.fromiter(map(code_of_text.__getitem__, cells), np.uint16, len(cells))
    blank = len(codes) - np.count_nonzero(codes)
    notes = (f'Rows of {source} with nothing under "{heading}" are left out: {blank}.',) if blank else ()
    return Classified(tuple(classes.values()), codes, notes)


def _key(text: str) -> int | str:
    number = whole_number(text)
    return name_key(text) if number is None else number


def _paired(first: Classified, second: Classified) -> Classified | None:
    """The numbered classes under the other column's names, if numbers and names match one to one."""
    numbers, names = (first, second) if first.code_of_value else (second, first)
    pairs = set(zip(numbers.codes.tolist(), names.codes.tolist(), strict=True)) - {(0, 0)}
    one_to_one = len(pairs) == len(numbers.code_of_value) == len(numbers.classes) == len(names.classes)
    if not one_to_one or names.code_of_value:
        return None
    name_of_code = {code: names.classes[other - 1].name for code, other in pairs}
    return numbers._replace(classes=tuple(entry._replace(name=name_of_code[entry.code]) for entry in numbers.classes))
