"""The classes' curves over time, for the report. The entry point is `class_curves`.

They are rebuilt from each class's mean composite and season, so they show what the model sees: no cloud, and none of
the detail beyond the season's components.
"""

import numpy as np
from numpy.typing import NDArray

from rsseg.core.dates import day_number
from rsseg.core.files import Json
from rsseg.scenes.bands import band_for_role
from rsseg.stacks.layout import Layout, SeriesLayout

_MOST_BANDS = 6
_USUAL_ROLES = ("blue", "green", "red", "nir", "swir1", "swir2")


def class_curves(layout: Layout, means: NDArray) -> list[Json]:
    """A chart's data for NDVI and for some bands of each series, from (class, band) `means`."""
    curves = []
    for number, series in enumerate(layout.series):
        composite, *others = (own for own in layout.band_sets if own.series == number)
        season = next((own for own in others if own.kind == "season"), None)
        if season is None:
            continue
        shown = np.flatnonzero(series.date_weights)
        values = _by_date(series, means.T[composite.bands], means.T[season.bands])[shown]
        days = [day_number(series.dates[date]) if series.dates[date] else int(date) for date in shown]
        times = {"labels": [series.labels[date] for date in shown], "days": days}
        for title, by_date in _quantities(series, values).items():
            curves.append({"title": f"{series.name}: {title}" if number else title, "mean": by_date.T.tolist()} | times)
    return curves


def _by_date(series: SeriesLayout, composite: NDArray, season: NDArray) -> NDArray:
    """(date, band, class) physical values."""
    levels = series.levels
    departures = (series.means[:, None] + series.loadings @ season).reshape(len(series.dates), *composite.shape)
    least = levels.dark[:, None] + 1e-9 if len(levels.dark) else -np.inf
    return levels.physical(levels.standard(np.maximum(composite, least)) + departures)


def _quantities(series: SeriesLayout, values: NDArray) -> dict[str, NDArray]:
    """(date, class) values by title."""
    names = series.band_names
    found = {role: band for role in _USUAL_ROLES if (band := band_for_role(names, role)) is not None}
    quantities = {}
    if "red" in found and "nir" in found:
        red, nir = (values[:, found[role]].clip(1e-9) for role in ("red", "nir"))
        quantities["NDVI"] = (nir - red) / (nir + red)
    bands = list(found.values()) or range(min(len(names), _MOST_BANDS))
    return quantities | {names[band]: values[:, band] for band in bands}
