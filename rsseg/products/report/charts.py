"""Lays out the report's line charts, which the templates draw as SVG.

`line_chart` is the entry point. All places are in per cent of the frame, and labels are HTML, so they stay legible at
any width. Points are evenly spaced along x, unless their places are given.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

Numbers = Sequence[float | None]

_MAX_X_LABELS = 8
_MAX_DOTS = 24
"""A line of more points shows no dots."""
_X_MARGIN_PCT = 2
_DATE_LABEL_PCT = 30
"""The room for a date under the narrowest chart."""
_Y_INTERVALS = 2.5
"""The least number of steps between ticks that the data span."""
_FLAT_TOLERANCE = 1e-5
_FLAT_MARGIN = 0.1
"""A line that is flat within the tolerance gets this share of its value above and below it."""


class Series(NamedTuple):
    """The data of one line: a value for each label, None for a gap, and perhaps the spread about each."""

    name: str
    color: str
    values: Numbers
    spread: Numbers | None = None


class Line(NamedTuple):
    """One series as SVG paths; `dots` and `envelope` may be empty."""

    name: str
    color: str
    path: str
    dots: str
    envelope: str


class Tick(NamedTuple):
    """A label on an axis."""

    at: float
    label: str


class Chart(NamedTuple):
    """All that a template needs to draw a chart."""

    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    mark: float | None
    """Where the chosen x lies."""


class _Point(NamedTuple):
    x: float
    """In per cent of the frame."""
    y: float
    """In the data's units, or their logarithm."""
    spread: float


def round_step(rough: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is at most `rough`."""
    power = 10.0 ** math.floor(math.log10(rough))
    return power * max(factor for factor in (1, 2, 5) if factor == 1 or factor * power <= rough)


def line_chart(
    labels: Sequence[object],
    series: Sequence[Series],
    log: bool = False,
    mark: object = None,
    places: Sequence[float] = (),
) -> Chart | None:
    """A chart with a point for each label, and a line at the label `mark`. None if there is nothing to draw."""
    xs = _x_places(places or range(len(labels)))
    points = [_points(xs, one, log) for one in series]
    all_points = list(chain.from_iterable(points))
    if not all_points:
        return None
    low = min(point.y - point.spread for point in all_points)
    high = max(point.y + point.spread for point in all_points)
    levels = _levels(low, high, whole=log)
    labelled = _spaced_out(xs) if places else range(0, len(labels), math.ceil(len(labels) / _MAX_X_LABELS))
    return Chart(
        lines=[_line(one, line, levels) for one, line in zip(series, points, strict=True) if line],
        x_ticks=[Tick(round(xs[index], 1), str(labels[index])) for index in labelled],
        y_ticks=[Tick(_y_place(level, levels), f"{10**level if log else level:.6g}") for level in levels],
        mark=xs[labels.index(mark)] if mark in labels else None,
    )


def _x_places(places: Sequence[float]) -> list[float]:
    span = places[-1] - places[0] if places else 0
    if not span:
        return [50] * len(places)
    return [_X_MARGIN_PCT + (100 - 2 * _X_MARGIN_PCT) * (place - places[0]) / span for place in places]


def _spaced_out(xs: list[float]) -> list[int]:
    """The points whose labels have room."""
    labelled = [0]
    for index, x in enumerate(xs):
        if x - xs[labelled[-1]] >= _DATE_LABEL_PCT:
            labelled.append(index)
    return labelled


def _y_place(y: float, levels: list[float]) -> float:
    """From the top of the frame."""
    return round(100 - 100 * (y - levels[0]) / (levels[-1] - levels[0]), 1)


def _points(xs: list[float], series: Series, log: bool) -> list[_Point]:
    """Those that can be drawn."""
    return [
        _Point(x, math.log10(y) if log else y, spread or 0)
        for x, y, spread in zip(xs, series.values, series.spread or [0] * len(xs), strict=True)
        if y is not None and math.isfinite(y) and (y > 0 or not log)
    ]


def _line(series: Series, points: list[_Point], levels: list[float]) -> Line:
    def places(spreads: int) -> list[str]:
        return [f"{point.x:.4g} {_y_place(point.y + spreads * point.spread, levels):g}" for point in points]

    path = "M" + " ".join(places(0))
    dots = "".join(f"M{place}h0" for place in places(0)) if len(points) <= _MAX_DOTS else ""
    envelope = "M" + " ".join(places(1) + places(-1)[::-1]) + "z" if series.spread else ""
    return Line(series.name, series.color, path, dots, envelope)


def _levels(low: float, high: float, whole: bool) -> list[float]:
    """Round numbers that span both; with `whole`, integers."""
    if math.isclose(low, high, rel_tol=_FLAT_TOLERANCE):
        margin = abs(low) * _FLAT_MARGIN or 1
        low -= margin
        high += margin
    step = round_step((high - low) / _Y_INTERVALS)
    if whole:
        step = max(step, 1)
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
