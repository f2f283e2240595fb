"""The geometry of charts, in per cent of their frames. Labels are HTML, so they stay legible at any width."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Numbers = Sequence[float | None]

_MAX_X_LABELS = 8
_MAX_DOTS = 24


class Series(NamedTuple):
    name: str
    color: str
    values: Numbers
    spread: Numbers | None = None


class Line(NamedTuple):
    name: str
    color: str
    path: str
    dots: str
    envelope: str


class Tick(NamedTuple):
    at: float
    label: str


class Chart(NamedTuple):
    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    mark: float | None
    """Where the chosen x lies."""


def round_step(rough: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that is at most `rough`."""
    power = 10.0 ** math.floor(math.log10(rough))
    return power * max(factor for factor in (1, 2, 5) if factor == 1 or factor * power <= rough)


def line_chart(
    labels: Sequence[object], series: Sequence[Series], log: bool = False, mark: object = None
) -> Chart | None:
    """Evenly spaced points, one a label. None if there is nothing to draw."""
    xs = [2 + 96 * index / (len(labels) - 1) if len(labels) > 1 else 50 for index in range(len(labels))]
    points = [_points(xs, one, log) for one in series]
    reach = [y + sign * spread for line in points for _, y, spread in line for sign in (-1, 1)]
    if not reach:
        return None
    levels = _levels(min(reach), max(reach), log)

    def height(y: float) -> float:
        return round(100 - 100 * (y - levels[0]) / (levels[-1] - levels[0]), 1)

    def places(line: list[tuple[float, float, float]], sign: int = 0) -> list[str]:
        return [f"{x:.4g} {height(y + sign * spread):g}" for x, y, spread in line]

    lines = [
        Line(
            one.name,
            one.color,
            "M" + " ".join(places(line)),
            "".join(f"M{place}h0" for place in places(line)) if len(line) <= _MAX_DOTS else "",
            "M" + " ".join(places(line, 1) + places(line[::-1], -1)) + "z" if one.spread else "",
        )
        for one, line in zip(series, points, strict=True)
        if line
    ]
    shown = range(0, len(labels), math.ceil(len(labels) / _MAX_X_LABELS))
    return Chart(
        lines,
        [Tick(round(xs[index], 1), str(labels[index])) for index in shown],
        [Tick(height(level), f"{10**level if log else level:.6g}") for level in levels],
        xs[labels.index(mark)] if mark in labels else None,
    )


def _points(xs: list[float], series: Series, log: bool) -> list[tuple[float, float, float]]:
    return [
        (x, math.log10(y) if log else y, spread or 0)
        for x, y, spread in zip(xs, series.values, series.spread or [0] * len(xs), strict=True)
        if y is not None and math.isfinite(y) and (y > 0 or not log)
    ]


def _levels(low: float, high: float, whole: bool) -> list[float]:
    """Round numbers that span both."""
    if math.isclose(low, high, rel_tol=1e-5):
        margin = abs(low) / 10 or 1
        low, high = low - margin, high + margin
    step = round_step((high - low) / 2.5)
    step = max(step, 1) if whole else step
    return [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
