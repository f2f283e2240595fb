"""Lays one scene's dates onto a model's, which may be of another year and differ in day and number.

`interpolation` is the entry point. Dates are matched by their day of the year, so a model suits places whose seasons
fall as its own did.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rsseg.core.dates import day_number

_YEAR_DAYS = 365.2425
_SEASON_DAYS = 45
"""A date stands for the time of year within this many days of it."""


def interpolation(wanted: Sequence[str], given: Sequence[str], is_usable: NDArray[np.bool_]) -> NDArray | None:
    """(wanted date, given date) weights that sum to 1 in each row. None if undated lists differ in length."""
    if tuple(wanted) == tuple(given):
        return np.eye(len(given))
    if len(wanted) == 1 and not (wanted[0] and given[0]):
        return is_usable[None] / is_usable.sum()
    if not (wanted[0] and given[0]):
        return np.eye(len(given)) if len(wanted) == len(given) else None

    ahead = _days_ahead(wanted, given)
    behind = (_YEAR_DAYS - ahead) % _YEAR_DAYS
    weights = np.zeros(ahead.shape)
    for days in (ahead, behind):
        days = np.where(is_usable, days, np.inf)
        least = days.min(1, keepdims=True)
        is_nearest = days < least + 1
        weights += is_nearest / is_nearest.sum(1, keepdims=True) / (least + 0.1)
    return weights / weights.sum(1, keepdims=True)


def are_in_season(wanted: Sequence[str], given: Sequence[str]) -> NDArray[np.bool_]:
    """Whether each wanted date has a given one at about its time of year."""
    ahead = _days_ahead(wanted, given)
    return np.minimum(ahead, _YEAR_DAYS - ahead).min(1) <= _SEASON_DAYS


def _days_ahead(wanted: Sequence[str], given: Sequence[str]) -> NDArray:
    days = np.array([day_number(date) for date in given]) - np.array([day_number(date) for date in wanted])[:, None]
    return days % _YEAR_DAYS
