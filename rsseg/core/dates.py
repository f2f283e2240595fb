"""Dates as rsseg keeps them: ISO text as precise as it is known, such as 2019-03-02, 2019-03 or 2019.

Such text sorts by time, and never shows a day that nobody gave. `date_in` finds one in a file's name or a tag. Only
forms with the year first are read, since 03-02-2019 could be either of two days.
"""

import datetime
import re
from collections.abc import Sequence
from pathlib import PurePath

TIME_AXES = ("time", "date", "t", "year", "season", "month", "week", "dayofyear")
"""What the time dimension of an array is called, as xarray's groupby leaves it too."""

_YEAR = r"(?P<year>19[3-9]\d|20\d\d)"
_DAY = re.compile(rf"(?<!\d){_YEAR}(?P<mark>[-_./]?)(?P<month>\d\d)(?P=mark)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?(?!\d)")
_DAY_OF_YEAR = re.compile(rf"(?:L[CEOMT]\d{{7}}|(?<![a-z])(?:A|doy)|\.(?=\d{{7}}T)){_YEAR}(?P<day>\d{{3}})(?!\d)", re.I)
"""As in the names of old Landsat products, MODIS and HLS."""
_MONTH = re.compile(rf"(?<!\d){_YEAR}-(?P<month>0[1-9]|1[0-2])(?![-\d])")
_LONE_YEAR = re.compile(rf"(?<![\d.]){_YEAR}(?!\d)")
_LONG_NUMBER = re.compile(r"\d{4,}")
_TYPED = re.compile(rf"{_YEAR}(-\d\d)?|{_DAY.pattern.replace('?P<year>', '')}([T ].*)?")
_MIDDLE_OF_YEAR = "-07-01"
_MIDDLE_OF_MONTH = "-15"


def date_in(text: str) -> str | None:
    """The first date in `text`. A year counts only where no other long number could be meant, as in tile_2000_3000."""
    for match in _DAY.finditer(text):
        try:
            return datetime.date(int(match["year"]), int(match["month"]), int(match["day"])).isoformat()
        except ValueError:
            continue
    if (found := _DAY_OF_YEAR.search(text)) and 1 <= int(found["day"]) <= 366:
        return (datetime.date(int(found["year"]), 1, 1) + datetime.timedelta(int(found["day"]) - 1)).isoformat()
    if found := _MONTH.search(text):
        return found[0]
    found = _LONE_YEAR.search(text)
    return found[0] if found and len(_LONG_NUMBER.findall(text)) == 1 else None


def date_of_path(location: str) -> str | None:
    """A folder named for a year or a month is as likely the project's as the image's, so it needs a whole date."""
    path = PurePath(location)
    of_folder = date_in(path.parent.name)
    return date_in(path.name) or (of_folder if of_folder and is_whole_date(of_folder) else None)


def parse_date(text: str) -> str | None:
    """The date that `text` is, with or without a time; None if it is anything else."""
    date = date_in(text) if _TYPED.fullmatch(text) else None
    is_all_read = date and (is_whole_date(date) or date == text)
    return date if is_all_read else None


def is_whole_date(date: str) -> bool:
    return date.count("-") == 2


def day_number(date: str) -> int:
    """Days from the year 1, to the middle of a month or a year."""
    middle = (_MIDDLE_OF_YEAR, _MIDDLE_OF_MONTH, "")[date.count("-")]
    return datetime.date.fromisoformat(date + middle).toordinal()


def time_order(dates: Sequence[str | None]) -> list[int]:
    """The indices that put the dated in order of time. Those with no date keep their places."""
    dated = iter(sorted((date, index) for index, date in enumerate(dates) if date))
    return [next(dated)[1] if date else index for index, date in enumerate(dates)]
